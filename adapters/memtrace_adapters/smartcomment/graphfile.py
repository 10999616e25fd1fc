"""Read a graph file of any size in one pass, and check it before anything is made of it."""

import codecs
import marshal
import sys
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from graphlib import CycleError, TopologicalSorter
from typing import IO, Any

import ijson

from memtrace_adapters.smartcomment import source
from memtrace_adapters.smartcomment.kinds import is_hit
from memtrace_adapters.smartcomment.source import Edge, Graph, Node, Op
from memtrace_plugin.errors import InputError

_Events = Iterator[tuple[str, Any]]
_READ_SIZE = 1 << 18


@dataclass(slots=True)
class _Spooled:
    spool: IO[bytes]
    offset: int
    size: int

    def __call__(self) -> tuple[str, Mapping[str, Any]]:
        self.spool.seek(self.offset)
        loaded: tuple[str, Mapping[str, Any]] = marshal.loads(self.spool.read(self.size))
        return loaded


def parse(file: IO[bytes], name: str, spool: IO[bytes]) -> Graph:
    """Read a whole graph, moving its values to `spool`, which must stay open for as long as the nodes are used."""
    reader = _Reader(name, spool)
    start = file.read(len(codecs.BOM_UTF8))
    try:
        reader.read(_events(start.removeprefix(codecs.BOM_UTF8), file))
    except (ijson.JSONError, UnicodeError, RecursionError) as error:
        cause = error.args[0] if error.args else ""
        cause = cause.decode(errors="replace") if isinstance(cause, bytes) else str(error)
        raise InputError(
            f"{name}: {reader.place} is cut off or is not valid JSON ({cause.splitlines()[0].strip()}). "
            "Copy or export the graph again."
        ) from None
    except ValueError as error:
        raise InputError(f"{name}: {reader.place} {error}. Export the graph again with smartcomment.") from None
    reader.join_edges()
    _refuse_cycle(reader.graph, name)
    return reader.graph


def _events(start: bytes, file: IO[bytes]) -> _Events:
    batch = ijson.sendable_list()
    parser = ijson.basic_parse_coro(batch, use_float=True)
    chunk = start + file.read(_READ_SIZE)
    try:
        while chunk:
            parser.send(chunk)
            yield from batch
            batch.clear()
            chunk = file.read(_READ_SIZE)
        parser.close()
    except ijson.JSONError:
        # What was parsed before the error is still handed on, so that the message can name the record.
        yield from batch
        raise
    yield from batch


def _build(event: str, value: Any, events: _Events) -> Any:
    # ijson's own `items` takes one list per pass over the file, and a graph has five.
    if event == "start_map":
        built = {}
        for event, key in events:
            if event == "end_map":
                break
            event, value = next(events)
            built[key] = _build(event, value, events) if value is None else value
        return built
    if event == "start_array":
        items = []
        for event, value in events:
            if event == "end_array":
                break
            items.append(_build(event, value, events))
        return items
    return value


def _keys(events: _Events) -> Iterator[tuple[str, str, Any]]:
    for event, key in events:
        if event == "end_map":
            return
        yield key, *next(events)


