"""An agent's model calls, each with the prompt as it left the last middleware."""

from __future__ import annotations

import inspect
import json
from collections.abc import AsyncGenerator, AsyncIterator, Callable, Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field
from typing import Any

import memtrace_plugin as memtrace
from memtrace_adapters import chat
from memtrace_adapters.agentscope.v2 import blocks, replies
from memtrace_adapters.agentscope.v2.history import SUMMARY
from memtrace_adapters.calls import Hook
from memtrace_plugin.recording import patching
from memtrace_plugin.recording.handles import Variable


@dataclass(slots=True)
class StructuredCall:
    """The last call for structured output, which is how AgentScope summarises, selects and reranks."""

    messages: Sequence[Any] = ()
    attributes: dict[str, Any] = field(default_factory=dict)
    error: Exception | None = None


_reasoning: ContextVar[replies.Reply | None] = ContextVar("memtrace_agentscope_reasoning", default=None)
_structured: ContextVar[StructuredCall | None] = ContextVar("memtrace_agentscope_structured", default=None)
_known_models: set[type] = set()


def begin_step(agent: Any, *_: Any, **__: Any) -> Hook:
    """The middlewares are about to take whatever their background searches have found."""
    if reply := replies.current(agent):
        reply.too_late = reply.too_late or []
        yield


def reasoning(agent: Any, *_: Any, **__: Any) -> Hook:
    """Mark the model calls in here as the agent's own. Retries and the fallback model make more than one."""
    for kind in {type(agent.model), type(agent.model_config.fallback_model)} - _known_models:
        _known_models.add(kind)
        # An app's own model class may never reach the base class's `__call__`.
        if owner := next((base for base in kind.__mro__ if "__call__" in vars(base)), None):
            patching.patch(owner, "__call__", call_model)
    token = _reasoning.set(replies.current(agent))
    try:
        yield
    finally:
        _reasoning.reset(token)


async def call_model(wrapped: Callable[..., Any], model: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    """Record one of the agent's own calls. A streamed reply is passed on chunk by chunk."""
    step = None
    if (reply := _reasoning.get()) and not chat.claims():
        with patching.guard():
            step = _Step(reply, model, *args, **kwargs)
    if step is None:
        return await wrapped(*args, **kwargs)
    try:
        with chat.claimed() as step.call:
            response = await wrapped(*args, **kwargs)
    except BaseException as error:
        step.fail(error)
        raise
    if inspect.isasyncgen(response):
        return _passed_on(response, step)
    step.complete(response)
    return response


async def _passed_on(stream: AsyncIterator[Any], step: _Step) -> AsyncGenerator[Any, None]:
    try:
        async for chunk in stream:
            if chunk.is_last:
                step.complete(chunk)
            yield chunk
    except BaseException as error:
        step.fail(error)
        raise


class _Step:
    def __init__(
        self, reply: replies.Reply, model: Any, messages: Sequence[Any], tools: Any = None, *_: Any, **__: Any
    ) -> None:
        self._reply, self._asked = reply, (model, messages, tools)
        self._over = False
        self.call = chat.Call()
        reply.release()
        self._generation = memtrace.operation("generate", name="agentscope.model", inputs=[_prompt(reply, messages)])

    def _describe(self) -> None:
        self._over = True
        self.call.request = self.call.request or blocks.as_request(*self._asked)
        self._generation.attributes.update(self.call.attributes())

    @patching.guard()
    def complete(self, response: Any) -> None:
        self.call.reply, self.call.usage = blocks.words(response.content), blocks.usage_of(response)
        self._describe()
        self._reply.hold(self._generation, response)
        if response.finished_reason == "interrupted":
            self._generation.skip("the reply was interrupted")
            self._reply.release()
        elif {block.name for block in response.content if block.type == "tool_call"} - {replies.STRUCTURED_OUTPUT_TOOL}:
            self._reply.release()

    @patching.guard()
    def fail(self, error: BaseException) -> None:
        if not self._over:
            self._describe()
            self._generation.finish(error)


def _prompt(reply: replies.Reply, messages: Sequence[Any]) -> Variable:
    history, window = reply.history, reply.history.window
    sent = list(blocks.lines(messages))
    named = {blocks.name_of(block): (message, block) for message, block, _ in sent}
    if not window.is_within({SUMMARY, *named}):
        # A middleware has taken something out: of the context for good, or only of this prompt.
        entries = history.entries()
        if window.removed(entries):
            history.save(entries)
    in_context = {message.id for message in history.state.context}
    new = (named[name] for name in named if not window.holds(name))
    fresh = [history.source(message, block) for message, block in new if message.id in in_context]
    scope, instructions = history.owner.scope, reply.agent._system_prompt
    system = chat.template("agentscope.system_prompt", instructions, "Agent(system_prompt=)", scope=scope)
    with memtrace.operation("assemble", name="agentscope.prompt") as assembly:
        prompt = assembly.output("prompt", "\n".join(line for _, _, line in sent))
        recalled = [recall.context for recall in reply.turn.recalls if not recall.hits or recall.shows_in(prompt.text)]
        assembly.use(*dict.fromkeys([system, window.version, *fresh, *recalled]))
        for search in reply.too_late or ():
            if any(context in assembly.inputs and context.text for context in search.outputs):
                search.finish()
    reply.end_searches()
    return prompt


@contextmanager
def structured_call() -> Iterator[StructuredCall]:
    """Watch for a call for structured output in this block."""
    token = _structured.set(call := StructuredCall())
    try:
        yield call
    finally:
        _structured.reset(token)


def structured_output(model: Any, messages: Sequence[Any], structured_model: Any, **_: Any) -> Hook:
    """Describe the call to whoever watches for it."""
    if (watched := _structured.get()) is None:
        return
    watched.messages, watched.error = messages, None
    with chat.claimed() as call:
        try:
            response = yield
            call.reply, call.usage = json.dumps(response.content, ensure_ascii=False), blocks.usage_of(response)
        except Exception as error:
            watched.error = error
            raise
        finally:
            call.request = call.request or blocks.as_request(model, messages)
            watched.attributes = call.attributes()
