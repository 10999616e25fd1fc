"""Hooks on the methods by which a layer changes its memories."""

from collections.abc import Sequence
from typing import Any

from memtrace_adapters import turns
from memtrace_adapters.calls import Hook
from memtrace_adapters.membase import internals, swallowed
from memtrace_adapters.membase.changes import Change
from memtrace_adapters.membase.questions import shared_id
from memtrace_adapters.membase.state import Said, inside, is_inner, state_of
from memtrace_plugin.recording import recorder
from memtrace_plugin.recording.handles import Variable


def add_message(layer: Any, message: Any, *_: Any, **__: Any) -> Hook:
    """One turn of a conversation."""
    return _write(layer, "add_message", [message])


def add_messages(layer: Any, messages: Sequence[Any], *_: Any, **__: Any) -> Hook:
    """Several turns, which most layers hand to `add_message` one by one."""
    return _write(layer, "add_messages", messages)


def flush(layer: Any, *_: Any, **__: Any) -> Hook:
    """The end of a conversation, when buffers are emptied."""
    return _write(layer, "flush", ())


def update(layer: Any, *_: Any, **__: Any) -> Hook:
    """A memory edited by hand."""
    return _write(layer, "update", ())


def delete(layer: Any, *_: Any, **__: Any) -> Hook:
    """A memory removed by hand."""
    return _write(layer, "delete", ())


def load_memory(layer: Any, *_: Any, **__: Any) -> Hook:
    """What is loaded was written by an earlier stage, so it is no change."""
    try:
        with recorder.suppressed():
            yield
    finally:
        state_of(layer).reloaded()


def _write(layer: Any, method: str, messages: Sequence[Any]) -> Hook:
    if is_inner(method):
        return
    with inside(layer, method, messages[-1].timestamp if messages else None) as state:
        said = [Said(message.content, _message(message)) for message in messages]
        state.writes += 1
        if state.profile.own_adapter:
            with turns.made_of([each.variable for each in said]):
                yield
            return
        change, count = Change(layer, state, method, said), state.writes
        with swallowed.watching() as watch, internals.writing() as writing:
            raised = None
            try:
                yield
            except BaseException as error:
                raised = error
                raise
            finally:
                # A batch that went through `add_message` has been recorded there.
                if state.writes == count:
                    change.record(writing.call or watch.call, writing.added, raised, watch.error)


def _message(message: Any) -> Variable:
    return recorder.variable(
        "message",
        message.content,
        id=shared_id("message", message.id),
        key=message.id,
        time=message.timestamp,
        speaker=message.name,
        attributes={"role": message.role},
    )
