"""smartcomment's records, cut down to what the translation reads, whether they come from a file or a running app."""

import re
import sys
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, Protocol

NO_NODE = "COMMENT:NONE@1"
NO_OPERATION = "__none_op__"
# The metadata key under which an exported graph holds our own record.
OURS = "memtrace"

_CONTENT_NAME = re.compile(r"[\w.]+:[0-9a-f]{40}")
_SCORE = re.compile(r"score is (-?\d+(?:\.\d+)?(?:e[-+]?\d+)?)")


Content = tuple[str, Mapping[str, Any]]


class Contents(Protocol):
    """Each node's value and metadata, by its index."""

    def __getitem__(self, index: int, /) -> Content: ...


@dataclass(slots=True, eq=False)
class Node:
    """A variable. Its value and metadata stay out of memory until `load` is called."""

    id: str
    name: str
    class_name: str | None
    category: str
    created: str
    index: int
    contents: Contents
    exported: bool = False
    time: str | None = None
    copies: int = 0
    """How many of our variables have been made of it."""

    def load(self) -> Content:
        return self.contents[self.index]

    @property
    def named_by_content(self) -> bool:
        """Whether every equal value in the graph was merged into this node."""
        return _CONTENT_NAME.fullmatch(self.name) is not None


@dataclass(slots=True, eq=False)
class Op:
    """An operation, which in smartcomment is only a label on some edges."""

    id: str
    name: str | None
    category: str
    created: str
    session: str | None = None
    comment: str | None = None
    metadata: Mapping[str, Any] = field(default_factory=dict)


@dataclass(slots=True, eq=False)
class Edge:
    """One variable's part in making another."""

    op: Op
    source: Node
    target: Node
    created: str
    score: float | None = None
    index: int = 0


@dataclass(slots=True)
class Graph:
    """A graph's structure, with each list in the order of creation."""

    header: dict[str, Any] = field(default_factory=dict)
    nodes: dict[str, Node] = field(default_factory=dict)
    ops: dict[str, Op] = field(default_factory=dict)
    edges: list[Edge] = field(default_factory=list)
    sessions: dict[str, Mapping[str, Any]] = field(default_factory=dict)
    annotations: list[Mapping[str, Any]] = field(default_factory=list)


def text_field(record: Mapping[str, Any], name: str, default: str | None = None) -> str:
    """A field that must be text. Raises ValueError with words for the user."""
    value = record.get(name)
    if value is None:
        value = default
    if not isinstance(value, str):
        raise ValueError(f"has no `{name}`" if value is None else f"has a `{name}` that is not text")
    return value


def metadata_of(record: Mapping[str, Any]) -> dict[str, Any]:
    """A record's metadata, less the copies of source code that MemBase puts there."""
    metadata = record.get("metadata") or {}
    if not isinstance(metadata, dict):
        raise ValueError("has a `metadata` that is not an object")
    return {name: value for name, value in metadata.items() if name != "source_code"}


def make_node(record: Mapping[str, Any], index: int, contents: Contents) -> Node:
    """The node that a record of `data.nodes` describes."""
    name = text_field(record, "name", record.get("full_node_id"))
    class_name = sys.intern(text_field(record, "class_name", "")) or None
    full_name = f"{class_name}:{name}" if class_name else name
    return Node(
        id=sys.intern(text_field(record, "full_node_id", f"{full_name}@{record.get('version', 1)}")),
        name=name,
        class_name=class_name,
        category=sys.intern(text_field(record, "category", "variable")),
        created=text_field(record, "created_at", ""),
        index=index,
        contents=contents,
        exported=OURS in metadata_of(record),
    )


def make_op(record: Mapping[str, Any]) -> Op:
    """The operation that a record of `data.operations` describes."""
    return Op(
        id=sys.intern(text_field(record, "op_id")),
        name=sys.intern(text_field(record, "op_name", "")) or None,
        category=sys.intern(text_field(record, "category", "operation")),
        created=text_field(record, "created_at", ""),
        session=sys.intern(text_field(record, "session_id", "")),
        comment=sys.intern(text_field(record, "comment", "")) or None,
        metadata=metadata_of(record),
    )


def score_in(comment: object) -> float | None:
    """A hit's score, which MemBase gives only in the prose of an edge's comment."""
    found = _SCORE.search(comment) if isinstance(comment, str) else None
    return float(found[1]) if found else None
