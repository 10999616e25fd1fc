"""`memtrace cases`."""

from json import dumps
from pathlib import Path
from typing import Annotated

import typer

from memtrace_plugin.cli import options
from memtrace_plugin.errors import InputError

_COLUMNS = ("case", "answer", "question", "expected", "given", "correction", "scope")


def cases(
    out: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Write them as .csv or .jsonl, for `diagnose --cases`.")
    ] = None,
    scope: options.Scope = None,
    experiment: options.Experiment = None,
    since: options.Since = None,
    until: options.Until = None,
    json: options.Json = False,
) -> None:
    """Propose cases from the trace: the answers that a user corrected ("no, I told you...")."""
    from memtrace_plugin.cli import output
    from memtrace_plugin.files import replacing
    from memtrace_plugin.repair.corrections import find_corrections
    from memtrace_plugin.reporting.spreadsheet import write_csv
    from memtrace_plugin.store.trace import open_trace

    if out and out.suffix.lower() not in (".csv", ".jsonl"):
        raise InputError(f"Cannot tell the format of {out.name}: end its name in .csv or .jsonl.")
    if out and out.exists():
        raise InputError(f"{out} exists, and may hold your edits: remove it or name another file.")
    selection = options.selection(scope, experiment, since, until)
    with open_trace() as trace:
        cells = [
            (
                each.answer.id,
                each.answer.id,
                each.question,
                each.expected,
                each.answer.text,
                each.message.text,
                each.answer.scope,
            )
            for each in find_corrections(trace, selection)
        ]
    rows = [dict(zip(_COLUMNS, row, strict=True)) for row in cells]
    if not rows:
        output.note("No answer was corrected by its user. `memtrace answers` lists them all.")
        return
    if json:
        for row in rows:
            output.emit(row)
    else:
        shown = ("answer", "question", "given", "correction", "expected")
        output.console().print(output.table(shown, ([row[name] for name in shown] for row in rows), whole=["answer"]))
    if out is None:
        output.note("\nNext: memtrace cases --out cases.csv")
        return
    if out.suffix.lower() == ".csv":
        write_csv(out, _COLUMNS, cells)
    else:
        with replacing(out) as file:
            file.writelines(f"{dumps(row, ensure_ascii=False)}\n" for row in rows)
    output.note(f"\nCheck each `expected` in {out}, then: memtrace diagnose --cases {out}")
