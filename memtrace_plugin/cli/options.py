"""Options that several commands share."""

from __future__ import annotations

from datetime import datetime, time
from typing import TYPE_CHECKING, Annotated

import typer

from memtrace_plugin.errors import InputError

if TYPE_CHECKING:
    from memtrace_plugin.graph.view import Selection

Json = Annotated[bool, typer.Option("--json", help="Print JSON Lines.")]
Scope = Annotated[str | None, typer.Option("--scope", metavar="USER", help="Only this user.")]
Experiment = Annotated[str | None, typer.Option("--experiment", metavar="NAME", help="Only this experiment.")]
Since = Annotated[str | None, typer.Option("--since", metavar="TIME", help="From then on: a date, or '2 days ago'.")]
Until = Annotated[str | None, typer.Option("--until", metavar="TIME", help="Up to then; a date includes its day.")]
Scheduler = Annotated[
    str | None, typer.Option("--scheduler", metavar="ADDRESS", help="Split the work by scope over this Dask cluster.")
]


def moment(option: str, text: str | None, *, end_of_day: bool = False) -> datetime | None:
    """A time as the user typed it. One that names only a day is that day's start, or its end."""
    from memtrace_plugin.graph.times import parse_time

    if text is None:
        return None
    try:
        parsed = parse_time(text, relative=True)
    except ValueError as error:
        raise InputError(f"{option}: {error}.") from None
    if text.strip().lower() in ("today", "yesterday") or (parsed.time() == time.min and ":" not in text):
        return datetime.combine(parsed.date(), time.max if end_of_day else time.min, parsed.tzinfo)
    return parsed


def selection(
    scope: str | None = None, experiment: str | None = None, since: str | None = None, until: str | None = None
) -> Selection:
    from memtrace_plugin.graph.view import Selection

    return Selection(scope, experiment, moment("--since", since), moment("--until", until, end_of_day=True))
