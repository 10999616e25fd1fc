"""`memtrace why`: what an answer was built from."""

from typing import Annotated

import typer

from memtrace_plugin.cli import options


def why(
    answer: Annotated[
        str, typer.Argument(metavar="ANSWER", help="An id, a unique prefix, the host's reply id, or `last`.")
    ],
    scope: options.Scope = None,
    experiment: options.Experiment = None,
    since: options.Since = None,
    until: options.Until = None,
    json: options.Json = False,
) -> None:
    """Show what an answer was built from, back to the messages."""
    from memtrace_plugin.attribution.provenance.why import why as explain
    from memtrace_plugin.cli import output
    from memtrace_plugin.reporting.lineage_terminal import why_screen
    from memtrace_plugin.store.trace import open_trace

    selection = options.selection(scope, experiment, since, until)
    with open_trace() as trace:
        found = explain(trace, trace.answer(answer, selection))
    if json:
        output.emit(found.model_dump(mode="json"))
        return
    output.console().print(why_screen(found))
    output.note('\nA memory\'s versions: memtrace history ID\nIf it is wrong: memtrace diagnose ID --expected "..."')
