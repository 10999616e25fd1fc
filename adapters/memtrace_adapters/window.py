"""A conversation's history as versions of one memory, each of which reads only what is new."""

from __future__ import annotations

import threading
from collections import OrderedDict
from collections.abc import Iterable, Mapping, Sequence, Set
from typing import TYPE_CHECKING, Any, NamedTuple

import memtrace_plugin as memtrace
from memtrace_adapters import chat

if TYPE_CHECKING:
    from memtrace_plugin.graph.kinds import OperationKind
    from memtrace_plugin.recording.handles import Operation, Variable

# A conversation that falls out is picked up again by `resume`, as after a restart.
_KEPT = 512


class Entry(NamedTuple):
    """One message or block of the history; `handle` is the variable that its words came from, if any."""

    id: str
    line: str
    handle: Variable | None = None


class Window:
    """The latest recorded version of one conversation."""

    def __init__(self, key: str, scope: str | None) -> None:
        self.key = key
        self.scope = scope
        self.version: Variable | None = None
        self._lines: dict[str, str] = {}
        self._text = ""

    def holds(self, entry_id: str) -> bool:
        """Whether the latest version has this entry, so that the caller need not make a variable for it."""
        return entry_id in self._lines

    def is_within(self, entry_ids: Set[str]) -> bool:
        """Whether all of the latest version's entries are among these."""
        return self._lines.keys() <= entry_ids

    def removed(self, entries: Sequence[Entry]) -> list[str]:
        """Ids of the entries that the latest version has and `entries` lacks."""
        kept = {entry.id for entry in entries}
        return [entry_id for entry_id in self._lines if entry_id not in kept]

    def resume(self, entries: Sequence[Entry]) -> None:
        """Take the history found at the start of a turn as another process's work, if any of it is new here.

        It is read by key and text, so it joins the version that was written there and no message is listed again.
        """
        if any(not self.holds(entry.id) for entry in entries):
            self._keep(entries)
            self.version = memtrace.variable(
                "memory", self._text, key=self.key, scope=self.scope, attributes={"role": "window"}
            )

    def advance(
        self,
        entries: Sequence[Entry],
        *,
        name: str,
        kind: OperationKind = "update",
        inputs: Iterable[Variable] = (),
        attributes: Mapping[str, Any] | None = None,
    ) -> Variable | None:
        """Record the whole current history as the next version, unless nothing changed."""
        if _text(entries) == self._text:
            self._keep(entries)
            return self.version
        with memtrace.operation(
            kind, name=name, inputs=list(inputs), scope=self.scope, attributes=dict(attributes or {})
        ) as operation:
            return self.write(operation, entries)

    def write(self, operation: Operation, entries: Sequence[Entry]) -> Variable:
        """Make an open operation read the version before and the new entries, and write the next version."""
        changed = (entry.handle for entry in entries if self._lines.get(entry.id) != entry.line)
        operation.use(*dict.fromkeys((self.version, *changed)))
        if removed := self.removed(entries):
            operation.attributes.setdefault("removed", removed)
        self._keep(entries)
        self.version = operation.output(
            "memory", self._text, key=self.key, scope=self.scope, attributes={"role": "window"}
        )
        return self.version

    def _keep(self, entries: Sequence[Entry]) -> None:
        self._lines = {entry.id: entry.line for entry in entries}
        self._text = _text(entries)


def _text(entries: Sequence[Entry]) -> str:
    return "\n".join(entry.line for entry in entries)


_windows: OrderedDict[tuple[str | None, ...], Window] = OrderedDict()
_lock = threading.Lock()


def window_for(key: str, scope: str | None) -> Window:
    """This process's window of a conversation."""
    place = (chat.store(), chat.surroundings()[0], scope, key)
    with _lock:
        window = _windows.setdefault(place, Window(key, scope))
        _windows.move_to_end(place)
        if len(_windows) > _KEPT:
            _windows.popitem(last=False)
        return window
