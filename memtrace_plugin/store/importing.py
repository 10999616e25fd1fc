"""Records from outside, checked against each other and against the store, and stored all or not at all."""

import json
import os
from collections import Counter
from collections.abc import Iterable
from typing import Any

from memtrace_plugin.errors import InputError
from memtrace_plugin.graph.limits import NESTING
from memtrace_plugin.graph.schema import RECORD, Operation, Record, fields_of
from memtrace_plugin.store import texts
from memtrace_plugin.store.opening import Store
from memtrace_plugin.store.rows import OPERATION_COLUMNS, READ, VARIABLE_COLUMNS, WRITTEN, Row, Rows
from memtrace_plugin.store.values import clean_record

_BATCH_RECORDS = 4000
_BATCH_BYTES = 16 * 2**20
_DETAILS = VARIABLE_COLUMNS.index("details")


def import_records(store: Store, records: Iterable[tuple[str, Record]]) -> Counter[str]:
    """Store (place, record) pairs; a place names the record in an error. Counts the new records by type."""
    with store.database.writing():
        return add_records(store, records)


def add_records(store: Store, records: Iterable[tuple[str, Record]]) -> Counter[str]:
    """As `import_records`, inside the caller's transaction."""
    load = _Import(store)
    for place, record in records:
        load.add(place, record)
    load.write()
    load.refuse_cycles()
    return load.new


def _nesting(value: object) -> int:
    depth, level = 0, [value]
    while level and depth <= NESTING:
        containers = [
            each.values() if isinstance(each, dict) else each for each in level if isinstance(each, dict | list)
        ]
        level = [item for container in containers for item in container]
        depth += bool(containers)
    return depth


class _Import:
    def __init__(self, store: Store) -> None:
        self.database = store.database
        self.rows = Rows(file=os.urandom(4).hex())
        self.batch: list[tuple[str, Record]] = []
        self.new: Counter[str] = Counter()
        # Operations that wrote a variable which had been read already: only they can close a cycle.
        self.late: dict[str, str] = {}

    def add(self, place: str, record: Record) -> None:
        fields = fields_of(record)
        if _nesting(fields) > NESTING:
            raise InputError(f"{place} is nested more than {NESTING} deep: flatten or remove it.")
        self.rows.add(clean_record(fields))
        self.batch.append((place, record))
        if len(self.batch) >= _BATCH_RECORDS or self.rows.size >= _BATCH_BYTES:
            self.write()

    def write(self) -> None:
        rows, among = self.rows, self.database.among
        named = {row[0] for row in rows.variables} | {variable for variable, _, _ in rows.edges}
        variables = self._stored("memtrace_variables", VARIABLE_COLUMNS, named)
        operations = self._stored("memtrace_operations", OPERATION_COLUMNS[:-1], {row[0] for row in rows.operations})
        found = among(
            "SELECT type, id, body FROM memtrace_notes WHERE type IN ('diagnosis', 'label', 'gap') AND id IN",
            {row[1] for row in rows.notes},
        )
        notes = {(kind, name): json.loads(body) for kind, name, body in found}
        outputs = {variable for variable, role, _ in rows.edges if role == WRITTEN and variable in variables}
        edges = among("SELECT variable, role, operation FROM memtrace_edges WHERE variable IN", outputs)
        writers = {variable: operation for variable, role, operation in edges if role == WRITTEN}
        read = {variable for variable, role, _ in edges if role == READ}

        variable_rows, operation_rows, note_rows = iter(rows.variables), iter(rows.operations), iter(rows.notes)
        for place, record in self.batch:
            if isinstance(record, Operation):
                if self._is_new(place, record, operations, record.id, next(operation_rows)[:-1]):
                    self._check_links(place, record, variables, writers, read)
            elif record.type == "variable":
                self._is_new(place, record, variables, record.id, next(variable_rows))
            else:
                self._is_new(place, record, notes, (record.type, record.id), json.loads(next(note_rows)[-1]))
        rows.write(self.database)
        self.rows, self.batch = Rows(rows.file), []

    def _stored(self, table: str, columns: Iterable[str], ids: Iterable[str]) -> dict[str, Row]:
        rows = self.database.among(f"SELECT {','.join(columns)} FROM {table} WHERE id IN", ids)
        return {row[0]: tuple(row) for row in rows}

    def _is_new(self, place: str, record: Record, known: dict[Any, Any], key: object, content: Any) -> bool:
        if key not in known:
            known[key] = content
            self.new[record.type] += 1
            return True
        if known[key] != content and self._parsed(known[key]) != self._parsed(content):
            raise InputError(
                f"{place}: the {record.type} {record.id!r} already exists with other content: give it another id, "
                "or import into another store."
            )
        return False

    def _parsed(self, content: Any) -> object:
        """A row with its JSON parsed, since the order of an object's fields is no difference."""
        if not isinstance(content, tuple):
            return fields_of(RECORD.validate_python(content))
        inline, digest = content[_DETAILS : _DETAILS + 2]
        if digest:
            inline = self.rows.texts.get(digest) or texts.load(self.database, digest, {})
        return content[:_DETAILS], json.loads(inline or "{}"), content[_DETAILS + 2 :]

    def _check_links(
        self, place: str, operation: Operation, variables: dict[str, Row], writers: dict[str, str], read: set[str]
    ) -> None:
        for name in (*operation.inputs, *operation.outputs, *operation.retires):
            if name not in variables:
                raise InputError(
                    f"{place}: the operation {operation.id!r} names the variable {name!r}, which nothing before it "
                    "defines: add that variable first."
                )
        read.update(operation.inputs)
        for name in operation.outputs:
            if writers.setdefault(name, operation.id) != operation.id:
                raise InputError(
                    f"{place}: the variable {name!r} is written by both {writers[name]!r} and {operation.id!r}: "
                    "give each output an id of its own."
                )
            if name in read:
                self.late[operation.id] = place

    def refuse_cycles(self) -> None:
        if not self.late:
            return
        import networkx as nx

        graph, seen, frontier = nx.DiGraph(), set(self.late), set(self.late)
        while frontier:
            rows = self.database.among("SELECT id, links FROM memtrace_operations WHERE id IN", frontier)
            writers = {output: name for name, links in rows for output in json.loads(links)[WRITTEN]}
            reads = self.database.among(
                f"SELECT variable, operation FROM memtrace_edges WHERE role = {READ} AND variable IN", writers
            )
            graph.add_edges_from((writers[variable], reader) for variable, reader in reads)
            frontier = {reader for _, reader in reads} - seen
            seen |= frontier
        if not nx.is_directed_acyclic_graph(graph):
            cycle = [name for name, _ in nx.find_cycle(graph)]
            name = next((name for name in cycle if name in self.late), cycle[0])
            raise InputError(
                f"{self.late.get(name, 'The trace')}: the operation {name!r} depends on its own output, which makes a "
                "cycle: give each version of a variable an id of its own."
            )
