"""The labels that the terminal's and the notebook's views of a diagnosis share."""

from collections.abc import Iterator
from dataclasses import dataclass
from datetime import datetime

from memtrace_plugin.attribution.diagnosis import Diagnosis, FactPath, Fault, Hop, Replay

_CARRIED = {
    "extract": "extracted",
    "add": "stored",
    "update": "updated",
    "summarize": "summarised",
    "retrieve": "retrieved",
    "assemble": "in prompt",
    "generate": "answered",
}
_SIDES = {"extraction": ("read", "wrote"), "retrieval": ("missed", "gave"), "response": ("prompt", "answer")}
_ENDS = {"judge": "misjudged", "response": "NOT USED"}
_KEPT_AT_EACH_END = 4


@dataclass(frozen=True)
class Row:
    """One step of a fact's path."""

    label: str
    time: datetime | None = None
    source: str = ""
    text: str = ""
    """Empty if the words are those of the row above."""
    lost: Hop | None = None


def headline(fault: Fault) -> str:
    return f"{fault.error_type.capitalize()}: {fault.mechanism}"


def drawn_paths(diagnosis: Diagnosis) -> list[FactPath]:
    """The main fault's first, and those of facts that reached the answer last."""
    paths = [path for path in diagnosis.paths if path.said or path.hops or len(diagnosis.paths) > 1]
    return sorted(paths, key=lambda path: (path.fate == "answered", path.operation != diagnosis.operation))


def sides(path: FactPath) -> tuple[str, str]:
    """What to call the texts before and after the step that lost the fact."""
    return _SIDES.get(path.fate, ("before", "after"))


def rows(path: FactPath) -> list[Row]:
    found = list(_rows(path))
    if (folded := len(found) - 2 * _KEPT_AT_EACH_END) > 1:
        found[_KEPT_AT_EACH_END:-_KEPT_AT_EACH_END] = [Row("...", source=f"{folded} more steps")]
    return found


def _rows(path: FactPath) -> Iterator[Row]:
    above = ""
    if said := path.said:
        above = said.text
        yield Row("found" if said.kind in ("memory", "fact") else "said", said.time, said.speaker or "", said.text)
    for hop in path.hops:
        if not hop.carried:
            yield Row(_ENDS.get(path.fate, "LOST"), hop.time, hop.name or hop.kind, lost=hop)
            continue
        text = hop.after.text if hop.after else ""
        yield Row(_CARRIED.get(hop.kind, "passed on"), hop.time, hop.name or hop.kind, "" if text == above else text)
        above = text


def replay_lines(replay: Replay) -> Iterator[tuple[str, str]]:
    """What a replay did and found, each with its label."""
    if replay.correction:
        yield "change", replay.correction
    for label, answers, right in (
        ("corrected", replay.corrected_answers, replay.corrected_right),
        ("control", replay.control_answers, replay.control_right),
    ):
        if answers:
            yield label, f"{right} of {len(answers)} right: {' | '.join(dict.fromkeys(answers))}"
    if replay.rerun:
        yield "re-run", f"{', '.join(replay.rerun)}, with {replay.model}"
    if replay.assumed:
        yield "assumed", ", ".join(replay.assumed)
    if replay.uncovered:
        yield "uncovered", f"{headline(replay.uncovered)}. {replay.uncovered.explanation}"
