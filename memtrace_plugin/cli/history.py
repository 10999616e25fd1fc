"""`memtrace history`: every version of one memory."""

from typing import Annotated

import typer

from memtrace_plugin.cli import options


def history(
    memory: Annotated[
        str, typer.Argument(metavar="MEMORY", help="The memory's key, the id of a version, or a unique prefix.")
    ],
    last: Annotated[int | None, typer.Option(min=1, metavar="N", help="Only the latest N versions.")] = None,
    scope: options.Scope = None,
    experiment: options.Experiment = None,
    since: options.Since = None,
    until: options.Until = None,
    json: options.Json = False,
) -> None:
    """Show every version of a memory as diffs, with the cause of each."""
    from memtrace_plugin.attribution.provenance.history import history as revisions_of
    from memtrace_plugin.cli import output
    from memtrace_plugin.reporting.lineage_terminal import history_screen
    from memtrace_plugin.store.trace import open_trace

    period = options.selection(scope, experiment, since, until)
    with open_trace() as trace:
        found = trace.resolve(memory, ["memory"], options.selection(scope, experiment))
        revisions = revisions_of(trace, found, last=last, period=period)
    if json:
        for revision in revisions:
            output.emit(revision.model_dump(mode="json"))
    elif revisions:
        output.console().print(history_screen(revisions))
    else:
        output.note("This memory did not change in that period.")
