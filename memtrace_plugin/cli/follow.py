"""`memtrace follow`: for the ticket that says only "it forgot my allergy"."""

from __future__ import annotations

from dataclasses import replace
from typing import TYPE_CHECKING, Annotated

import typer

from memtrace_plugin.cli import options
from memtrace_plugin.errors import InputError

if TYPE_CHECKING:
    from memtrace_plugin.graph.view import Selection
    from memtrace_plugin.store.trace import Trace


def follow(
    text: Annotated[list[str], typer.Argument(metavar="TEXT", help="The topic, or the complaint as it was written.")],
    limit: Annotated[int, typer.Option(min=1, metavar="N", help="At most N messages.")] = 5,
    scope: options.Scope = None,
    experiment: options.Experiment = None,
    since: options.Since = None,
    until: options.Until = None,
    json: options.Json = False,
) -> None:
    """Find what a user said on a topic, and show whether it was stored, lost or used."""
    from memtrace_plugin.attribution.provenance.follow import follow as fates_of
    from memtrace_plugin.cli import output
    from memtrace_plugin.reporting.provenance_terminal import follow_screen
    from memtrace_plugin.store.trace import open_trace

    selection = options.selection(scope, experiment, since, until)
    with open_trace() as trace:
        selection = _one_user(trace, selection)
        found = fates_of(trace, " ".join(text), selection, limit)
        if json:
            for fate in found:
                output.emit(fate.as_json())
        elif found:
            output.console().print(follow_screen(trace, found))
    if not found:
        who = selection.scope or "The user"
        output.note(f"{who} said nothing on this topic in the trace. Try other words, or `memtrace search`.")
    elif not json and any(fate.missed for fate in found):
        output.note('\nWhy an answer missed it: memtrace diagnose ID --expected "what it should have said"')


def _one_user(trace: Trace, selection: Selection) -> Selection:
    """One person's words never show in another's ticket, so --scope may be left out only where there is one."""
    from memtrace_plugin.graph.view import Selection

    if selection.scope is not None:
        if not trace.find_nodes(Selection(selection.scope, selection.experiment), limit=1):
            raise InputError(f"Nothing is recorded for the user {selection.scope!r}: `memtrace scopes` lists them.")
        return selection
    users = {each.scope for each in trace.scopes(selection) if each.messages and each.scope is not None}
    if len(users) > 1:
        raise InputError(f"The trace has {len(users):,} users: name one with --scope. `memtrace scopes` lists them.")
    return replace(selection, scope=next(iter(users), None))
