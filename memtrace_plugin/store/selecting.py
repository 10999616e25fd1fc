"""A selection as SQL."""

from operator import ge, le

from sqlalchemy import BigInteger, ColumnElement, Table, cast, func

from memtrace_plugin.graph.times import microseconds
from memtrace_plugin.graph.view import Selection
from memtrace_plugin.store.values import clean_name


def selected(table: Table, selection: Selection) -> list[ColumnElement[bool]]:
    """The conditions on a table that a selection stands for."""
    conditions = []
    if selection.scope is not None:
        conditions.append(table.c.scope == clean_name(selection.scope))
    if selection.experiment is not None:
        conditions.append(table.c.experiment == clean_name(selection.experiment))
    for bound, compare in ((selection.since, ge), (selection.until, le)):
        if bound is not None:
            # A bound with no zone is read on the clock of the conversation, which is how times are printed.
            shift = 0 if bound.tzinfo else cast(func.coalesce(table.c.utc_offset, 0), BigInteger) * 1_000_000
            conditions.append(compare(table.c.time, microseconds(bound) - shift))
    return conditions
