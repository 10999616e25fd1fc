"""The prompt that a formatter makes, and the model call that sends it."""

from __future__ import annotations

import inspect
from collections.abc import AsyncGenerator, AsyncIterator, Callable, Mapping, Sequence
from contextvars import ContextVar
from typing import TYPE_CHECKING, Any

import memtrace_plugin as memtrace
from memtrace_adapters import chat
from memtrace_adapters.agentscope.v1 import state
from memtrace_adapters.calls import Hook
from memtrace_plugin.recording import recorder
from memtrace_plugin.recording.patching import guard

if TYPE_CHECKING:
    from memtrace_plugin.recording.handles import Operation

# Called with the call's attributes, and with the model's whole response or the error.
Ending = Callable[[dict[str, Any], Any, BaseException | None], None]
Purpose = Callable[[state.Reply, Sequence[Any]], Ending]

# Set where the agent calls its model for something other than the next step of its reply.
purpose: ContextVar[Purpose | None] = ContextVar("memtrace_agentscope_purpose", default=None)


def format_messages(formatter: Any, msgs: Sequence[Any], **_: Any) -> Hook:
    if reply := state.current.get():
        formatted = reply.formatted = state.Formatted(list(msgs), list(msgs), type(formatter).__name__)
        formatted.result = yield


def truncate(formatter: Any, msgs: Sequence[Any]) -> Hook:
    if (reply := state.current.get()) and (formatted := reply.formatted):
        formatted.kept = yield


def formatted_as(reply: state.Reply, sent: object) -> state.Formatted | None:
    """A formatter also runs to count tokens, so only the prompt that is sent counts."""
    return reply.formatted if reply.formatted and reply.formatted.result is sent else None


async def call(wrapped: Any, model: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    watched = _begin(model, args[0] if args else kwargs.get("messages"), kwargs)
    if watched is None:
        return await wrapped(*args, **kwargs)
    try:
        with chat.claimed() as seen:
            watched.seen.append(seen)
            result = await wrapped(*args, **kwargs)
    except BaseException as error:
        watched.end(None, error)
        raise
    if inspect.isasyncgen(result):
        return watched.tapped(result)
    watched.end(result, None)
    return result


class _Call:
    def __init__(self, request: dict[str, Any], ending: Ending) -> None:
        self._request, self._ending = request, ending
        self.seen: list[chat.Call] = []

    async def tapped(self, stream: AsyncIterator[Any]) -> AsyncGenerator[Any, None]:
        """Each chunk holds all that came before it. A structured stream sends its request only when it is read."""
        last = None
        try:
            while True:
                with chat.claimed() as seen:
                    chunk = await anext(stream, None)
                self.seen += [seen] if seen.request else []
                if chunk is None:
                    break
                last = chunk
                yield chunk
        except BaseException as error:
            self.end(last, error)
            raise
        self.end(last, None)

    def end(self, response: Any, error: BaseException | None) -> None:
        with guard():
            sent = next((call.request for call in reversed(self.seen) if call.request), self._request)
            known = chat.Call(sent)
            if response is not None:
                known.reply = chat.text_of(response.content)
                if usage := response.usage:
                    known.usage = {"input_tokens": usage.input_tokens, "output_tokens": usage.output_tokens}
            self._ending(known.attributes(), response, error)


@guard()
def _begin(model: Any, sent: Any, options: Mapping[str, Any]) -> _Call | None:
    reply = state.current.get()
    # A tool's or a memory system's use of a model is no step of the reply.
    if reply is None or chat.claims() or recorder.current() is not reply.span or not isinstance(sent, list):
        return None
    request = {"model": model.model_name, "messages": sent}
    request |= {name: options[name] for name in ("tools", "tool_choice") if options.get(name)}
    return _Call(request, (purpose.get() or _reasoning)(reply, sent))


def _reasoning(reply: state.Reply, sent: Sequence[Any]) -> Ending:
    reply.settle()
    with memtrace.operation("assemble", name="agentscope.prompt") as assemble:
        _read_sources(assemble, reply, formatted_as(reply, sent))
        # Gemini's messages have `parts` where the others have `content`.
        reply.prompt = assemble.output("prompt", chat.render({"content": each.get("parts"), **each} for each in sent))
    generate = memtrace.operation("generate", name="agentscope.model", inputs=[reply.prompt])

    def ending(attributes: dict[str, Any], response: Any, error: BaseException | None) -> None:
        generate.attributes.update(attributes)
        if error is not None or response is None:
            generate.finish(error)
            return
        calls_tools = any(chat.field(block, "type") == "tool_use" for block in response.content)
        reply.generation = state.Generation(generate, attributes["reply"], calls_tools)

    return ending


def _read_sources(assemble: Operation, reply: state.Reply, formatted: state.Formatted | None) -> None:
    if isinstance(instructions := getattr(reply.agent, "_sys_prompt", None), str):
        assemble.use(chat.template("agentscope.system_prompt", instructions, "ReActAgent(sys_prompt=)"))
    conversation = reply.conversation
    if conversation:
        assemble.use(conversation.version)
        conversation.read_summary(assemble, reply.agent.memory)
    if not (conversation and conversation.entries):
        assemble.use(*reply.turn.asked)
    assemble.use(*(recall.context for recall in reply.turn.recalls))
    if formatted and len(formatted.kept) < len(formatted.given):
        kept = {message.id for message in formatted.kept}
        assemble.attributes["removed"] = [message.id for message in formatted.given if message.id not in kept]
        assemble.attributes["settings"] = {"max_tokens": f"{formatted.formatter}(max_tokens=)"}
