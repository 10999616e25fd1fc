"""`memtrace check`: the failures that leave their own evidence."""

from typing import Annotated

import typer

from memtrace_plugin.cli import options
from memtrace_plugin.errors import InputError


def check(
    rule: Annotated[
        list[str] | None, typer.Option("--rule", metavar="NAME", help="Only this rule; may be repeated.")
    ] = None,
    skip: Annotated[
        list[str] | None, typer.Option("--skip", metavar="NAME", help="Not this rule; may be repeated.")
    ] = None,
    each: Annotated[bool, typer.Option("--each", help="Show every occurrence, and do not group repeats.")] = False,
    scope: options.Scope = None,
    experiment: options.Experiment = None,
    since: options.Since = None,
    until: options.Until = None,
    scheduler: options.Scheduler = None,
    json: options.Json = False,
) -> None:
    """Find silent memory failures, with no model and no expected answer. Exits with 1 if it finds an error."""
    from memtrace_plugin import plugins
    from memtrace_plugin.attribution.checks import api
    from memtrace_plugin.attribution.checks.finding import grouped
    from memtrace_plugin.cli import output
    from memtrace_plugin.graph.view import EVERYTHING, Selection
    from memtrace_plugin.reporting.check_terminal import finding_screen, tally
    from memtrace_plugin.store.trace import open_trace

    selection = options.selection(scope, experiment, since, until)
    skipped = api.named(skip or ())
    rules = [chosen.name for chosen in api.named(rule or None) if chosen not in skipped]
    if not rules:
        raise InputError("--skip leaves no rule to run: skip fewer.")
    if each and scheduler:
        raise InputError("--each runs on this machine only: leave out --scheduler, or --each.")
    with open_trace() as trace:
        if not trace.find_steps(selection, limit=1):
            if selection != EVERYTHING and not trace.find_steps(Selection(scope, experiment), limit=1):
                raise InputError("No operation is in this selection: `memtrace scopes` lists what the trace holds.")
            output.note("Nothing was checked: no operation is recorded in that time.")
            return
        with output.console(stderr=True).status("Checking"):
            if each:
                found = list(api.occurrences(trace, selection, rules))
            else:
                found = api.check(trace, selection, rules, scheduler)
        console = output.console()
        for finding in found:
            if json:
                output.emit(finding.as_json())
            else:
                console.print(finding_screen(finding), "")
        groups = grouped(found)
        output.note(tally(groups))
        if errors := [finding for finding in groups if finding.severity == "error"]:
            plugins.publish(trace, findings=errors)
            raise typer.Exit(1)
