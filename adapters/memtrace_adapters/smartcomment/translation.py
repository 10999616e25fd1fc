"""Turn smartcomment's operations into ours, one at a time and without looking ahead.

MemBase's three stages each save a longer copy of one graph. Since nothing here depends on what comes later, all
three give the same records for what they share, and a running app can be translated as it goes.
"""

from collections import Counter, deque
from collections.abc import Iterator

from memtrace_adapters.smartcomment.changes import write_change
from memtrace_adapters.smartcomment.lineage import Lineage, Record
from memtrace_adapters.smartcomment.pieces import Piece, Pieces
from memtrace_adapters.smartcomment.questions import write_answer, write_retrieval, write_verdict
from memtrace_adapters.smartcomment.source import NO_OPERATION, OURS, Graph, Op
from memtrace_adapters.smartcomment.step import Step


def original_operation(operation_id: str) -> str:
    """The smartcomment operation that one of ours was made from."""
    return operation_id.partition("/")[0]


class Translation:
    """The translation of one graph, which may still be growing."""

    def __init__(self, graph: Graph, experiment: str | None) -> None:
        header = graph.header
        layer = (header.get("metadata") or {}).get("layer_type") or header.get("project_id")
        scope = header.get("user_id")
        self.graph = graph
        self.pieces = Pieces()
        self.lineage = Lineage(header["graph_id"], str(scope) if scope else None, experiment or (layer and str(layer)))
        self._parts: Counter[Op] = Counter()

    def so_far(self) -> Iterator[tuple[Op, Record]]:
        """Translate all that the graph holds, giving each record with the operation that led to it."""
        for piece in self._pieces():
            for record in self.translate(piece):
                yield piece.op, record

    def translate(self, piece: Piece) -> list[Record]:
        """The variables and operations for a piece, after those of the messages that came before it."""
        op = piece.op
        if OURS in op.metadata:
            return []
        self.lineage.place_waiting(edge.target for edge in piece.edges)
        self._parts[op] += 1
        # Every graph gives the same id to the links that belong to no operation.
        identity = f"{op.id}{self.lineage.graph_id}" if op.id == NO_OPERATION else op.id
        if self._parts[op] > 1:
            identity += f"/{self._parts[op]}"
        step = Step(self.lineage, piece, identity, self.graph.sessions.get(op.session or "", {}))
        if score := step.wrote("judge_score"):
            write_verdict(step, score)
        elif answer := step.wrote("answer"):
            write_answer(step, answer)
        elif step.kind != "retrieve" or not write_retrieval(step):
            write_change(step)
        for node in step.written:
            if not self.lineage.known(node):
                self.lineage.bind(node, ())
        return self.lineage.take()

    def leftovers(self) -> Iterator[Record]:
        """The variables that no operation has touched."""
        for node in self.graph.nodes.values():
            self.lineage.read(node)
            yield from self.lineage.take()

    def _pieces(self) -> Iterator[Piece]:
        last_edge = {edge.op: edge for edge in self.graph.edges}
        unseen = deque(self.graph.nodes.values())
        bare = deque(op for op in self.graph.ops.values() if op not in last_edge)

        def bare_until(created: str | None) -> Iterator[Piece]:
            while bare and (created is None or bare[0].created < created):
                op = bare.popleft()
                while unseen and unseen[0].created <= op.created:
                    self.lineage.see(unseen.popleft())
                yield Piece(op, asked=self.lineage.last_query)

        for edge in self.graph.edges:
            yield from bare_until(edge.created)
            while unseen and unseen[0].index <= max(edge.source.index, edge.target.index):
                self.lineage.see(unseen.popleft())
            yield from self.pieces.add(edge)
            if last_edge[edge.op] is edge:
                yield from self.pieces.close(edge.op)
        yield from bare_until(None)
        for node in unseen:
            self.lineage.see(node)
