"""Cases of the three types that a folder of lost facts lacks: `judge`, `annotation` and `unknown`."""

from collections.abc import Iterable
from pathlib import Path

from benchmarks.attribution.folders import Row, fault, read_rows, write_rows

_LOST_WHILE_STORING = ("extraction", "update", "deletion")


def other_answers() -> dict[str, tuple[str, str]]:
    """By case: a right answer in other words, and an answer that nobody gave."""
    lines = Path(__file__).with_name("other_answers.txt").read_text(encoding="utf-8").splitlines()
    rows = (line.split(" | ") for line in lines if not line.startswith("#"))
    return {case: (right, unsaid) for case, right, unsaid in rows}


def write_judge(source: Path, folder: Path) -> None:
    """The answer is replaced by a right one in other words."""
    answers = other_answers()
    cases = [case for case in read_rows(source / "cases.jsonl") if case["case"] in answers]
    texts = {case["answer"]: answers[case["case"]][0] for case in cases}
    for file in source.glob("*.trace.jsonl"):
        rows = (row | {"text": texts[row["id"]]} if row["id"] in texts else row for row in read_rows(file))
        write_rows(folder / file.name, rows)
    _write_cases(folder, cases, "judge")


def write_annotation(source: Path, folder: Path) -> None:
    """The expected answer is replaced by a likely one that nobody gave."""
    answers = other_answers()
    cases = [case for case in read_rows(source / "cases.jsonl") if case["case"] in answers]
    for file in source.glob("*.trace.jsonl"):
        write_rows(folder / file.name, read_rows(file))
    _write_cases(folder, [case | {"expected": answers[case["case"]][1]} for case in cases], "annotation")


def write_unknown(source: Path, folder: Path, early: bool) -> None:
    """Cuts out half of the sessions: the early half silently, as if tracing began late, or the rest with a gap record.

    The cases are those whose facts were all said in that half, and never reached the answer's search.
    """
    gone: set[str] = set()
    for file in source.glob("*.trace.jsonl"):
        rows = read_rows(file)
        sessions = sorted({row["time"] for row in rows if row["kind"] == "message"})
        cut = set(sessions[: len(sessions) // 2] if early else sessions[len(sessions) // 2 :])
        kept = _without_sessions(rows, cut)
        gone |= {row["id"] for row in rows} - {row["id"] for row in kept}
        scope = rows[0]["scope"]
        gap = {"type": "gap", "id": f"{scope}/gap", "scope": scope, "reason": "the recorder's queue was full"}
        write_rows(folder / file.name, kept if early else [*kept, gap])
    lost = {
        label["case"]
        for label in read_rows(source / "truth.jsonl")
        if all(each["error_type"] in _LOST_WHILE_STORING and each["operation"] in gone for each in label["faults"])
        and all(set(part["evidence"]) <= gone for part in label["parts"])
    }
    _write_cases(folder, [case for case in read_rows(source / "cases.jsonl") if case["case"] in lost], "unknown")


def _without_sessions(rows: list[Row], times: set[str]) -> list[Row]:
    """A memory that a remaining operation read stays, with no write."""
    asking = ("retrieve", "assemble", "generate")
    steps = [row for row in rows if row["type"] == "operation" and (row["kind"] in asking or row["time"] not in times)]
    kept = {name for step in steps for name in (step["id"], *step["inputs"], *step["outputs"])}
    return [row for row in rows if row["id"] in kept]


def _write_cases(folder: Path, cases: list[Row], error_type: str) -> None:
    truth: Iterable[Row] = ({"case": case["case"], "faults": [fault(error_type, None)]} for case in cases)
    write_rows(folder / "cases.jsonl", cases)
    write_rows(folder / "truth.jsonl", truth)
