"""A diagnosis as a row of stages from message to answer. Studio's message, its picture and the viewer all tell it."""

import re
from dataclasses import dataclass
from datetime import datetime
from itertools import takewhile
from typing import Literal

from memtrace_plugin.attribution.diagnosis import Diagnosis, Excerpt, FactPath, Fault, Hop
from memtrace_plugin.attribution.text.words import terms

HEADLINES = {
    "extraction": "The fact was said, and never stored",
    "update": "An update lost the fact",
    "deletion": "The memory was deleted",
    "retrieval": "The fact was stored, and never reached the prompt",
    "response": "The model had the fact, and did not use it",
    "judge": "The answer was fine, and the judge was wrong",
    "annotation": "Nobody ever said the expected answer",
    "unknown": "The trace does not hold the cause",
}
BLAMELESS = ("judge", "annotation", "unknown")
"""The verdicts under which the memory system did nothing that is known to be wrong."""
_CARRIED = {
    "extract": "Extracted",
    "add": "Stored",
    "update": "Updated",
    "summarize": "Summarised",
    "retrieve": "Retrieved",
    "assemble": "In the prompt",
    "generate": "Answered",
    "judge": "Judged",
}
_LOST = {
    "extraction": "Not stored",
    "update": "Lost in an update",
    "deletion": "Deleted",
    "retrieval": "Not retrieved",
    "response": "Not used",
    "judge": "Misjudged",
}
_LOST_BY_KIND = {"assemble": "Left out of the prompt", "summarize": "Lost in a summary"}
_CAPTIONS = {
    "extraction": ("Said", "Kept"),
    "retrieval": ("Needed", "Got"),
    "response": ("Prompt", "Answer"),
}
# A window may carry a fact through hundreds of versions. Only the ends of such a path are drawn.
_KEPT_AT_EACH_END = 3
# A stage shows about a hundred characters, and the fact must be among them.
_LEAD_IN = 70


@dataclass(frozen=True)
class Stage:
    label: str
    state: Literal["carried", "lost", "beyond"]
    """`beyond` is past the loss: the fact never got there."""
    text: str = ""
    before: str = ""
    """On the stage that lost the fact, the last text that gave it."""
    rewritten: bool = False
    """Whether `text` is a new version of `before`, so that a diff of the two means something."""
    captions: tuple[str, str] = ("Before", "After")
    source: str = ""
    """The speaker, or the operation's name."""
    time: datetime | None = None
    operation: str | None = None
    variable: str | None = None


def paths(diagnosis: Diagnosis) -> list[FactPath]:
    """The paths worth drawing: the main fault's first, and those of facts that did reach the answer last."""
    drawn = [path for path in diagnosis.paths if path.said or path.hops]
    return sorted(drawn, key=lambda path: (path.fate == "answered", path.operation != diagnosis.operation))


def stages(diagnosis: Diagnosis, path: FactPath) -> list[Stage]:
    row = [_stage(hop, path) for hop in path.hops]
    folded = len(row) - 2 * _KEPT_AT_EACH_END
    if folded > 1:
        row[_KEPT_AT_EACH_END:-_KEPT_AT_EACH_END] = [Stage(f"{folded} more steps", "carried")]
    if said := path.said:
        label = "Said" if said.kind == "message" else "Recorded"
        row.insert(
            0,
            Stage(
                label,
                "carried",
                _from_the_fact(said, path.fact),
                source=said.speaker or "",
                time=said.time,
                variable=said.variable,
            ),
        )
    if path.fate != "judge" and all(stage.variable != diagnosis.answer for stage in row):
        state: Literal["carried", "beyond"] = "carried" if path.fate == "answered" else "beyond"
        row.append(Stage("Answer", state, diagnosis.given, variable=diagnosis.answer))
    return row


def _stage(hop: Hop, path: FactPath) -> Stage:
    before, after = hop.before, hop.after
    rewritten = bool(before and after and before.kind == after.kind and path.fate == "update")
    lost = _LOST_BY_KIND.get(hop.kind) or _LOST.get(path.fate, "Lost")
    return Stage(
        label=_CARRIED.get(hop.kind, "Passed on") if hop.carried else lost,
        state="carried" if hop.carried else "lost",
        text=_from_the_fact(after, path.fact) if hop.carried else _on_one_line(after),
        before="" if hop.carried else _on_one_line(before) if rewritten else _from_the_fact(before, path.fact),
        rewritten=rewritten,
        captions=_CAPTIONS.get(path.fate, Stage.captions),
        source=hop.name or hop.kind,
        time=hop.time,
        operation=hop.operation,
        variable=after.variable if after else None,
    )


def relation(diagnosis: Diagnosis, fault: Fault) -> str:
    """Introduces a fault after the first. One that a replay uncovered did not happen in the recorded run."""
    masked = {(each.uncovered.error_type, each.uncovered.operation) for each in diagnosis.replays if each.uncovered}
    return "Once that is fixed" if (fault.error_type, fault.operation) in masked else "Also at fault"


def marked(text: str, fact: str) -> list[tuple[str, bool]]:
    """The text in pieces, each with whether it is one of the fact's words."""
    wanted = set(terms(fact))
    return [(piece, not wanted.isdisjoint(terms(piece))) for piece in re.findall(r"\w+|\W+", text)]


def _from_the_fact(excerpt: Excerpt | None, fact: str) -> str:
    text = _on_one_line(excerpt)
    lead_in = sum(len(piece) for piece, _ in takewhile(lambda each: not each[1], marked(text, fact)))
    space = text.find(" ", lead_in - _LEAD_IN * 2 // 3, lead_in) if _LEAD_IN < lead_in < len(text) else -1
    return text if space < 0 else f"…{text[space + 1 :]}"


def _on_one_line(excerpt: Excerpt | None) -> str:
    return " / ".join(filter(str.strip, excerpt.text.splitlines())) if excerpt else ""


def day(time: datetime | None) -> str:
    return f"{time.day} {time:%b %Y}" if time else ""


def percent(probability: float) -> str:
    return f"{probability:.0%}"
