"""Carries finished operations from the recorder to a server, on a thread of its own, so that the app never waits."""

from __future__ import annotations

import threading
import time
from collections import OrderedDict, deque
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import TYPE_CHECKING, Protocol

from memtrace_plugin.recording.faults import warn_once
from memtrace_plugin.recording.recorder import suppressed
from memtrace_studio.activity import Activity, Address, live

if TYPE_CHECKING:
    from memtrace_plugin.recording.handles import Operation, Variable

MAX_OPERATIONS = 10_000
MAX_CHARACTERS = 32_000_000
EXIT_PATIENCE = 3.0
_IMPORT_PATIENCE = 20.0
RETRY_AFTER = 30.0
_BATCH = 100
_REMEMBERED_WRITES = 50_000


class Destination(Protocol):
    def send(self, activities: Sequence[Activity]) -> None: ...
    def close(self) -> None: ...


class Relay:
    """A recorder's listener. What a slow or absent server cannot take is dropped, with one warning in all."""

    def __init__(self, name: str, load: Callable[[], Callable[[], Destination]]) -> None:
        """`load` imports what is needed, and gives the function that connects."""
        self._name, self._load = name, load
        self._loaded = threading.Event()
        self._destination: Destination | None = None
        self._queue: deque[tuple[Operation, int]] = deque()
        self._characters = 0
        self._changed = threading.Condition()
        self._deadline: float | None = None
        self._retry_at = 0.0
        self._writes: OrderedDict[int, Address] = OrderedDict()
        self._thread = threading.Thread(target=self._work, name="memtrace-relay", daemon=True)
        # At interpreter exit no thread can start; `close` then does the work itself.
        with suppress(RuntimeError):
            self._thread.start()

    def hear(self, operations: list[Operation]) -> None:
        with self._changed:
            for operation in operations:
                if len(self._queue) >= MAX_OPERATIONS or self._characters >= MAX_CHARACTERS:
                    self._warn("it is not keeping up")
                    break
                size = sum(len(each.text) for each in (*operation.inputs, *operation.outputs))
                self._queue.append((operation, size))
                self._characters += size
            self._changed.notify()

    def close(self) -> None:
        # A short app may end while the SDK is still being imported, which is no fault of the server's.
        if self._thread.ident is None:
            self._attempt(self._load)
        else:
            self._loaded.wait(_IMPORT_PATIENCE)
        with self._changed:
            self._deadline = time.monotonic() + EXIT_PATIENCE
            self._changed.notify()
        if self._thread.ident is None:
            self._work()
        else:
            self._thread.join(EXIT_PATIENCE)
        if self._queue or self._thread.is_alive():
            self._warn("it had not taken everything when the app ended")

    def _work(self) -> None:
        with suppressed():
            self._attempt(self._load)
            self._loaded.set()
            while batch := self._take():
                self._send([self._linked(operation) for operation in batch])
            if self._destination:
                self._attempt(self._destination.close)

    def _take(self) -> list[Operation]:
        with self._changed:
            self._changed.wait_for(lambda: self._queue or self._deadline)
            if self._deadline and time.monotonic() > self._deadline:
                return []
            batch = [self._queue.popleft() for _ in range(min(_BATCH, len(self._queue)))]
            self._characters -= sum(size for _, size in batch)
        return [operation for operation, _ in batch]

    def _send(self, activities: list[Activity]) -> None:
        def send() -> None:
            self._destination = self._destination or self._load()()
            self._destination.send(activities)

        if time.monotonic() >= self._retry_at:
            self._attempt(send)

    def _attempt(self, action: Callable[[], object]) -> None:
        try:
            action()
        except Exception as error:
            self._destination, self._retry_at = None, time.monotonic() + RETRY_AFTER
            self._warn(str(error).rstrip("."))

    def _linked(self, operation: Operation) -> Activity:
        """Lineage within this process. A write by another one is known only to the store."""
        activity = live(operation)
        sources = dict.fromkeys(self._writes.get(_identity(each)) for each in operation.inputs)
        for output in operation.outputs:
            self._writes[_identity(output)] = activity.address
            if len(self._writes) > _REMEMBERED_WRITES:
                self._writes.popitem(last=False)
        return replace(activity, sources=[source for source in sources if source])

    def _warn(self, reason: str) -> None:
        warn_once(self._name, f"{self._name} will miss some of this run: {reason}. The trace is still recorded.")


def _identity(variable: Variable) -> int:
    """The same for a hit as for its write."""
    return hash(
        variable.id if variable.key is None else (variable.experiment, variable.scope, variable.key, variable.text)
    )
