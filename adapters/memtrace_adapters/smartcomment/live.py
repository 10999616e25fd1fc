"""Record a graph that an app is building, with the translation that its saved file would get."""

import asyncio
import sys
import threading
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from typing import Any
from weakref import WeakKeyDictionary

from memtrace_adapters.smartcomment import source
from memtrace_adapters.smartcomment.lineage import Record
from memtrace_adapters.smartcomment.pieces import Piece
from memtrace_adapters.smartcomment.source import Edge, Graph, Node, Op
from memtrace_adapters.smartcomment.translation import Translation
from memtrace_plugin import settings
from memtrace_plugin.recording import recorder
from memtrace_plugin.recording.handles import Variable, ambient

_ignored: ContextVar[bool] = ContextVar("memtrace_smartcomment_ignored", default=False)
_graphs: WeakKeyDictionary[Any, "LiveGraph"] = WeakKeyDictionary()
_lock = threading.RLock()


@contextmanager
def ignored() -> Iterator[None]:
    """For a host that has an adapter of its own: its annotations would record everything a second time."""
    token = _ignored.set(True)
    try:
        yield
    finally:
        _ignored.reset(token)


def following(driver: Any) -> "LiveGraph | None":
    """The record of the graph that the app is writing to. A graph that is only being loaded has none."""
    network = sys.modules["smartcomment"].current_graph()
    if _ignored.get() or network is None or network._driver is not driver:
        return None
    with _lock:
        if driver not in _graphs:
            _graphs[driver] = LiveGraph(network)
        return _graphs[driver]


def leave(network: Any) -> None:
    """Record what is still open as the app leaves a graph's block."""
    if network is not None and (graph := _graphs.get(network._driver)):
        graph.close(everybody=True)


def _worker() -> object:
    with suppress(RuntimeError):
        if task := asyncio.current_task():
            return id(task)
    return threading.get_ident()


class LiveGraph:
    """smartcomment never says that an operation is over, so each waits until its thread or task moves on."""

    def __init__(self, network: Any) -> None:
        header = {name: getattr(network, name) for name in ("graph_id", "user_id", "project_id", "metadata")}
        self._graph = Graph(header)
        self._translation = Translation(self._graph, ambient.get().experiment or settings.experiment())
        self._contents: list[source.Content] = []
        self._workers: dict[Op, object] = {}
        # A graph that was loaded from a file goes on from its earlier records, which may be stored already.
        driver = network._driver
        for variable in driver.all_nodes():
            self._node(variable)
        for op in driver.all_operations():
            self._op(op)
        self._graph.edges = [self._edge(edge) for edge in driver.all_edges()]
        _record(record for _, record in self._translation.so_far())

    def add_node(self, variable: Any) -> None:
        with _lock:
            self._moved_on(starts_operation=False)
            self._translation.lineage.see(self._node(variable))

    def add_operation(self, record: Any) -> None:
        with _lock:
            self._moved_on(starts_operation=True)
            op = self._op(record)
            self._workers[op] = _worker()
            self._translation.pieces.open(op, self._translation.lineage.last_query)

    def add_edge(self, record: Any) -> None:
        with _lock:
            edge = self._edge(record)
            self._workers.setdefault(edge.op, _worker())
            self._write(self._translation.pieces.add(edge))

    def close(self, *, everybody: bool = False, bare: bool = True) -> None:
        """Record this worker's open operations, or everybody's; those with no edge yet only if `bare`."""
        with _lock:
            pieces, worker = self._translation.pieces, _worker()
            for piece in pieces.pending():
                if (everybody or self._workers.get(piece.op, worker) == worker) and (bare or piece.edges):
                    self._workers.pop(piece.op, None)
                    self._write(pieces.close(piece.op))
            if everybody:
                self._translation.lineage.place_waiting()
                _record(self._translation.lineage.take())

    def _moved_on(self, *, starts_operation: bool) -> None:
        if sys.modules["smartcomment"].current_op() is None:
            self.close(bare=starts_operation)

    def _write(self, pieces: Iterable[Piece]) -> None:
        for piece in pieces:
            _record(self._translation.translate(piece))

    def _node(self, variable: Any) -> Node:
        record = {**vars(variable), "metadata": variable.metadata}
        node = source.make_node(record, len(self._contents), self._contents)
        self._contents.append((variable.value, source.metadata_of(record)))
        self._graph.nodes[node.id] = node
        return node

    def _op(self, record: Any) -> Op:
        op = self._graph.ops[record.op_id] = source.make_op({**vars(record), "metadata": record.metadata})
        session = sys.modules["smartcomment"].current_graph()._driver.get_session(op.session)
        self._graph.sessions[op.session or ""] = session.metadata
        return op

    def _edge(self, edge: Any) -> Edge:
        ends = (self._graph.nodes[name] for name in (edge.source_full_node_id, edge.target_full_node_id))
        return Edge(self._graph.ops[edge.op_id], next(ends), next(ends), edge.created_at, source.score_in(edge.comment))


def _record(records: Iterable[Record]) -> None:
    for record in records:
        with recorder.context(scope=record["scope"] or ..., experiment=record["experiment"], time=record["time"]):
            if record["type"] == "variable":
                fields = {name: record.get(name) for name in ("id", "key", "speaker", "attributes")}
                recorder.variable(record["kind"], record["text"], **fields)
                continue
            # Not smartcomment's start: an operation is closed late, and would seem to overlap the next one.
            operation = recorder.operation(
                record["kind"], name=record.get("name"), attributes=record.get("attributes"), id=record["id"]
            )
            operation.status = record.get("status", "ok")
            operation.use(*map(Variable.stored, record["inputs"]))
            operation.retire(*map(Variable.stored, record.get("retires", ())))
            operation.outputs += map(Variable.stored, record["outputs"])
            operation.finish()
