"""Variables and operations while they are being recorded."""

from __future__ import annotations

import time as clock
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from contextvars import ContextVar
from datetime import UTC, date, datetime, tzinfo
from functools import lru_cache
from hashlib import sha256
from types import EllipsisType, TracebackType
from typing import TYPE_CHECKING, Any, NamedTuple, Self

from memtrace_plugin.graph.kinds import VARIABLE_KINDS, OperationKind, Status, VariableKind
from memtrace_plugin.graph.times import parse_time
from memtrace_plugin.recording.faults import report
from memtrace_plugin.store.values import clean, clean_error, clean_name, clean_text

if TYPE_CHECKING:
    from memtrace_plugin.recording.writer import Writer

When = datetime | date | str | float
# Left out, a scope is inherited. None is a scope too: the shared one.
Scope = str | EllipsisType | None


class Ambient(NamedTuple):
    """What a record takes from its surroundings unless it says otherwise."""

    operation: Operation | None = None
    scope: Scope = ...
    experiment: str | None = None
    space: str | None = None
    time: datetime | None = None
    suppressed: bool = False


ambient: ContextVar[Ambient] = ContextVar("memtrace", default=Ambient())  # noqa: B039  (a tuple cannot change)


@contextmanager
def surrounded(surroundings: Ambient) -> Iterator[None]:
    # Not a token: resetting one raises when a generator is closed from another task.
    before = ambient.get()
    ambient.set(surroundings)
    try:
        yield
    finally:
        if ambient.get() is surroundings:
            ambient.set(before)


@lru_cache(maxsize=1)
def _zone(_quarter_hour: int) -> tzinfo | None:
    return datetime.now().astimezone().tzinfo


