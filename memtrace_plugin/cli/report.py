"""`memtrace report`."""

from pathlib import Path
from typing import Annotated

import typer

from memtrace_plugin.cli import options
from memtrace_plugin.errors import InputError

_CAUSES_SHOWN = 5


def report(
    out: Annotated[
        Path | None, typer.Option(metavar="FILE", help="An .html, .md or .json file. Default: report.html.")
    ] = None,
    summary: Annotated[bool, typer.Option("--summary", help="Have MEMTRACE_MODEL add a few sentences.")] = False,
    scope: options.Scope = None,
    experiment: options.Experiment = None,
    since: options.Since = None,
    until: options.Until = None,
    json: options.Json = False,
) -> None:
    """Write up each case's latest diagnosis: where facts are lost, and the causes by the answers they cost."""
    from memtrace_plugin.attribution.model.client import ModelClient
    from memtrace_plugin.cli import output
    from memtrace_plugin.repair.survey import survey, write_report
    from memtrace_plugin.store.opening import open_store

    selection = options.selection(scope, experiment, since, until)
    out = out or (None if json else Path("report.html"))
    with open_store() as store:
        client = ModelClient.from_settings(store.cache_folder) if summary else None
        if summary and client is None:
            raise InputError("--summary needs a model: set MEMTRACE_MODEL, or leave it out.")
        found = write_report(store, out, selection, client) if out else survey(store, selection, client)
    if json:
        output.emit(found.model_dump(mode="json"))
    elif found.causes:
        rows = (
            (len(cause.answers), f"{cause.error_type}: {cause.mechanism}", cause.operation)
            for cause in found.causes[:_CAUSES_SHOWN]
        )
        output.console().print(output.table(["answers", "cause", "in"], rows))
    if out:
        output.note(f"Wrote {out}, on {output.counted(len(found.diagnoses), 'wrong answer')}.")
