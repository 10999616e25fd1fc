"""Read a graph file of any size in one pass, and check it before anything is made of it."""

import marshal
import sys
from array import array
from collections.abc import Mapping
from graphlib import CycleError, TopologicalSorter
from typing import IO, Any

from memtrace_adapters.smartcomment import source
from memtrace_adapters.smartcomment.kinds import is_hit
from memtrace_adapters.smartcomment.source import Content, Edge, Graph, Node, Op
from memtrace_adapters.smartcomment.streaming import Cursor, Malformed
from memtrace_plugin.errors import InputError


class _Spool:
    """The nodes' values and metadata, which are most of a real graph, in a file of our own."""

    def __init__(self, file: IO[bytes]) -> None:
        self._file = file
        self._offsets = array("q", [0])

    def append(self, content: tuple[str, dict[str, Any]]) -> None:
        self._offsets.append(self._offsets[-1] + self._file.write(marshal.dumps(content)))

    def __getitem__(self, index: int) -> Content:
        start = self._file.seek(self._offsets[index])
        content: Content = marshal.loads(self._file.read(self._offsets[index + 1] - start))
        return content


def parse(file: IO[bytes], name: str, spool: IO[bytes]) -> Graph:
    """Read a whole graph, moving its values to `spool`, which must stay open for as long as the nodes are used."""
    reader = _Reader(name, _Spool(spool))
    try:
        reader.read(Cursor(file))
    except Malformed as error:
        raise InputError(
            f"{name}: {reader.place} is cut off or is not valid JSON ({error}): copy or export the graph again."
        ) from None
    except ValueError as error:
        raise InputError(f"{name}: {reader.place} {error}: export the graph again with smartcomment.") from None
    reader.join_edges()
    _refuse_cycle(reader.graph, name)
    return reader.graph


class _Reader:
    def __init__(self, name: str, spool: _Spool) -> None:
        self.graph = Graph()
        self._name = name
        self._spool = spool
        self._list: str | None = None
        self._index = 0
        self._links: list[tuple[str, str, str, str, float | None]] = []

    @property
    def place(self) -> str:
        return "the file" if self._list is None else f"data.{self._list}[{self._index}]"

    def read(self, cursor: Cursor) -> None:
        lists: set[str] = set()
        if cursor.peek() == "{":
            for key in cursor.names():
                if (key, cursor.peek()) == ("data", "{"):
                    lists = self._read_data(cursor)
                else:
                    self.graph.header[key] = cursor.value()
        if missing := [f"data.{name}" for name in ("nodes", "edges", "operations") if name not in lists]:
            raise ValueError(f"is not a smartcomment graph, as it has no list {missing[0]}")
        if cursor.peek():
            raise Malformed("more text follows the graph")
        source.text_field(self.graph.header, "graph_id")
        source.metadata_of(self.graph.header)

    def _read_data(self, cursor: Cursor) -> set[str]:
        takers = {
            "nodes": self._node,
            "edges": self._edge,
            "operations": self._op,
            "sessions": self._session,
            "annotations": self.graph.annotations.append,
        }
        lists = set()
        for key in cursor.names():
            if key not in takers or cursor.peek() != "[":
                cursor.value()
                continue
            lists.add(key)
            self._list, self._index = key, 0
            for index, _ in enumerate(cursor.items()):
                self._index = index
                if not isinstance(record := cursor.value(), dict):
                    raise ValueError("is not an object")
                takers[key](record)
            self._list = None
        return lists

    def _node(self, record: Mapping[str, Any]) -> None:
        node = source.make_node(record, len(self.graph.nodes), self._spool)
        self._spool.append((source.text_field(record, "value"), source.metadata_of(record)))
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
                    f"{error.args[0]!r}, which is not in the file: export the graph again with smartcomment."
                ) from None
        self._links.clear()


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
            f"{name}: data.edges[{edge.index}], from {edge.source.id!r} to {edge.target.id!r}, closes a cycle: "
            "record the later value as a new version."
        ) from None
