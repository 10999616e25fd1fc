"""`memtrace search`: find text in the trace."""

from typing import Annotated

import typer

from memtrace_plugin.cli import options


def search(
    text: Annotated[
        list[str] | None,
        typer.Argument(metavar="TEXT", help='Words that must all be there. "Quotes" make a phrase, and * a prefix.'),
    ] = None,
    kind: Annotated[
        list[str] | None,
        typer.Option(
            "--kind", metavar="KIND", help="Only this kind, such as message, memory, answer or prompt; may be repeated."
        ),
    ] = None,
    at: Annotated[
        str | None, typer.Option("--at", metavar="TIME", help="Only the memories that were live then, or `now`.")
    ] = None,
    limit: Annotated[int, typer.Option(min=1, metavar="N", help="At most N matches.")] = 20,
    scope: options.Scope = None,
    experiment: options.Experiment = None,
    since: options.Since = None,
    until: options.Until = None,
    json: options.Json = False,
) -> None:
    """Search the trace's text, or list the memories that were live at a moment."""
    from datetime import datetime

    from memtrace_plugin.attribution.provenance.search import search as find
    from memtrace_plugin.cli import output
    from memtrace_plugin.reporting.provenance_terminal import search_screen
    from memtrace_plugin.store.trace import open_trace

    selection = options.selection(scope, experiment, since, until)
    now = at is not None and at.strip().lower() == "now"
    moment = datetime.now().astimezone() if now else options.moment("--at", at, end_of_day=True)
    with open_trace() as trace:
        with output.console(stderr=True).status("Indexing what is new"):
            found = find(trace, " ".join(text or ()), selection, kind or (), moment, limit + 1)
        if json:
            for match in found[:limit]:
                output.emit(match.as_json())
        elif found:
            output.console().print(search_screen(found[:limit]))
    if not found:
        output.note("Nothing matches. Every word must be there: try fewer, or a prefix such as allerg*.")
    elif len(found) > limit:
        output.note("There are more: raise --limit.")
