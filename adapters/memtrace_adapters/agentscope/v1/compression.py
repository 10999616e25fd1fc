"""Compression: a model summarises the older messages, which are then marked and left out of the history."""

from __future__ import annotations

from collections.abc import Collection, Sequence
from contextvars import ContextVar
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from memtrace_adapters import chat
from memtrace_adapters.agentscope.v1 import models, state
from memtrace_adapters.agentscope.v1.conversations import COMPRESSED, Conversation, conversation_of
from memtrace_adapters.calls import Hook

if TYPE_CHECKING:
    from memtrace_plugin.recording.handles import Operation


@dataclass(slots=True)
class _Compression:
    """The agent considers it before every step, and it is an operation only once the model is called."""

    conversation: Conversation
    operation: Operation | None = None
    summary: str | None = None
    removed: Collection[str] = ()

    def begin(self, reply: state.Reply, sent: Sequence[Any]) -> models.Ending:
        conversation, prompt = self.conversation, reply.agent.compression_config.compression_prompt
        conversation.compressing = True
        operation = self.operation = conversation.operation("summarize", "agentscope.compress")
        operation.use(chat.template("agentscope.compression_prompt", prompt, "CompressionConfig(compression_prompt=)"))
        conversation.read_summary(operation, reply.agent.memory)
        if formatted := models.formatted_as(reply, sent):
            # A formatter with `max_tokens` cuts this prompt too, and the agent still removes what it cut.
            shown = {message.id for message in formatted.kept}
            operation.attributes["covered"] = [entry.id for entry in conversation.entries or () if entry.id in shown]
        return lambda attributes, response, error: operation.attributes.update(attributes)

    def end(self, error: BaseException | None) -> None:
        self.conversation.compressing = False
        if (operation := self.operation) is None:
            return
        if self.summary is not None:
            self.conversation.write_summary(operation, self.summary)
        elif error is None:
            operation.fail("The model gave no structured summary, so AgentScope left the history as it was.")
        if self.removed:
            self.conversation.remove(operation, self.removed)
        else:
            operation.use(self.conversation.version)
        operation.finish(error)


_current: ContextVar[_Compression | None] = ContextVar("memtrace_agentscope_compression", default=None)


def compress(agent: Any) -> Hook:
    reply = state.current.get()
    if not (reply and reply.agent is agent and reply.conversation and agent.compression_config):
        return
    compression = _Compression(reply.conversation)
    tokens = _current.set(compression), models.purpose.set(compression.begin)
    try:
        yield
    except BaseException as error:
        compression.end(error)
        raise
    else:
        compression.end(None)
    finally:
        _current.reset(tokens[0])
        models.purpose.reset(tokens[1])


def update_summary(memory: Any, summary: str) -> Hook:
    if compression := _current.get():
        yield
        compression.summary = summary
        return
    conversation = conversation_of(memory)
    conversation.look_inside(memory)
    with conversation.operation("summarize", "agentscope.update_summary") as operation:
        operation.use(conversation.version)
        conversation.read_summary(operation, memory)
        yield
        conversation.write_summary(operation, summary)


def update_marks(memory: Any, new_mark: Any, old_mark: Any = None, msg_ids: Collection[str] | None = None) -> Hook:
    if (compression := _current.get()) and new_mark == COMPRESSED:
        yield
        compression.removed = set(msg_ids or ())
