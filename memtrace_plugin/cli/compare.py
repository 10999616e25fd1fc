"""`memtrace compare`."""

from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from memtrace_plugin.cli import options

if TYPE_CHECKING:
    from memtrace_plugin.attribution.diagnosis import Diagnosis, Hop
    from memtrace_plugin.attribution.follow import Diagnoser
    from memtrace_plugin.reporting.compare import Comparison, Row
    from memtrace_plugin.reporting.marks import Mark

_CHANGES_SHOWN = 10


def compare(
    experiments: Annotated[
        list[str] | None, typer.Argument(metavar="[EXPERIMENT]...", help="The first is the baseline. Default: all.")
    ] = None,
    case: Annotated[
        str | None,
        typer.Option("--case", metavar="CASE", help="Show where a right and a wrong answer to this question part."),
    ] = None,
    csv: Annotated[Path | None, typer.Option("--csv", metavar="FILE", help="Also write the table as CSV.")] = None,
    scope: options.Scope = None,
    since: options.Since = None,
    until: options.Until = None,
    json: options.Json = False,
) -> None:
    """Set experiments side by side: accuracy and error types by category, and what was fixed and what broke."""
    from memtrace_plugin.attribution.follow import Diagnoser
    from memtrace_plugin.cli import output
    from memtrace_plugin.repair.survey import stored_diagnoses
    from memtrace_plugin.reporting import compare as comparing
    from memtrace_plugin.reporting.marks import read_marks
    from memtrace_plugin.reporting.spreadsheet import write_csv
    from memtrace_plugin.store.opening import open_store
    from memtrace_plugin.store.trace import Trace

    selection = options.selection(scope, None, since, until)
    with open_store() as store, Diagnoser(trace := Trace(store)) as diagnoser:
        marks = read_marks(trace, selection, diagnoser.accepts)
        comparison = comparing.compare(marks, experiments or [], stored_diagnoses(store, selection))
        if csv:
            rows = list(map(_fields, comparison.rows()))
            write_csv(csv, list(rows[0]), (list(row.values()) for row in rows))
            output.note(f"Wrote {csv}.")
        if case:
            _part(comparison, case, diagnoser, json)
        elif json:
            _emit(comparison)
        else:
            _show(comparison)
    for experiment, count in comparison.left_out.items():
        output.note(f"Left out: {output.counted(count, 'question')} that {experiment} has and another lacks.")


def _fields(row: Row) -> dict[str, Any]:
    from memtrace_plugin.reporting.compare import ERRORS

    right, gain = row.right, row.gain
    changed = (gain.points, gain.low, gain.high, len(gain.fixed), len(gain.broken)) if gain else (None,) * 5
    return {
        "category": row.category,
        "experiment": row.experiment,
        "questions": right.total,
        "right": right.count,
        "accuracy": right.percent,
        "accuracy_low": right.low,
        "accuracy_high": right.high,
        **dict(zip(("gain", "gain_low", "gain_high", "fixed", "broken"), changed, strict=True)),
        **{error: row.errors.get(error, 0) for error in ERRORS},
    }


def _emit(comparison: Comparison) -> None:
    from memtrace_plugin.cli import output

    for row in comparison.rows():
        output.emit({"type": "accuracy", **_fields(row)})
    for experiment in list(comparison.marks)[1:]:
        for change in comparison.changes(experiment):
            before, after = change.before, change.after
            output.emit(
                {
                    "type": "fixed" if after.correct else "broken",
                    "experiment": experiment,
                    "case": before.name,
                    "question": before.question,
                    "expected": before.expected,
                    "before": before.answer and before.answer.text,
                    "after": after.answer and after.answer.text,
                    "error_type": change.error,
                }
            )


def _show(comparison: Comparison) -> None:
    from memtrace_plugin.cli import output
    from memtrace_plugin.reporting.compare import UNANSWERABLE

    console, rows = output.console(), list(comparison.rows())
    cells = [
        (
            row.category if row.gain is None else "",
            row.experiment,
            row.right,
            row.gain and f"{row.gain.points:+.1f} ({row.gain.low:+.1f} to {row.gain.high:+.1f})",
            ", ".join(f"{count} {error}" for error, count in row.errors.items()),
        )
        for row in rows
        if row.category != UNANSWERABLE
    ]
    columns = ["category", "experiment", "right (95% interval)", "gain in points", "wrong"]
    console.print(output.table(columns, cells, whole=columns[:4]))
    if apart := [(row.experiment, row.right) for row in rows if row.category == UNANSWERABLE]:
        console.print("\nUnanswerable questions, not counted above", style="bold")
        console.print(output.table(["experiment", "declined to answer"], apart))
    for experiment in list(comparison.marks)[1:]:
        changes = comparison.changes(experiment)
        for verb, fixed in (("Fixed", True), ("Broken", False)):
            found = [
                (each.before.name, each.error, each.before.question) for each in changes if each.after.correct is fixed
            ]
            more = f" (the first {_CHANGES_SHOWN}; --json has all)" if len(found) > _CHANGES_SHOWN else ""
            console.print(output.plain(f"\n{verb} in {experiment}: {len(found)}{more}"), style="bold")
            if found:
                console.print(output.table(["case", "error", "question"], found[:_CHANGES_SHOWN], whole=["case"]))
    if any("undiagnosed" in row.errors for row in rows):
        output.note("\nTo give the undiagnosed answers their types: memtrace diagnose --failed")
    output.note("\nWhere two answers part: add --case CASE")


def _part(comparison: Comparison, case: str, diagnoser: Diagnoser, json: bool) -> None:
    from memtrace_plugin.attribution.diagnosis import Case
    from memtrace_plugin.cli import output
    from memtrace_plugin.reporting.compare import NO_EXPERIMENT
    from memtrace_plugin.reporting.parting import partings

    def followed(mark: Mark) -> Diagnosis:
        assert mark.answer
        # Both afresh, so that they split the expected answer into the same facts.
        return diagnoser.diagnose(Case(answer=mark.answer.id, question=mark.question, expected=mark.expected[0]))

    right, wrong = map(followed, comparison.pair(case))
    found, names = partings(right, wrong), [each.experiment or NO_EXPERIMENT for each in (right, wrong)]
    if json:
        sides = {
            "right": {"experiment": names[0], "answer": right.answer},
            "wrong": {"experiment": names[1], "answer": wrong.answer},
        }
        parts = [each.model_dump(mode="json") for each in found]
        output.emit({"question": wrong.question, **sides, "error_type": wrong.error_type, "partings": parts})
        return
    console = output.console()
    console.print(output.one_line(wrong.question, 300), style="bold")
    for label, name, side in zip(("Right", "Wrong"), names, (right, wrong), strict=True):
        console.print(output.one_line(f"{label} in {name}: {side.given}", 300))
    for parting in found:
        console.print(f"\nThe paths of '{output.one_line(parting.fact)}' part at {parting.error_type}", style="bold")
        rows = [(names[0], _step(hop, "kept it: " * (hop is parting.instead)), _text(hop)) for hop in parting.right]
        rows = rows or [(names[0], "no path", "The trace does not lead to this answer, which may be a guess.")]
        rows += [(names[1], _step(hop, "LOST IT: " * (not hop.carried)), _text(hop)) for hop in parting.wrong]
        console.print(output.table(["experiment", "step", "text"], rows, whole=["experiment", "step"]))
    for fault in wrong.faults:
        console.print(output.plain(f"\n{fault.explanation}"))


def _step(hop: Hop, mark: str) -> str:
    return f"{mark}{hop.name or hop.kind}"


def _text(hop: Hop) -> str:
    return hop.after.text if hop.after else ""
