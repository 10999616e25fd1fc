"""The calls that apps and adapters record with. While tracing is off they do nothing."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from contextlib import AbstractContextManager
from typing import TYPE_CHECKING, Any

from memtrace_plugin.graph.kinds import OPERATION_KINDS, OperationKind, VariableKind
from memtrace_plugin.recording.faults import report
from memtrace_plugin.recording.handles import (
    Operation,
    Scope,
    Variable,
    When,
    ambient,
    as_name,
    as_time,
    checked,
    now,
    surrounded,
)
from memtrace_plugin.store.values import clean_text

if TYPE_CHECKING:
    from memtrace_plugin.recording.writer import Writer

# Set by activation; None while tracing is off.
writer: Writer | None = None


def recording() -> bool:
    """Whether anything recorded here and now would be kept."""
    return writer is not None and not ambient.get().suppressed


def current() -> Operation | None:
    """The operation that this code runs inside. A background task may outlive it: see its `ended`."""
    return ambient.get().operation


def variable(
    kind: VariableKind,
    text: object,
    *,
    scope: Scope = ...,
    time: When | None = None,
    key: object = None,
    space: str | None = None,
    speaker: object = None,
    attributes: Mapping[str, Any] | None = None,
    id: str | None = None,
) -> Variable:
    """Record a text that no operation wrote, such as a message. Of several with one `id`, the first is kept."""
    to, around = writer, ambient.get()
    if to is None or around.suppressed:
        return Variable("", kind, text, key=key)
    owner = as_name(scope) if scope is not ... else None if around.scope is ... else around.scope
    recorded = Variable(
        (id and as_name(id)) or to.run.new_id(), kind, text, owner, around.experiment or to.experiment,
        as_name(space) if space else around.space, (as_time(time) if time else None) or around.time or now(),
        key, speaker, attributes,
    )  # fmt: skip
    try:
        to.put_variable(recorded)
    except Exception as error:
        report(error)
    return recorded


def operation(
    kind: OperationKind,
    *,
    inputs: Iterable[Variable | None] = (),
    name: str | None = None,
    scope: Scope = ...,
    time: When | None = None,
    space: str | None = None,
    attributes: Mapping[str, Any] | None = None,
    id: str | None = None,
) -> Operation:
    """Record an operation, as a `with` block. An exception marks it failed and goes on its way.

    Left out, the scope is that of the enclosing operation or `context`, else of the first input that has one.
    Of several with one `id`, the first is kept.
    """
    to, around = writer, ambient.get()
    if to is None or around.suppressed:
        return Operation(None, kind, name, around)
    started = Operation(to, checked(kind, OPERATION_KINDS), name, around, scope, space, time, id)
    try:
        started.use(*inputs)
        if scope is ... and around.scope is ...:
            started.scope = next((each.scope for each in started.inputs if each.scope is not None), None)
        if attributes:
            started.attributes.update(attributes)
    except Exception as error:
        report(error)
    return started


def context(
    *, scope: Scope = ..., experiment: str | None = None, space: str | None = None, time: When | None = None
) -> AbstractContextManager[None]:
    """Give everything recorded inside this block, by adapters too, these defaults."""
    around = ambient.get()
    if writer is None:
        return surrounded(around)
    return surrounded(
        around._replace(
            scope=around.scope if scope is ... else as_name(scope),
            experiment=as_name(experiment) or around.experiment,
            space=as_name(space) or around.space,
            time=as_time(time) or around.time,
        )
    )


def gap(reason: str, *, scope: Scope = ..., experiment: str | None = None) -> None:
    """Say that some of this scope's history cannot be recorded, so that no diagnosis takes it for complete."""
    to, around = writer, ambient.get()
    if to is not None and not around.suppressed:
        owner = as_name(scope) if scope is not ... else None if around.scope is ... else around.scope
        to.put_gap(owner, as_name(experiment) or around.experiment or to.experiment, clean_text(reason))


def suppressed() -> AbstractContextManager[None]:
    """Record nothing inside this block."""
    return surrounded(ambient.get()._replace(suppressed=True))


def flush(timeout: float = 60) -> bool:
    """Wait until all that has been recorded is on disk. False if some of it was lost, or the time ran out."""
    return writer is None or writer.flush(timeout)
