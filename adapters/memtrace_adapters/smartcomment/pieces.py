"""Group edges into operations that can be put in order.

smartcomment's operations nest and interleave, so two of them may each read what the other wrote. Then the one that
began first is cut in two at the point where the other read from it.
"""

from collections.abc import Iterator
from dataclasses import dataclass, field

from memtrace_adapters.smartcomment.kinds import is_hit
from memtrace_adapters.smartcomment.source import NO_NODE, Edge, Node, Op


@dataclass(slots=True, eq=False)
class Piece:
    """An operation's edges, or as many of them as belong together."""

    op: Op
    edges: list[Edge] = field(default_factory=list)
    # A search that found nothing has no edge at all, so only its place after a query says what was asked.
    asked: Node | None = None


class Pieces:
    """The operations whose edges are still coming."""

    def __init__(self) -> None:
        self._open: dict[Op, Piece] = {}
        self._writers: dict[Node, Op] = {}

    def open(self, op: Op, asked: Node | None = None) -> Piece:
        """The piece that takes the operation's next edges."""
        return self._open.get(op) or self._open.setdefault(op, Piece(op, asked=asked))

    def pending(self) -> list[Piece]:
        """The open pieces, oldest first."""
        return list(self._open.values())

    def add(self, edge: Edge) -> Iterator[Piece]:
        """Take an edge, and give up the pieces that must come before it."""
        for node in (edge.source, edge.target) if is_hit(edge) else (edge.source,):
            if (writer := self._writers.get(node, edge.op)) is not edge.op:
                yield from self.close(writer)
        self.open(edge.op).edges.append(edge)
        if edge.target.id != NO_NODE and not is_hit(edge):
            self._writers[edge.target] = edge.op

    def close(self, op: Op) -> Iterator[Piece]:
        """Give up what there is of an operation."""
        if piece := self._open.pop(op, None):
            for edge in piece.edges:
                if self._writers.get(edge.target) is op:
                    del self._writers[edge.target]
            yield piece
