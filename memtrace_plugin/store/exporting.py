"""A store's records as they were recorded, each variable before the operations that name it."""

import json
from collections.abc import Generator, Iterator
from typing import Any

from sqlalchemy import ColumnElement, Table, and_, or_, select

from memtrace_plugin.graph.schema import RECORD, Gap, Operation, Record, Variable
from memtrace_plugin.graph.times import restore
from memtrace_plugin.graph.view import EVERYTHING, Selection
from memtrace_plugin.store import texts
from memtrace_plugin.store.opening import Store
from memtrace_plugin.store.selecting import selected
from memtrace_plugin.store.tables import edges, notes, operations, variables

_PAGE = 500


def export_records(store: Store, selection: Selection = EVERYTHING) -> Generator[Record, None, None]:
    """The selection, with every variable that its operations name, as of one moment however the store grows."""
    store.database.run("BEGIN ISOLATION LEVEL REPEATABLE READ" if store.location.postgres else "BEGIN")
    try:
        yield from _variables(store, selection)
        yield from _operations(store, selection)
        yield from _notes(store, selection)
    finally:
        store.database.run("ROLLBACK")


def _pages(store: Store, table: Table, conditions: list[ColumnElement[bool]]) -> Iterator[list[Any]]:
    statement, after = select(table).where(*conditions).order_by(table.c.position).limit(_PAGE), 0
    while rows := list(store.query(statement.where(table.c.position > after))):
        yield rows
        after = rows[-1].position


def _common(store: Store, row: Any, pieces: dict[bytes, texts.Piece]) -> dict[str, Any]:
    details = texts.load(store.database, row.details_digest, pieces) if row.details_digest else row.details
    named = {name: getattr(row, name) for name in ("id", "kind", "scope", "experiment", "space")}
    return {**json.loads(details or "{}"), **named, "time": restore(row.time, row.utc_offset)}


def _variables(store: Store, selection: Selection) -> Iterator[Variable]:
    conditions = selected(variables, selection)
    if conditions:
        naming = select(edges.c.variable).join(operations, operations.c.id == edges.c.operation)
        naming = naming.where(edges.c.variable == variables.c.id, *selected(operations, selection))
        conditions = [or_(and_(*conditions), naming.exists())]
    for rows in _pages(store, variables, conditions):
        pieces: dict[bytes, texts.Piece] = {}
        texts.pieces_under(store.database, (row.digest for row in rows if row.size <= texts.WHOLE), pieces)
        for row in rows:
            text = texts.load(store.database, row.digest, pieces)
            yield Variable.model_construct(**_common(store, row, pieces), text=text, key=row.key, speaker=row.speaker)


def _operations(store: Store, selection: Selection) -> Iterator[Record]:
    for rows in _pages(store, operations, selected(operations, selection)):
        pieces: dict[bytes, texts.Piece] = {}
        links = [json.loads(row.links) for row in rows]
        named = {name for each in links for names in each for name in names}
        stored = {row[0] for row in store.database.among("SELECT id FROM memtrace_variables WHERE id IN", named)}
        for row, each in zip(rows, links, strict=True):
            inputs, outputs, retires = ([name for name in names if name in stored] for names in each)
            yield Operation.model_construct(
                **_common(store, row, pieces),
                **{name: getattr(row, name) for name in ("name", "status", "error", "parent", "run")},
                inputs=inputs, outputs=outputs, retires=retires, started=restore(row.started), ended=restore(row.ended),
            )  # fmt: skip
            # Naming a variable that was lost would make the file one that cannot be imported.
            if lost := sum(map(len, each)) - len(inputs) - len(outputs) - len(retires):
                reason = f"variables that the operation {row.id} names are missing"
                yield Gap(
                    id=f"lost-{row.position}-{row.id[:100]}",
                    scope=row.scope,
                    experiment=row.experiment,
                    reason=reason,
                    count=lost,
                )


def _notes(store: Store, selection: Selection) -> Iterator[Record]:
    conditions = selected(notes, Selection(selection.scope, selection.experiment))
    if selection.since or selection.until:
        answered = select(variables.c.id).where(variables.c.id == notes.c.answer, *selected(variables, selection))
        conditions.append(or_(notes.c.type == "gap", answered.exists()))
    if conditions:
        conditions = [or_(and_(*conditions), and_(notes.c.type == "gap", notes.c.scope.is_(None)))]
    for rows in _pages(store, notes, conditions):
        yield from (RECORD.validate_python(json.loads(row.body)) for row in rows)
