"""Hooks on a working memory, whichever store it uses, and on the sessions that save one."""

from __future__ import annotations

from collections.abc import Collection, Iterator, Mapping
from contextlib import nullcontext
from typing import TYPE_CHECKING, Any

import memtrace_plugin as memtrace
from memtrace_adapters.agentscope.v1 import state
from memtrace_adapters.agentscope.v1.conversations import COMPRESSED, HINT, Conversation, conversation_of, named
from memtrace_adapters.calls import Hook
from memtrace_plugin.recording import recorder

if TYPE_CHECKING:
    from memtrace_plugin.recording.handles import Variable

_RECALLED = ("<long_term_memory>", "<retrieved_knowledge>")


def add(memory: Any, memories: Any, marks: Any = None, *_: Any, **__: Any) -> Hook:
    conversation, messages = conversation_of(memory), state.listed(memories)
    if marks == HINT or (isinstance(marks, list) and HINT in marks):
        conversation.hints.update(message.id for message in messages)
        return
    reply = state.current.get()
    added = [(message, _source(message, conversation, reply)) for message in messages]
    with reply.span.active() if reply else nullcontext():
        conversation.look_inside(memory)
    try:
        yield
    except Exception as error:
        with conversation.operation("add", "agentscope.history") as failed:
            failed.use(*(handle for _, handle in added))
            failed.fail(error)
        raise
    with reply.span.active() if reply else nullcontext():
        conversation.add(added)


def _source(message: Any, conversation: Conversation, reply: state.Reply | None) -> Variable | None:
    """The variable that a message's words came from."""
    text = state.words(message)
    if reply is None or state.handle_of(message):
        return state.said(message, conversation.scope)
    if reply.generation and message.role == "assistant" and text == reply.generation.text:
        # While structured output is due, the agent asks again whatever the model says.
        handle = reply.settle(message.id, final=not getattr(reply.agent, "_required_structured_model", None))
    elif message.has_content_blocks("tool_result"):
        handle = _tool_result(message, text, reply)
    elif text.startswith(_RECALLED):
        contexts = [recall.context for recall in reply.turn.recalls if recall.shows_in(text)]
        with memtrace.operation("assemble", name="agentscope.recall_message", inputs=contexts) as operation:
            handle = operation.output("context", text)
    else:
        return state.said(message, conversation.scope) if text else None
    return handle and state.note(message, handle)


def _tool_result(message: Any, text: str, reply: state.Reply) -> Variable | None:
    tool = recorder.current()
    if tool is None or "tool" not in tool.attributes or tool.ended:
        return None
    contexts = [recall.context for recall in reply.turn.recalls if recall.shows_in(text)]
    tool.use(*contexts, *(handle for handle in reply.turn.delegated if handle.text in text))
    # What a search found was not said by anybody.
    kind = "context" if contexts else "message"
    handle = tool.output(kind, text, speaker=tool.attributes["tool"], attributes={"role": "tool"})  # type: ignore[arg-type]
    tool.finish()
    return handle


def get_memory(memory: Any, mark: Any = None, exclude_mark: Any = None, prepend_summary: bool = True, **_: Any) -> Hook:
    conversation, reply = conversation_of(memory), state.current.get()
    summarised = bool(getattr(memory, "_compressed_summary", ""))
    is_history = mark is None and (exclude_mark == COMPRESSED or (exclude_mark is None and not summarised))
    if not is_history or not (conversation.entries is None or (reply and reply.conversation is conversation)):
        return
    messages = yield
    with reply.span.active() if reply else nullcontext():
        conversation.observe(messages[1:] if summarised and prepend_summary else messages)


def delete(memory: Any, msg_ids: Collection[str], **_: Any) -> Hook:
    yield from _remove(memory, "agentscope.delete", set(msg_ids))


def clear(memory: Any) -> Hook:
    yield from _remove(memory, "agentscope.clear", None)


def delete_by_mark(memory: Any, mark: Any, *_: Any, **__: Any) -> Hook:
    conversation = conversation_of(memory)
    if mark == HINT:
        yield
        conversation.hints.clear()
    elif isinstance(content := getattr(memory, "content", None), list):
        marks = {mark} if isinstance(mark, str) else set(mark)
        yield from _remove(memory, "agentscope.delete", {message.id for message, has in content if marks & set(has)})
    else:
        yield
        # SQL and Redis do not say which messages went, and the next read will.
        conversation.entries = None


def _remove(memory: Any, name: str, ids: set[str] | None) -> Hook:
    conversation = conversation_of(memory)
    conversation.look_inside(memory)
    if ids is not None and not any(entry.id in ids for entry in conversation.entries or ()):
        return
    with conversation.operation("delete", name) as operation:
        yield
        conversation.remove(operation, ids)


def load(session: Any, session_id: str, user_id: str = "", allow_not_exist: bool = True, **modules: Any) -> Hook:
    yield
    for name, memory in _memories(modules):
        conversation = conversation_of(memory)
        # What it held before has just been replaced.
        conversation.entries = None
        conversation.attach(session_id, named(user_id), name)


def save(session: Any, session_id: str, user_id: str = "", **modules: Any) -> Hook:
    yield
    for name, memory in _memories(modules):
        if conversation_of(memory).session != session_id:
            conversation_of(memory).attach(session_id, named(user_id), name)


def _memories(modules: Mapping[str, Any]) -> Iterator[tuple[str, Any]]:
    """The working memories among these modules that have no store of their own."""
    for name, module in modules.items():
        memory = getattr(module, "memory", module)
        if hasattr(memory, "update_compressed_summary") and not hasattr(memory, "session_id"):
            yield name, memory
