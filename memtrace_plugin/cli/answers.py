"""`memtrace answers` and `memtrace scopes`: what there is to ask about."""

from typing import Annotated

import typer

from memtrace_plugin.cli import options


def answers(
    last: Annotated[int | None, typer.Option(min=1, metavar="N", help="Only the latest N.")] = None,
    scope: options.Scope = None,
    experiment: options.Experiment = None,
    since: options.Since = None,
    until: options.Until = None,
    json: options.Json = False,
) -> None:
    """List the recorded answers, oldest first."""
    from memtrace_plugin.cli import output
    from memtrace_plugin.store.trace import open_trace

    selection = options.selection(scope, experiment, since, until)
    with open_trace() as trace:
        found = trace.answers(selection, newest=True, limit=last)[::-1]
        trace.producers(answer.id for answer in found)
        rows = [(answer, asked.text if (asked := trace.question(answer)) else None) for answer in found]
        if json:
            for answer, question in rows:
                fields = {"id": answer.id, "question": question, "text": answer.text, "scope": answer.scope}
                output.emit({**fields, "time": answer.time, "experiment": answer.experiment})
        elif rows:
            cells = ((answer.id, output.when(answer.time), answer.scope, asked, answer.text) for answer, asked in rows)
            columns = ["id", "time", "scope", "question", "answer"]
            output.console().print(output.table(columns, cells, whole=["id", "time"]))
            output.note('\nIs one wrong? memtrace diagnose ID --expected "what it should have said"')
        else:
            output.note("No answers match. `memtrace scopes` lists what the trace holds.")


def scopes(
    scope: options.Scope = None,
    experiment: options.Experiment = None,
    since: options.Since = None,
    until: options.Until = None,
    json: options.Json = False,
) -> None:
    """List the users in the trace."""
    from memtrace_plugin.cli import output
    from memtrace_plugin.store.trace import open_trace

    selection = options.selection(scope, experiment, since, until)
    with open_trace() as trace:
        found = trace.scopes(selection)
    if json:
        for summary in found:
            output.emit(summary._asdict())
        return
    rows = ((each.scope or "(shared)", *each[1:5], output.when(each.first), output.when(each.last)) for each in found)
    columns = ["scope", "experiment", "messages", "memories", "answers", "first", "last"]
    output.console().print(output.table(columns, rows, whole=["scope"]))
