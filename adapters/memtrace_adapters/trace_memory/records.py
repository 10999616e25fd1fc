"""How TRACE's trees, topics and messages appear in the graph."""

from __future__ import annotations

from dataclasses import dataclass, field
from hashlib import sha256
from pathlib import Path
from typing import TYPE_CHECKING, Any
from weakref import WeakKeyDictionary

import memtrace_plugin as memtrace
from memtrace_adapters import chat

if TYPE_CHECKING:
    from memtrace_plugin.graph.kinds import OperationKind
    from memtrace_plugin.recording.handles import Operation, Variable

SYSTEM = "trace-memory"
# Each has a search of its own.
TOPICS, MESSAGES = "topics", "messages"


@dataclass(slots=True)
class Known:
    """What this process has seen of one tree."""

    # The index that the app searches. `CTree.load` forgets it, and then `add` silently indexes nothing.
    database: Any = None
    # By place in the conversation: the messages that have no row in the index.
    unindexed: dict[int, Variable] = field(default_factory=dict)


_trees: WeakKeyDictionary[Any, Known] = WeakKeyDictionary()


def known(tree: Any) -> Known:
    return _trees.setdefault(tree, Known())


def database_of(tree: Any) -> Any:
    return tree.vdb or known(tree).database


def session_of(database: Any) -> str | None:
    """TRACE has no users. One index holds one conversation, so its file stands for the session."""
    if database is None:
        return None
    path, here = Path(database.db_path).absolute().with_suffix(""), Path.cwd()
    return (path.relative_to(here) if path.is_relative_to(here) else path).as_posix()


def scope_of(database: Any) -> str | None:
    return chat.surroundings()[1] or session_of(database)


def operation(kind: OperationKind, name: str, database: Any, *inputs: Variable | None) -> Operation:
    return memtrace.operation(kind, name=name, inputs=inputs, scope=scope_of(database))


def write(writer: Operation, space: str, key: str, text: str, **attributes: str) -> None:
    writer.output("memory", text, key=key, space=space, attributes={"system": SYSTEM, **attributes})


def topic_text(topic: Any) -> str:
    """What the index holds for a topic."""
    return str(topic.summary or topic.topic_name).strip()


def read_topic(reader: Operation, topic: Any) -> Variable:
    return reader.read(topic.node_id, topic_text(topic), space=TOPICS)


def message_key(index: int, text: str) -> str:
    """The tree knows a message only by its place, which a new tree on an old index uses again."""
    return f"message/{index}/{sha256(text.encode('utf-8', 'replace')).hexdigest()[:8]}"


def read_message(reader: Operation, tree: Any, index: int) -> None:
    if handle := known(tree).unindexed.get(index):
        reader.use(handle)
    elif text := chat.words(tree.conversation[index]):
        reader.read(message_key(index, text), text, space=MESSAGES)
