"""One piece of a smartcomment operation, sorted into what it read from outside, what it found and what it wrote."""

from collections.abc import Iterable, Mapping
from typing import Any

from memtrace_adapters.smartcomment import values
from memtrace_adapters.smartcomment.kinds import is_hit, operation_kind, variable_kind
from memtrace_adapters.smartcomment.lineage import Lineage, Var
from memtrace_adapters.smartcomment.pieces import Piece
from memtrace_adapters.smartcomment.source import NO_NODE, Node


class Step:
    """What is common to the translation of every kind of operation."""

    def __init__(self, lineage: Lineage, piece: Piece, identity: str, session: Mapping[str, Any]) -> None:
        self.lineage = lineage
        self.op = piece.op
        self.id = identity
        self.session = session
        self.kind = operation_kind(piece.op)
        self.hits = {edge.target: edge.score for edge in piece.edges if is_hit(edge)}
        self.deleted = [edge.source for edge in piece.edges if edge.target.class_name == "delete_marker"]
        self.written = dict.fromkeys(
            edge.target for edge in piece.edges if edge.target not in self.hits and edge.target.id != NO_NODE
        )
        used = dict.fromkeys(edge.source for edge in piece.edges)
        self.results = {node for node in self.written if node not in used}
        self.read = [node for node in used if node not in self.written and node not in self.hits]
        if self.kind == "retrieve" and not piece.edges and piece.asked:
            self.read = [piece.asked]
        self.query = self._question()
        self.inputs = [variable for node in self.read for variable in self.variables(node)]
        metadata = dict(piece.op.metadata)
        self.attributes: dict[str, Any] = {
            "model": metadata.pop("llm_model", None),
            "top_k": metadata.pop("top_k", None),
            "threshold": metadata.pop("threshold", None),
            "comment": piece.op.comment,
            "metadata": metadata or None,
        }
        self._ended = piece.edges[-1].created if piece.edges else None

    def variables(self, node: Node) -> tuple[Var, ...]:
        """What this step's reading of a node amounts to."""
        return self.lineage.read(node, self.query).variables

    def wrote(self, label: str) -> Node | None:
        """The first node that it wrote of a class, or of a kind of variable."""
        return next((node for node in self.written if label in (node.class_name, variable_kind(node))), None)

    def emit(self, kind: str, inputs: Iterable[Var | None], outputs: Iterable[Var], **fields: Any) -> None:
        """Write out the operation."""
        if self.query:
            self.lineage.trails[self.query].operations[self.op.name or kind] = self.op.id
        started = values.timestamp(self.op.created)
        record = {
            "type": "operation",
            "id": self.id,
            "kind": kind,
            "name": self.op.name,
            "inputs": list(dict.fromkeys(variable.id for variable in inputs if variable)),
            "outputs": [variable.id for variable in outputs],
            "run": self.lineage.graph_id,
            "started": started,
            "ended": values.timestamp(self._ended) or started,
            "attributes": self.attributes,
        }
        self.lineage.emit(record | fields)

    def keep_request(self, prompt: str) -> None:
        """Note the prompt of the step's first model call, so that it can be replayed."""
        model = {"model": self.attributes["model"]} if self.attributes["model"] else {}
        self.attributes.setdefault("request", model | {"messages": [{"role": "user", "content": prompt}]})

    def _question(self) -> Var | None:
        for node in self.read:
            if variable_kind(node) == "query":
                return next(iter(self.lineage.read(node).variables), None)
        if self.kind != "retrieve":
            return None
        # The later stages of a search read only the earlier stages' lists.
        return next((query for node in self.read if (query := self.lineage.read(node).query)), None)