def now() -> datetime:
    """In the local zone, which is what gives "yesterday" its meaning."""
    return datetime.now(_zone(int(clock.time()) // 900))


def as_time(value: When | None) -> datetime | None:
    if value is None or isinstance(value, datetime):
        return value
    try:
        return datetime.fromtimestamp(value, UTC) if isinstance(value, int | float) else parse_time(str(value))
    except Exception as error:
        report(error, "reading a time")
        return None


def as_name(value: object) -> str | None:
    if value is None or (type(value) is str and len(value) < 200 and value.isascii() and value.isprintable()):
        return value
    return clean_name(value)


def checked(kind: Any, kinds: frozenset[str]) -> Any:
    if isinstance(kind, str) and kind in kinds:
        return kind
    report(ValueError(f"{clean_text(kind)!r} is none of {', '.join(sorted(kinds))}"), "naming a kind")
    return "other"


class Variable:
    """A recorded text. Pass it to operations as an input."""

    __slots__ = ("attributes", "experiment", "id", "key", "kind", "queued", "scope", "space", "speaker", "text", "time")

    def __init__(
        self,
        identifier: str,
        kind: VariableKind,
        text: object,
        scope: str | None = None,
        experiment: str | None = None,
        space: str | None = None,
        time: datetime | None = None,
        key: object = None,
        speaker: object = None,
        attributes: Mapping[str, Any] | None = None,
    ) -> None:
        """With no id, tracing is off: the handle is inert, and nothing is copied."""
        self.id, self.scope, self.experiment, self.space, self.time = identifier, scope, experiment, space, time
        self.kind: VariableKind = checked(kind, VARIABLE_KINDS) if identifier else kind
        self.text = clean_text(text) if identifier else text if isinstance(text, str) else ""
        self.key = None if key is None else as_name(key)
        self.speaker = None if speaker is None else as_name(speaker)
        self.attributes = as_attributes(attributes) if attributes and identifier else {}
        self.queued = not identifier

    @classmethod
    def stored(cls, identifier: str) -> Self:
        """A handle for a variable that is already recorded under this id."""
        handle = cls("", "other", "")
        handle.id = identifier
        return handle

    def fields(self) -> dict[str, Any]:
        fields = {
            "type": "variable", "id": self.id, "kind": self.kind, "text": self.text, "scope": self.scope,
            "experiment": self.experiment, "space": self.space, "time": self.time, "key": self.key,
            "speaker": self.speaker,
        }  # fmt: skip
        return {**fields, "attributes": self.attributes} if self.attributes else fields

    def __repr__(self) -> str:
        return f"<{self.kind} {self.id} {self.text[:60]!r}>"


def as_attributes(attributes: object) -> dict[str, Any]:
    copied = clean(attributes)
    return copied if isinstance(copied, dict) else {"value": copied}


class Operation:
    """An operation in progress. It is queued whole when it ends; until then `attributes` and `status` may be set."""

    __slots__ = (
        "_before", "_told_scope", "_told_time", "_writer", "attributes", "ended", "error", "experiment", "id", "inputs",
        "kind", "name", "outputs", "parent", "retires", "run", "scope", "space", "started", "status", "time",
    )  # fmt: skip

    def __init__(
        self,
        writer: Writer | None,
        kind: OperationKind,
        name: str | None,
        around: Ambient,
        scope: Scope = ...,
        space: str | None = None,
        time: When | None = None,
        id: str | None = None,
    ) -> None:
        """With no writer, tracing is off and every call does nothing."""
        self._writer = writer
        self.id = "" if writer is None else (id and as_name(id)) or writer.run.new_id()
        self.run = writer.run.id if writer else ""
        self.kind, self.name = kind, name
        self.parent = around.operation
        owner = around.scope if scope is ... else as_name(scope)
        self.scope = None if owner is ... else owner
        self.experiment = around.experiment or (writer.experiment if writer else None)
        self.space = as_name(space) if space else around.space
        # What it was told, as against what it worked out: only the first is handed down as it is.
        self._told_scope = owner is not ...
        self._told_time = (as_time(time) if time else None) or around.time
        self.started = now()
        self.time = self._told_time or self.started
        self.ended: datetime | None = None
        self.inputs: list[Variable] = []
        self.outputs: list[Variable] = []
        self.retires: list[Variable] = []
        self.attributes: dict[str, Any] = {}
        self.status: Status | None = None
        self.error: str | None = None

    def use(self, *variables: Variable | None) -> None:
        """Add inputs."""
        if self._writer:
            self.inputs += _recorded(variables)

    def retire(self, *variables: Variable | None) -> None:
        """Say that these versions are no longer live."""
        if self._writer:
            self.retires += _recorded(variables)

    def read(
        self, key: object, text: object, *, kind: VariableKind = "memory", scope: Scope = ..., space: str | None = None
    ) -> Variable:
        """Add a stored text as an input, by key. It joins its write, from any process, when the graph is read."""
        if not self._writer:
            return Variable("", kind, text, key=key)
        owner = self.scope if scope is ... else as_name(scope)
        hit = Variable("hit", kind, text, owner, self.experiment, as_name(space) or self.space, key=key)
        # Named by content, so that a thousand reads of one memory are one variable.
        identity = f"{(hit.experiment, hit.scope, hit.space, hit.kind, hit.key)!r}{hit.text}"
        hit.id = f"h{sha256(identity.encode()).hexdigest()[:20]}"
        self.inputs.append(hit)
        return hit

    def output(
        self,
        kind: VariableKind,
        text: object,
        *,
        key: object = None,
        scope: Scope = ...,
        space: str | None = None,
        time: When | None = None,
        speaker: object = None,
        attributes: Mapping[str, Any] | None = None,
        id: str | None = None,
    ) -> Variable:
        """Write a variable. A memory with the key of an earlier one is its next version."""
        if not self._writer:
            return Variable("", kind, text, key=key)
        written = Variable(
            (id and as_name(id)) or self._writer.run.new_id(), kind, text,
            self.scope if scope is ... else as_name(scope), self.experiment, as_name(space) if space else self.space,
            (as_time(time) if time else None) or self.time, key, speaker, attributes,
        )  # fmt: skip
        self.outputs.append(written)
        return written

    def fail(self, error: object) -> None:
        """Mark it failed, as when the host caught the error and went on."""
        self.status, self.error = "failed", clean_error(error)

    def skip(self, reason: object) -> None:
        """Mark it as due but never run, or never finished."""
        self.status, self.error = "skipped", clean_error(reason)

    def start(self) -> Self:
        """For an operation that outlives a block, such as a stream: `start`, `active` around each step, `finish`."""
        self.started = now()
        return self

    def _surroundings(self) -> Ambient:
        scope = ... if self.scope is None and not self._told_scope else self.scope
        return Ambient(self, scope, self.experiment, self.space, self._told_time)

    @contextmanager
    def active(self) -> Iterator[Self]:
        """Make it the parent of what is recorded inside. Never hold this across a `yield`."""
        with surrounded(self._surroundings() if self._writer else ambient.get()):
            yield self

    def finish(self, error: BaseException | None = None) -> None:
        """End it and queue it. Only the first call counts."""
        writer = self._writer
        if writer is None or self.ended is not None:
            return
        self.ended = now()
        try:
            if isinstance(error, Exception):
                self.fail(error)
            elif error is not None and self.status is None:
                self.skip(f"stopped by {type(error).__name__}")
            self.status = self.status or ("empty" if self._found_nothing() else "ok")
            if self.attributes:
                self.attributes = as_attributes(self.attributes)
            writer.put_operation(self)
        except Exception as failure:
            report(failure)

    def _found_nothing(self) -> bool:
        if self.kind == "retrieve":
            return all(each.kind in ("query", "template") for each in self.inputs)
        return self.kind in ("extract", "add", "update", "summarize") and not self.outputs and not self.retires

    def __enter__(self) -> Self:
        if self._writer:
            self._before = ambient.get()
            ambient.set(self._surroundings())
        return self

    def __exit__(self, kind: object, error: BaseException | None, traceback: TracebackType | None) -> None:
        if self._writer:
            if ambient.get().operation is self:
                ambient.set(self._before)
            self.finish(error)

    def fields(self) -> dict[str, Any]:
        fields = {
            "type": "operation", "id": self.id, "kind": self.kind, "name": as_name(self.name),
            "scope": as_name(self.scope), "experiment": self.experiment, "space": self.space, "time": self.time,
            "status": self.status, "error": self.error, "parent": self.parent and self.parent.id, "run": self.run,
            "started": self.started, "ended": self.ended, "inputs": [each.id for each in self.inputs],
            "outputs": [each.id for each in self.outputs], "retires": [each.id for each in self.retires],
        }  # fmt: skip
        return {**fields, "attributes": self.attributes} if self.attributes else fields

    def __repr__(self) -> str:
        return f"<{self.kind} operation {self.id}>"


def _recorded(variables: tuple[Variable | None, ...]) -> list[Variable]:
    """Those made while tracing was on."""
    recorded = []
    for each in variables:
        if isinstance(each, Variable):
            if each.id:
                recorded.append(each)
        elif each is not None:
            report(TypeError(f"an input must come from memtrace.variable, not be a {type(each).__name__}"))
    return recorded
