"""Dropping old records, but for those that explain a memory which is still live."""

from collections.abc import Iterator
from typing import Any, NamedTuple

from sqlalchemy import delete, select

from memtrace_plugin.graph.times import microseconds, restore
from memtrace_plugin.graph.view import Node, Selection, Step
from memtrace_plugin.store import removal
from memtrace_plugin.store.loading import NODES
from memtrace_plugin.store.opening import Store
from memtrace_plugin.store.rows import Rows
from memtrace_plugin.store.selecting import selected
from memtrace_plugin.store.tables import operations, runs, variables
from memtrace_plugin.store.trace import Trace


class Pruned(NamedTuple):
    operations: int
    variables: int
    notes: int
    kept: int
    """Operations that were old enough, and stay as the lineage of a live memory."""


class _Rehearsed(Exception):
    """Rolls a dry run back."""


def prune(store: Store, selection: Selection, *, dry_run: bool = False) -> Pruned:
    """Remove the selection, and record a gap in each scope that lost some. `removal.scrub` then shrinks the files."""
    try:
        with store.database.writing():
            pruned = _prune(store, selection)
            if dry_run:
                raise _Rehearsed
            removal.finish(store.database)
    except _Rehearsed:
        pass
    return pruned


def _prune(store: Store, selection: Selection) -> Pruned:
    database, column = store.database, operations.c
    listing = select(column.id, column.scope, column.experiment, column.time)
    old = {row.id: row for row in store.query(listing.where(*selected(operations, selection)))}
    lineage = _Lineage(set(old))
    for owner in _memory_owners(store, selection):
        lineage.add_scope(Trace(store), *owner)
    dropped = [row for name, row in old.items() if name not in lineage.operations]
    # A hit has no time: it goes with the last operation that read it.
    named = removal.remove_operations(database, [row.id for row in dropped])
    timeless = database.among("SELECT id FROM memtrace_variables WHERE time IS NULL AND id IN", named)
    aged = store.query(select(variables.c.id).where(*selected(variables, selection)))
    loose = {row[0] for row in (*timeless, *aged)} - lineage.variables
    loose -= {row[0] for row in database.among("SELECT DISTINCT variable FROM memtrace_edges WHERE variable IN", loose)}
    lost = database.among(
        "SELECT id, scope, experiment, time FROM memtrace_variables WHERE kind != 'template' AND id IN", loose
    )
    notes = removal.remove_variables(database, loose)
    _record_gaps(store, [*dropped, *lost])
    if selection.until and selection == Selection(until=selection.until):
        store.connection.execute(delete(runs).where(runs.c.seen <= microseconds(selection.until)))
    return Pruned(len(dropped), len(loose), notes, len(old) - len(dropped))


def _memory_owners(store: Store, selection: Selection) -> list[Any]:
    """Every scope that has memories, not only the selected one: another's memory may stem from its messages."""
    owners = select(variables.c.scope, variables.c.experiment).where(variables.c.kind == "memory").distinct()
    return list(store.query(owners.where(*selected(variables, Selection(experiment=selection.experiment)))))


class _Lineage:
    """The ids that must stay."""

    def __init__(self, old: set[str]) -> None:
        self._old = old
        self.operations: set[str] = set()
        self.variables: set[str] = set()

    def add_scope(self, trace: Trace, scope: str | None, experiment: str | None) -> None:
        column = variables.c
        memories = trace.nodes_where(
            NODES.where(column.kind == "memory", column.scope == scope, column.experiment == experiment)
        )
        readers = trace.consumers_of(node.id for node in memories)
        needed = [
            node for node in memories if not trace.writes_of(node) and self._needed(trace, node, readers[node.id])
        ]
        self.variables.update(node.id for node in needed)
        steps = list(self._sources(trace, needed))
        # A version that stays needs the operation that ended it, or it would be live again.
        while steps:
            step = steps.pop()
            if step.id not in self.operations:
                self.operations.add(step.id)
                named = trace.nodes((*step.inputs, *step.outputs, *step.retires))
                self.variables.update(node.id for node in named)
                steps += [ender for node in named if node.kind == "memory" and (ender := trace.ended_by(node))]
        self.operations &= self._old

    def _needed(self, trace: Trace, memory: Node, readers: list[Step]) -> bool:
        """Live now, or written, read or ended by an operation that stays."""
        ender = trace.ended_by(memory)
        touching = [*(step.id for step in readers), *([memory.producer] if memory.producer else [])]
        return ender is None or ender.id not in self._old or not self._old.issuperset(touching)

    def _sources(self, trace: Trace, memories: list[Node]) -> Iterator[Step]:
        """Back to what was said. Not through an answer or an older window, behind which lies the whole chat."""
        seen, frontier = {node.id for node in memories}, memories
        while frontier:
            steps = set(trace.producers(node.id for node in frontier).values())
            yield from steps
            inputs = trace.nodes(name for step in steps for name in step.inputs if name not in seen)
            seen.update(node.id for node in inputs)
            frontier = [node for node in inputs if node.kind != "answer" and node.attributes.get("role") != "window"]


def _record_gaps(store: Store, removed: list[Any]) -> None:
    times: dict[tuple[str | None, str | None], list[int]] = {}
    for _, scope, experiment, time in removed:
        if time is not None:
            times.setdefault((scope, experiment), []).append(time)
    rows = Rows()
    for (scope, experiment), each in times.items():
        gap = {"type": "gap", "id": removal.new_gap_id(), "scope": scope, "experiment": experiment}
        span = {"since": restore(min(each)), "until": restore(max(each)), "count": len(each)}
        rows.add({**gap, "reason": "old records were pruned", **span})
    rows.write(store.database)
