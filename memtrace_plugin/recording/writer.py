"""The bounded queue between an app and its store, and the thread that empties it."""

import sys
import threading
import time
from collections import deque
from contextlib import suppress
from hashlib import sha256
from queue import Empty, SimpleQueue
from typing import Any, Protocol

from memtrace_plugin import plugins, settings
from memtrace_plugin.recording.delivery import Delivery
from memtrace_plugin.recording.faults import guard, warn_once
from memtrace_plugin.recording.handles import Ambient, Operation, Variable, ambient, as_name
from memtrace_plugin.recording.process import Run
from memtrace_plugin.store.location import Location

MAX_RECORDS = 8000
MAX_CHARACTERS = 32_000_000
# How long a caller waits for room in a full queue, once, before records are dropped.
PATIENCE = 5.0
_BATCH = 2000
_LINGER = 0.5
_EXIT_PATIENCE = 15.0


class Listener(Protocol):
    """Hears finished operations on the writer's thread, and must not block it."""

    def hear(self, operations: list[Operation]) -> None: ...
    def close(self) -> None: ...


class Writer:
    def __init__(self, location: Location, sample: float = 1.0) -> None:
        self.run = Run()
        self.location, self.sample = location, sample
        self.experiment = as_name(settings.experiment())
        self._delivery = Delivery(location, self.run)
        # Callers only append to a deque and put on a SimpleQueue, which a signal handler may safely interrupt.
        self._queue: deque[Variable | Operation] = deque()
        self._wakes: SimpleQueue[SimpleQueue[bool] | None] = SimpleQueue()
        self._characters = 0
        self._stalled = False
        self._in_hand: list[Variable | Operation] = []
        self._thread: threading.Thread | None = None
        self._stopping = False
        self._starting = threading.RLock()
        self._draining = threading.RLock()
        self._listeners: list[Listener] | None = None
        self._losses_reported = 0
        self._answers: deque[Variable] = deque(maxlen=1000)

    def recent_answer(self, name: str | None, scope: str | None) -> Variable | None:
        """The latest of this process's answers that has this id or key, and this scope; None for either is any."""
        fitting = (each for each in reversed(self._answers.copy()) if name in (None, each.id, each.key))
        return next((each for each in fitting if scope in (None, each.scope)), None)

    def _sampled(self, scope: str | None) -> bool:
        return scope is None or int.from_bytes(sha256(str(scope).encode()).digest()[:4]) < self.sample * 2**32

    def put_variable(self, variable: Variable) -> None:
        self._put(variable, len(variable.text))

    def put_operation(self, operation: Operation) -> None:
        # A request is about as long as the texts that the operation reads.
        characters = 0
        for each in operation.inputs:
            characters += len(each.text)
        for output in operation.outputs:
            characters += len(output.text)
            if output.kind == "answer":
                self._answers.append(output)
        self._put(operation, characters)

    def put_gap(self, scope: str | None, experiment: str | None, reason: str) -> None:
        if self.sample >= 1 or self._sampled(scope):
            self._delivery.losses.note(scope, experiment, reason)
            self._start()

    def _put(self, item: Variable | Operation, characters: int) -> None:
        if (self.sample < 1 and not self._sampled(item.scope)) or (self._full() and not self._wait_for_room(item)):
            return
        self._queue.append(item)
        self._characters += characters
        if self._thread is None:
            self._start()
        elif len(self._queue) == _BATCH:
            self._wakes.put(None)

    def _full(self) -> bool:
        return len(self._queue) >= MAX_RECORDS or self._characters >= MAX_CHARACTERS

    def _wait_for_room(self, item: Variable | Operation) -> bool:
        if not self._stalled:
            self._wakes.put(None)
            deadline = time.monotonic() + PATIENCE
            while self._full() and time.monotonic() < deadline:
                time.sleep(0.01)
            if not self._full():
                return True
            self._stalled = True
            warn_once("full", "the store is not keeping up, so records are being dropped; the trace notes the gap.")
        self._delivery.losses.count(item.scope, item.experiment, "the recorder's queue was full")
        return False

    def _start(self) -> None:
        # Not blocking: the lock is held over a fork, and whoever holds it starts the thread afterwards.
        if not self._starting.acquire(blocking=False):
            return
        try:
            if self._thread is None:
                self._stopping = False
                thread = threading.Thread(target=self._work, name="memtrace-writer", daemon=True)
                # At interpreter exit no thread can start; `close` then empties the queue itself.
                with suppress(RuntimeError):
                    thread.start()
                    self._thread = thread
                # A multiprocessing child leaves through os._exit, and runs only these finalizers.
                if util := sys.modules.get("multiprocessing.util"):
                    util.Finalize(None, self.close, exitpriority=-100)
        finally:
            self._starting.release()

    def _work(self) -> None:
        ambient.set(Ambient(suppressed=True))
        while not self._stopping:
            try:
                waiter = self._wakes.get(timeout=_LINGER)
            except Empty:
                waiter = None
            whole = False
            try:
                whole = self._drain()
            except Exception as error:
                warn_once("writer", f"writing the trace failed, and the app goes on without it ({error!r}).")
            if waiter is not None:
                waiter.put(whole)

    def _drain(self, *, last: bool = False) -> bool:
        with self._draining:
            self._characters, self._stalled = 0, False
            items = self._in_hand = [self._queue.popleft() for _ in range(len(self._queue))]
            self._delivery.deliver(_records(items), last=last)
            self._in_hand = []
            if operations := [item for item in items if isinstance(item, Operation)]:
                self._tell_listeners(operations)
            return True

    def _tell_listeners(self, operations: list[Operation]) -> None:
        if self._listeners is None:
            self._listeners = []
            for entry in plugins.switched_on("listeners"):
                with guard(f"starting {entry.name}"):
                    self._listeners.append(entry.load()())
        for listener in self._listeners:
            with guard("telling a listener"):
                listener.hear(operations)

    def flush(self, timeout: float) -> bool:
        if self._thread is None and self._queue:
            self._start()
        if self._thread is None:
            written = not self._queue or self._drain()
        else:
            waiter: SimpleQueue[bool] = SimpleQueue()
            self._wakes.put(waiter)
            try:
                written = waiter.get(timeout=timeout)
            except Empty:
                return False
        before, self._losses_reported = self._losses_reported, self._delivery.losses.total
        return written and before == self._losses_reported

    def _stop(self, timeout: float) -> bool:
        if thread := self._thread:
            self._stopping = True
            self._wakes.put(None)
            thread.join(timeout)
            if thread.is_alive():
                self._stopping = False
                return False
            self._thread = None
        return True

    def pause(self) -> None:
        """Before a fork. A SQLite connection that a child inherits loses the child's rows when the parent closes it."""
        self._starting.acquire()
        if self._stop(PATIENCE):
            self._delivery.disconnect()

    def resume(self) -> None:
        self._starting.release()
        if self._queue or not self._wakes.empty():
            self._start()

    def close(self) -> None:
        """At exit. What a stuck store has not taken goes to the spool."""
        if self._stop(_EXIT_PATIENCE):
            self._drain(last=True)
            self._delivery.disconnect()
        else:
            self._delivery.spool(_records([*self._in_hand, *self._queue], again=True))
        listeners, self._listeners = self._listeners, None
        for listener in listeners or ():
            with guard("closing a listener"):
                listener.close()


def _records(items: list[Variable | Operation], *, again: bool = False) -> list[dict[str, Any]]:
    """Each operation comes with whichever of its variables are not stored yet, so that none is half stored."""
    records = []
    for item in items:
        for each in (*item.inputs, *item.outputs, *item.retires) if isinstance(item, Operation) else (item,):
            if again or not each.queued:
                each.queued = True
                records.append(each.fields())
        if isinstance(item, Operation):
            records.append(item.fields())
    return records
