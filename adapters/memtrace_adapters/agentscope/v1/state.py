"""What the hooks share: the reply under way, and the variable behind each recent `Msg`."""

from __future__ import annotations

import threading
from collections import OrderedDict
from contextvars import ContextVar
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

import memtrace_plugin as memtrace
from memtrace_adapters import chat, turns

if TYPE_CHECKING:
    from memtrace_adapters.agentscope.v1.conversations import Conversation
    from memtrace_plugin.recording.handles import Operation, Variable

_KEPT_MESSAGES = 4096


@dataclass(slots=True)
class Formatted:
    """The last prompt that a formatter made: the only place where a request's messages still have ids."""

    given: list[Any]
    kept: list[Any]
    formatter: str
    result: object = None


@dataclass(slots=True)
class Generation:
    """A model call that stays open until the agent makes a `Msg` of its reply, whose id is the reply's key."""

    operation: Operation
    text: str = ""
    calls_tools: bool = False


@dataclass(slots=True, eq=False)
class Reply:
    """One reply of one agent."""

    agent: Any
    span: Operation
    turn: turns.Turn
    conversation: Conversation | None
    # False for an agent that another agent's tool runs.
    answers_the_app: bool
    messages: dict[str, Variable] = field(default_factory=dict)
    formatted: Formatted | None = None
    generation: Generation | None = None
    prompt: Variable | None = None
    generated: Variable | None = None
    rewritten_query: Variable | None = None
    wrote_long_term: bool = False

    def settle(self, key: str | None = None, *, final: bool = False) -> Variable | None:
        """End the open model call. Its text is the answer if it is `final` and calls no tool."""
        generation, self.generation = self.generation, None
        if generation is None:
            return None
        self.generated = None
        if generation.text:
            self.generated = self.write(
                generation.operation, generation.text, key, final and not generation.calls_tools
            )
        generation.operation.finish()
        return self.generated

    def write(self, operation: Operation, text: str, key: str | None, final: bool) -> Variable:
        """Make the agent's words the output of `operation`."""
        speaker = getattr(self.agent, "name", None)
        if final and self.answers_the_app:
            attributes = {"question": self.turn.asked[-1].id} if self.turn.asked else None
            written = operation.output("answer", text, key=key, speaker=speaker, attributes=attributes)
        else:
            written = operation.output("other", text, speaker=speaker)
        turns.heard(written)
        return written


current: ContextVar[Reply | None] = ContextVar("memtrace_agentscope_reply", default=None)

_handles: OrderedDict[tuple[str | None, ...], Variable] = OrderedDict()
_lock = threading.Lock()


def words(message: Any) -> str:
    return chat.text_of(message.content)


def listed(given: Any) -> list[Any]:
    """The messages in an argument that may be one `Msg`, a list of them, or something else."""
    items = given if isinstance(given, list | tuple) else [given]
    return [item for item in items if hasattr(item, "get_content_blocks")]


def handle_of(message: Any) -> Variable | None:
    """The variable that this process has made for a `Msg`."""
    return _handles.get((chat.store(), chat.surroundings()[0], message.id))


def note(message: Any, handle: Variable) -> Variable:
    with _lock:
        _handles[chat.store(), handle.experiment, message.id] = handle
        if len(_handles) > _KEPT_MESSAGES:
            _handles.popitem(last=False)
    if reply := current.get():
        reply.messages[message.id] = handle
    return handle


def said(message: Any, scope: str | None) -> Variable:
    """The variable for a `Msg` that came from outside: another agent's output, else a new message."""
    known = handle_of(message)
    if known and known.scope in (scope, None):
        return note(message, known)
    handle = memtrace.variable(
        "message",
        words(message),
        scope=scope,
        key=message.id,
        speaker=message.name,
        attributes={"role": message.role},
        id=chat.lasting_id("message", scope, message.id),
    )
    turns.heard(handle)
    return note(message, handle)
