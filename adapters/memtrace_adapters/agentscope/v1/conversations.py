"""A working memory as the versions of one window. Nothing is ever read from SQL or Redis for the trace's sake."""

from __future__ import annotations

from collections.abc import Collection, Sequence
from typing import TYPE_CHECKING, Any
from weakref import WeakKeyDictionary

import memtrace_plugin as memtrace
from memtrace_adapters import chat
from memtrace_adapters.agentscope.v1 import state
from memtrace_adapters.window import Entry, Window, window_for

if TYPE_CHECKING:
    from memtrace_plugin.graph.kinds import OperationKind
    from memtrace_plugin.recording.handles import Operation, Variable

# Messages with these marks are in the memory, and not in the history that the agent reads.
HINT, COMPRESSED = "hint", "compressed"
_UNNAMED = ("", None, "default_user", "default_session")


def named(identifier: Any) -> str | None:
    return None if identifier in _UNNAMED else str(identifier)


class Conversation:
    """What is known of one working memory."""

    def __init__(self, memory: Any) -> None:
        self.user = named(getattr(memory, "user_id", None))
        self.session = named(getattr(memory, "session_id", None))
        self.agent: str | None = None
        # A memory that has no ids of its own is named by its saved session, else by its agent and first message.
        self.key = f"history/{memory.session_id}" if hasattr(memory, "session_id") else None
        self.hints: set[str] = set()
        self.compressing = False
        # None until the agent has read the memory, since another process may have written to it.
        self.entries: list[Entry] | None = None
        self._added: dict[str, Variable | None] = {}
        self._window: Window | None = None

    @property
    def scope(self) -> str | None:
        if self._window:
            return self._window.scope
        return self.user or chat.surroundings()[1] or self.session

    @property
    def version(self) -> Variable | None:
        return self._window.version if self._window else None

    def ids(self) -> dict[str, str]:
        return {name: value for name, value in (("user", self.user), ("session", self.session)) if value}

    def operation(self, kind: OperationKind, name: str) -> Operation:
        return memtrace.operation(kind, name=name, scope=self.scope, attributes=self.ids())

    def read_summary(self, operation: Operation, memory: Any) -> None:
        if text := getattr(memory, "_compressed_summary", ""):
            operation.read(f"{self.key}/summary", text, scope=self.scope)

    def write_summary(self, operation: Operation, text: str) -> None:
        """A memory of its own, since SQL and Redis keep the messages over a restart and lose the summary."""
        operation.output("memory", text, key=f"{self.key}/summary", attributes={"role": "summary"})

    def look_inside(self, memory: Any) -> None:
        """Catch up with an `InMemoryMemory`, which costs nothing to read."""
        if type(content := getattr(memory, "content", None)) is list and all(type(row) is tuple for row in content):
            self.key = self.key or (f"history/{content[0][0].id}/{self.agent}" if content else None)
            self.observe([message for message, marks in content if HINT not in marks and COMPRESSED not in marks])

    def observe(self, messages: Sequence[Any]) -> None:
        """Take these as the whole history. What this process did not add is another's work, and joins its write."""
        if self.compressing:
            return
        if self.key:
            self._added |= _unplaced.pop(self._open(), {})
        self.entries = [self._entry(message) for message in messages if message.id not in self.hints]
        if self.entries or self.key:
            window = self._open()
            window.resume([entry for entry in self.entries if entry.id not in self._added])
            window.advance(self.entries, name="agentscope.history", attributes=self.ids())
        self._added.clear()

    def add(self, added: Sequence[tuple[Any, Variable | None]]) -> None:
        held = {entry.id for entry in self.entries or ()}
        fresh = [message for message, _ in added if message.id not in held]
        self._added.update((message.id, handle) for message, handle in added if message.id not in held)
        if self.entries is None and self.key:
            _unplaced.setdefault(self._open(), {}).update(self._added)
        elif fresh and self.entries is not None:
            self.entries = [*self.entries, *map(self._entry, fresh)]
            self._open().advance(self.entries, name="agentscope.history", attributes=self.ids())
            self._added.clear()

    def remove(self, operation: Operation, ids: Collection[str] | None) -> None:
        """Make `operation` write the version that lacks these messages; None is all of them."""
        self.entries = [] if ids is None else [entry for entry in self.entries or () if entry.id not in ids]
        if self.key:
            self._open().write(operation, self.entries)

    def attach(self, session: str, user: str | None, module: str) -> None:
        """Continue under the name of a saved session, which is how the next process will know this memory."""
        before, self._window = self._window, None
        self.user, self.session, self.key = user or self.user, session, f"history/{session}/{module}"
        if before and before.version and self._open() is not before and self.entries:
            with self.operation("update", "agentscope.save_session") as operation:
                operation.use(before.version)
                self._open().write(operation, self.entries)

    def _open(self) -> Window:
        if self._window is None:
            self.key = self.key or f"history/{self.entries[0].id if self.entries else ''}/{self.agent}"
            self._window = window_for(self.key, self.scope)
        return self._window

    def _entry(self, message: Any) -> Entry:
        return Entry(message.id, chat.line(message.name, state.words(message)), self._added.get(message.id))


_conversations: WeakKeyDictionary[Any, Conversation] = WeakKeyDictionary()
# Messages added to a stored history before anybody read it. Its next reader may be another memory object.
_unplaced: WeakKeyDictionary[Window, dict[str, Variable | None]] = WeakKeyDictionary()


def conversation_of(memory: Any) -> Conversation:
    if memory not in _conversations:
        _conversations[memory] = Conversation(memory)
    return _conversations[memory]


def adopt(agent: Any) -> Conversation | None:
    """An agent's conversation. Its long-term memory may know the person, where its working memory does not."""
    memory = getattr(agent, "memory", None)
    if not hasattr(memory, "update_compressed_summary"):
        return None
    conversation = conversation_of(memory)
    conversation.agent = conversation.agent or getattr(agent, "name", None)
    conversation.user = conversation.user or named(getattr(getattr(agent, "long_term_memory", None), "user_id", None))
    return conversation
