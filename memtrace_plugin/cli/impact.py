"""`memtrace impact`: what a message or memory went on to influence."""

from typing import Annotated

import typer

from memtrace_plugin.cli import options


def impact(
    reference: Annotated[
        str,
        typer.Argument(metavar="ID", help="An id or a unique prefix of one, or a memory's key for all its versions."),
    ],
    scope: options.Scope = None,
    experiment: options.Experiment = None,
    since: options.Since = None,
    until: options.Until = None,
    json: options.Json = False,
) -> None:
    """List the memories, answers and tool calls that a message or memory influenced, and the calls that undo it."""
    from dataclasses import asdict

    from memtrace_plugin.attribution.provenance.impact import impact as measure
    from memtrace_plugin.cli import output
    from memtrace_plugin.repair.mend import retractions
    from memtrace_plugin.reporting.provenance_terminal import impact_screen
    from memtrace_plugin.store.trace import open_trace

    selection = options.selection(scope, experiment, since, until)
    with open_trace() as trace:
        start = trace.resolve(reference, selection=selection)
        named = reference.strip()
        by_key = start.kind == "memory" and (start.key or "").startswith(named) and not start.id.startswith(named)
        found = measure(trace, start, every_version=by_key)
        mends = retractions(trace, found.tainted, found.steps)
        if json:
            output.emit({**found.as_json(), "mends": [asdict(mend) for mend in mends]})
            return
        output.console().print(impact_screen(found))
    if mends:
        print("\nIf it was planted, these calls undo it (not run):")
        for mend in mends:
            print(f"  # {output.one_line(mend.reason, 200)}\n  {output.plain(mend.call)}")
