"""An agent's reply, from the caller's message to the returned one, and the tools that it runs."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import memtrace_plugin as memtrace
from memtrace_adapters import chat, turns
from memtrace_adapters.agentscope.v1 import state
from memtrace_adapters.agentscope.v1.conversations import adopt
from memtrace_adapters.calls import Hook

_STUDIO_HOOK = "as_studio_forward_message_pre_print_hook"


def created(agent: Any, *_: Any, **__: Any) -> Hook:
    yield
    adopt(agent)


def observe(agent: Any, *_: Any, **__: Any) -> Hook:
    """A custom agent may hear a message before it first replies."""
    adopt(agent)
    yield


def reply(agent: Any, *args: Any, **named: Any) -> Hook:
    """Hooks both `__call__` and `reply`, since apps call either."""
    outer = state.current.get()
    outer = None if outer is None or outer.span.ended else outer
    if (outer and outer.agent is agent) or any(kind.__name__ == "UserAgent" for kind in type(agent).__mro__):
        return
    conversation = adopt(agent)
    scope = conversation.scope if conversation else chat.surroundings()[1]
    attributes = {"turn": True, "agent": getattr(agent, "name", None), **(conversation.ids() if conversation else {})}
    attributes |= _studio_run(agent)
    with (
        memtrace.operation("other", name="agentscope.reply", scope=scope, attributes=attributes) as span,
        turns.inside(turns.Turn(scope)) as turn,
    ):
        this = state.Reply(agent, span, turn, conversation, answers_the_app=outer is None)
        token = state.current.set(this)
        try:
            if conversation:
                conversation.entries = None
            given = state.listed(args[0] if args else named.get("msg"))
            turn.asked += [_given(message, scope, outer) for message in given]
            returned = yield
            for message in state.listed(returned):
                answer = _returned(this, message)
                if outer:
                    outer.turn.delegated.append(answer)
        finally:
            state.current.reset(token)
            this.settle()
            _note_unwritten(this)
            if "studio_run" in attributes:
                span.attributes["studio_reply"] = agent._reply_id


def _given(message: Any, scope: str | None, outer: state.Reply | None) -> Any:
    """What a tool passes to an agent was written by the calling model, and not said by the user."""
    if outer and outer.turn.author and not state.handle_of(message):
        with memtrace.operation("other", name="tool argument", inputs=[outer.turn.author]) as operation:
            return state.note(message, operation.output("other", state.words(message), speaker=message.name))
    return state.said(message, scope)


def _returned(this: state.Reply, message: Any) -> Any:
    text = state.words(message)
    if this.generation and this.generation.text == text and (handle := this.settle(message.id, final=True)):
        return state.note(message, handle)
    this.settle()
    known = this.messages.get(message.id)
    if known and (known.kind == "answer" or not this.answers_the_app):
        return known
    # The agent made this message itself: of part of the model's reply, or with no model at all.
    inputs = [this.prompt, this.generated] if this.prompt else [*this.turn.asked]
    with memtrace.operation("generate", name="agentscope.answer", inputs=inputs) as operation:
        return state.note(message, this.write(operation, text, message.id, final=True))


def _note_unwritten(this: state.Reply) -> None:
    if getattr(this.agent, "_static_control", False) and this.turn.asked and not this.wrote_long_term:
        with memtrace.operation("extract", name="agentscope.record", inputs=this.turn.asked) as operation:
            operation.skip("the reply ended before the agent wrote to its long-term memory")


def _studio_run(agent: Any) -> dict[str, str]:
    """The run that `agentscope.init(studio_url=...)` registered, under which Studio shows this reply."""
    forward = agent._class_pre_print_hooks.get(_STUDIO_HOOK)
    return {"studio_run": forward.keywords["run_id"]} if hasattr(forward, "keywords") else {}


def acting(agent: Any, tool_call: Mapping[str, Any]) -> Hook:
    """The operation ends when its result is added to the working memory."""
    this = state.current.get()
    if this is None or this.agent is not agent:
        return
    author = this.turn.author = this.generated
    with memtrace.operation("other", name="agentscope.tool", inputs=[author], attributes={"tool": tool_call["name"]}):
        yield
