"""Inserts, updates and deletes of single memories. Both versions of Mem0 make them through the same methods."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from contextvars import ContextVar
from typing import TYPE_CHECKING, Any, Protocol

from memtrace_adapters import turns
from memtrace_adapters.calls import Hook
from memtrace_adapters.mem0 import records
from memtrace_adapters.mem0.providers import watching

if TYPE_CHECKING:
    from memtrace_plugin.graph.kinds import OperationKind
    from memtrace_plugin.recording.handles import Variable

_MOST_ROWS_LISTED = 10_000


class Write(Protocol):
    """The `add` on whose behalf Mem0 makes an edit."""

    def sources(self, event: str, key: str | None, text: str) -> list[Variable]:
        """What led to this action."""

    def report(self, error: BaseException) -> None:
        """An operation now holds this error."""


current_write: ContextVar[Write | None] = ContextVar("memtrace_mem0_write", default=None)


def create(memory: Any, data: str, existing_embeddings: Any = None, metadata: Any = None) -> Hook:
    """Record a new memory."""
    with action("add", None, data, metadata or {}) as edit:
        edit.key = yield


def update(
    memory: Any, memory_id: str, data: str | None, existing_embeddings: Any = None, metadata: Any = None
) -> Hook:
    """Record a new version of a memory. With no `data`, only its metadata changes."""
    with action("update", memory_id, data, metadata or {}) as edit, watching(memory, get=edit.fetched):
        yield


def delete(memory: Any, memory_id: str, existing_memory: Any = None, **_: Any) -> Hook:
    """Record the removal of a memory."""
    with action("delete", memory_id, "", {}) as edit, watching(memory, get=edit.fetched):
        edit.before = existing_memory
        yield


def reset(memory: Any) -> Hook:
    """Record that the whole store was emptied, as one `delete` for each owner."""
    try:
        listed = memory.vector_store.list(None, _MOST_ROWS_LISTED)
    except Exception:
        return  # A store that cannot be listed may be the very reason for the reset.
    yield
    owned: dict[tuple[tuple[str, Any], ...], list[Any]] = {}
    for row in listed[0] if listed and isinstance(listed[0], list) else listed:
        owned.setdefault(tuple(records.named_ids(row.payload).items()), []).append(row)
    for owner, rows in owned.items():
        with records.operation("delete", "mem0.reset", dict(owner)) as removal:
            for row in rows:
                removal.read(row.id, row.payload.get("data", ""))


class Action:
    """What is learnt about one insert, update or delete while Mem0 carries it out."""

    def __init__(self, key: str | None) -> None:
        self.key = key
        self.before: Any = None

    def fetched(self, *_: Any, **__: Any) -> Hook:
        """Keep the row that is really replaced. A result's `previous_memory` is only the model's claim."""
        self.before = yield


@contextmanager
def action(kind: OperationKind, key: str | None, text: str | None, metadata: Mapping[str, Any]) -> Iterator[Action]:
    """Record an action once it is over, since only the stored row says whose memory it was."""
    edit = Action(key)
    try:
        yield edit
    except BaseException as error:
        _record(kind, edit, text, metadata, error)
        raise
    _record(kind, edit, text, metadata, None)


def _record(
    kind: OperationKind, edit: Action, text: str | None, metadata: Mapping[str, Any], error: BaseException | None
) -> None:
    row = edit.before.payload if edit.before else {}
    text = row.get("data", "") if text is None else text
    write = current_write.get()
    ids = records.named_ids(row) or records.named_ids(metadata)
    with records.operation(kind, f"mem0.{kind}", ids) as operation:
        if row:
            operation.read(edit.key, row.get("data", ""))
        if write:
            operation.use(*write.sources(kind.upper(), edit.key and str(edit.key), text))
        elif source := _source(text, operation.scope):
            operation.use(source)
        if error is not None:
            operation.fail(error)
            if write:
                write.report(error)
        elif kind != "delete" and edit.key:
            operation.output("memory", text, key=str(edit.key), attributes={"system": records.SYSTEM})


def _source(text: str, scope: str | None) -> Variable | None:
    """The message or tool call behind an edit that the app asked for, if the trace has it."""
    turn = turns.current()
    return (turns.known(text, scope=scope, earlier=True) if text else None) or (turn.author if turn else None)
