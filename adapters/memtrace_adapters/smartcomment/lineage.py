"""Which of our variables each smartcomment node stands for, at the present point of a graph."""

import hashlib
from collections import defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any

from memtrace_adapters.smartcomment import values
from memtrace_adapters.smartcomment.kinds import STAGING, variable_kind
from memtrace_adapters.smartcomment.source import NO_NODE, OURS, Node

Record = dict[str, Any]

_LONGEST_ID = 120


@dataclass(frozen=True, slots=True)
class Var:
    """A variable that has been written out."""

    id: str
    kind: str
    node: Node | None = None
    key: str | None = None


@dataclass(frozen=True, slots=True)
class Binding:
    """What reading a node amounts to, and the question whose work made it."""

    variables: tuple[Var, ...]
    query: Var | None = None


@dataclass(slots=True)
class Trail:
    """What has been done for one question. `operations` gives the ids by name."""

    context: Var | None = None
    answer: Var | None = None
    operations: dict[str, str] = field(default_factory=dict)


def variable_id(graph_id: str, node_id: str) -> str:
    """The id of the first variable that a node stands for."""
    if len(node_id) > _LONGEST_ID:
        node_id = f"{node_id[:64]}~{hashlib.sha256(node_id.encode(errors='replace')).hexdigest()[:32]}"
    return f"{graph_id}/{node_id}"


def _without_none(fields: Record) -> Record:
    return {name: value for name, value in fields.items() if value is not None}


class Lineage:
    """Writes out records, and remembers what later operations need to name them."""

    def __init__(self, graph_id: str, scope: str | None, experiment: str | None) -> None:
        self.graph_id = graph_id
        self.scope = scope
        self.experiment = experiment
        self._records: list[Record] = []
        self.now: str | None = None
        self.last_query: Node | None = None
        self.memories: dict[str, Var] = {}
        self.trails: defaultdict[Var, Trail] = defaultdict(Trail)
        self._bound: dict[Node, Binding] = {}
        self._for_query: dict[tuple[Node, Var], Binding] = {}
        self._messages: dict[str, Var] = {}
        self._waiting: dict[Node, None] = {}
        self._conversation: str | None = None

    def see(self, node: Node) -> None:
        """Note a node in the order of creation. A message moves the conversation's clock."""
        kind = variable_kind(node)
        if kind == "message" and not node.exported:
            value, metadata = node.load()
            said = values.message(value).time or values.timestamp(metadata.get("timestamp"))
            self._conversation = said or self._conversation
        node.time = self.now = self._conversation or values.timestamp(node.created) or self.now
        if kind == "query":
            self.last_query = node
        if kind in ("message", "query"):
            self._waiting[node] = None

    def place_waiting(self, written: Iterable[Node] = ()) -> None:
        """Write out the messages seen so far, so that one that nothing read still stands in its place."""
        for node in written:
            self._waiting.pop(node, None)
        waiting, self._waiting = self._waiting, {}
        for node in waiting:
            self.read(node)

    def take(self) -> list[Record]:
        """The records written since the last call."""
        records, self._records = self._records, []
        return records

    def known(self, node: Node) -> bool:
        """Whether an operation has read or written the node."""
        return node in self._bound

    def read(self, node: Node, query: Var | None = None) -> Binding:
        """What a node stands for. Of several merged values, it is the one made for `query`, else the latest."""
        if query is not None and (own := self._for_query.get((node, query))):
            return own
        if node not in self._bound:
            self._bound[node] = self._root(node)
        return self._bound[node]

    def bind(self, node: Node, variables: Iterable[Var], query: Var | None = None) -> None:
        """Make a node stand for these variables from now on."""
        self._bound[node] = binding = Binding(tuple(variables), query)
        if query is not None:
            self._for_query[node, query] = binding

    def message(self, name: object) -> Var | None:
        """The message with the host's id `name`."""
        return self._messages.get(str(name))

    def write(self, node: Node, kind: str, *, attributes: Mapping[str, Any] | None = None) -> Var:
        """Write out a node's value as a new variable."""
        value, metadata = node.load()
        fields: Record = {}
        attributes = dict(attributes or {})
        if kind == "message":
            said = values.message(value)
            text, fields = said.text, {"key": node.name, "speaker": said.speaker}
            attributes["role"] = said.role
        elif kind == "memory":
            text = values.memory_text(value) or ""
            fields["key"] = values.memory_id(values.decode(value) if value.startswith("{") else None) or node.name
        else:
            text = values.text_of(value)
            fields["key"] = node.name if kind in ("query", "template") and not node.named_by_content else None
            if kind == "query":
                attributes["category"] = metadata.get("question_type")
        return self.derive(node, kind, text, attributes=attributes, **fields)

    def derive(self, node: Node, kind: str, text: str, **fields: Any) -> Var:
        """Write out one more variable that comes from a node."""
        copy = node.copies = node.copies + 1
        identity = variable_id(self.graph_id, node.id) + (f"#{copy}" if copy > 1 else "")
        # A merged node is as old as the first of its values.
        variable = self.invent(identity, kind, text, node=node, time=node.time if copy == 1 else None, **fields)
        if kind == "message":
            self._messages[node.name] = variable
        elif kind == "memory" and variable.key is not None:
            self.memories[variable.key] = variable
        return variable

    def invent(self, identity: str, kind: str, text: str, *, node: Node | None = None, **fields: Any) -> Var:
        """Write out a variable, which may have no node of its own."""
        self.emit({"type": "variable", "id": identity, "kind": kind, "text": text, **fields})
        return Var(identity, kind, node, fields.get("key"))

    def emit(self, record: Record) -> None:
        """Write out a record, as this graph's and at the conversation's present time."""
        record["attributes"] = _without_none(record.get("attributes", {})) or None
        defaults = {"scope": self.scope, "experiment": self.experiment, "time": self.now}
        self._records.append(defaults | _without_none(record))

    def _root(self, node: Node) -> Binding:
        if node.id == NO_NODE:
            return Binding(())
        if node.exported:
            if not isinstance(record := node.load()[1][OURS], dict):
                return Binding(())
            return Binding((Var(str(record.get("id")), str(record.get("kind")), node, record.get("key")),))
        kind = variable_kind(node)
        empty = kind == "memory" and not values.memory_text(node.load()[0])
        if empty or (node.category in STAGING and not any(values.strings_in(values.decode(node.load()[0])))):
            return Binding(())
        variable = self.write(node, "template" if kind == "prompt" else kind)
        return Binding((variable,), variable if kind == "query" else None)