class _Reader:
    def __init__(self, name: str, spool: IO[bytes]) -> None:
        self.graph = Graph()
        self._name = name
        self._spool = spool
        self._list: str | None = None
        self._index = 0
        self._links: list[tuple[str, str, str, str, float | None]] = []

    @property
    def place(self) -> str:
        return "the file" if self._list is None else f"data.{self._list}[{self._index}]"

    def read(self, events: _Events) -> None:
        lists: set[str] = set()
        if next(events, ("", None))[0] == "start_map":
            for key, event, value in _keys(events):
                if (key, event) == ("data", "start_map"):
                    lists = self._read_data(events)
                else:
                    self.graph.header[key] = _build(event, value, events)
            # Running to the end is what finds text after the graph.
            next(events, None)
        if missing := [f"data.{name}" for name in ("nodes", "edges", "operations") if name not in lists]:
            raise ValueError(f"is not a smartcomment graph: it has no list {missing[0]}")
        source.text_field(self.graph.header, "graph_id")
        source.metadata_of(self.graph.header)

    def _read_data(self, events: _Events) -> set[str]:
        takers = {
            "nodes": self._node,
            "edges": self._edge,
            "operations": self._op,
            "sessions": self._session,
            "annotations": self.graph.annotations.append,
        }
        lists = set()
        for key, event, value in _keys(events):
            if key not in takers or event != "start_array":
                _build(event, value, events)
                continue
            lists.add(key)
            self._list, self._index = key, 0
            for event, value in events:
                if event == "end_array":
                    break
                if event != "start_map":
                    raise ValueError("is not an object")
                takers[key](_build(event, value, events))
                self._index += 1
            self._list = None
        return lists

    def _node(self, record: Mapping[str, Any]) -> None:
        packed = marshal.dumps((source.text_field(record, "value"), source.metadata_of(record)))
        node = source.make_node(record, self._index, _Spooled(self._spool, self._spool.tell(), len(packed)))
        self._spool.write(packed)
        node.id = sys.intern(node.id)
        if self.graph.nodes.setdefault(node.id, node) is not node:
            raise ValueError(f"repeats the node {node.id!r}")

    def _edge(self, record: Mapping[str, Any]) -> None:
        self._links.append(
            (
                sys.intern(source.text_field(record, "op_id")),
                sys.intern(source.text_field(record, "source_full_node_id")),
                sys.intern(source.text_field(record, "target_full_node_id")),
                sys.intern(source.text_field(record, "created_at", "")),
                source.score_in(record.get("comment")),
            )
        )

    def _op(self, record: Mapping[str, Any]) -> None:
        op = source.make_op(record)
        if self.graph.ops.setdefault(op.id, op) is not op:
            raise ValueError(f"repeats the operation {op.id!r}")

    def _session(self, record: Mapping[str, Any]) -> None:
        self.graph.sessions[source.text_field(record, "session_id")] = source.metadata_of(record)

    def join_edges(self) -> None:
        """Turn the edges' ids into records, which only now are all known."""
        ops, nodes = self.graph.ops, self.graph.nodes
        for index, (op, start, end, created, score) in enumerate(self._links):
            try:
                self.graph.edges.append(Edge(ops[op], nodes[start], nodes[end], created, score, index))
            except KeyError as error:
                raise InputError(
                    f"{self._name}: data.edges[{index}] names the {'node' if op in ops else 'operation'} "
                    f"{error.args[0]!r}, which is not in the file. Export the graph again with smartcomment."
                ) from None
        self._links.clear()
        self.graph.edges.sort(key=lambda edge: edge.created)


def _refuse_cycle(graph: Graph, name: str) -> None:
    first_writer: dict[Node, Op] = {}
    lineage = []
    for edge in graph.edges:
        if source.NO_NODE in (edge.source.id, edge.target.id) or is_hit(edge):
            continue
        # An equal value that another operation made later is a new variable, so it closes no cycle.
        if first_writer.setdefault(edge.target, edge.op) is edge.op or not edge.target.named_by_content:
            lineage.append(edge)
    backward = [edge for edge in lineage if edge.source.index >= edge.target.index]
    if not backward:
        return
    # Every cycle has an edge to an older node, and lies between the ends of such edges.
    low, high = min(edge.target.index for edge in backward), max(edge.source.index for edge in backward)
    order: TopologicalSorter[Node] = TopologicalSorter()
    for edge in lineage:
        if low <= edge.target.index <= high:
            order.add(edge.target, edge.source)
    try:
        order.prepare()
    except CycleError as error:
        steps = set(zip(error.args[1], error.args[1][1:], strict=False))
        edge = next(edge for edge in reversed(backward) if (edge.source, edge.target) in steps)
        raise InputError(
            f"{name}: data.edges[{edge.index}], from {edge.source.id!r} to {edge.target.id!r}, closes a cycle. "
            "A variable cannot come from itself: record the later value as a new version."
        ) from None
