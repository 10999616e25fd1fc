"""A long-term memory's `record` and `retrieve`. Mem0's own adapter records what happens inside them."""

from __future__ import annotations

from typing import Any

import memtrace_plugin as memtrace
from memtrace_adapters import chat, turns
from memtrace_adapters.agentscope.v1 import state
from memtrace_adapters.agentscope.v1.conversations import named
from memtrace_adapters.calls import Hook
from memtrace_plugin.recording import recorder


def record(memory: Any, msgs: Any, *_: Any, **__: Any) -> Hook:
    """The agent pastes its whole history into one message, recalled memories included, on every turn."""
    reply, messages = state.current.get(), state.listed(msgs)
    if reply and reply.conversation:
        reply.wrote_long_term = True
        sources = [reply.messages[message.id] for message in messages if message.id in reply.messages]
        if len(sources) < len(messages) and reply.conversation.version:
            sources.append(reply.conversation.version)
    else:
        scope = named(getattr(memory, "user_id", None)) or chat.surroundings()[1]
        sources = [state.said(message, scope) for message in messages]
    with turns.made_of(sources):
        yield


def retrieve(memory: Any, msg: Any, *_: Any, **__: Any) -> Hook:
    """Record what came out of a memory whose inside no adapter saw."""
    reply = state.current.get()
    if reply is None:
        return
    before = len(reply.turn.recalls)
    found = yield
    if len(reply.turn.recalls) == before:
        name = type(memory).__name__
        recorder.gap(f"{name} has no adapter, so what it stores is not recorded.")
        query = memtrace.variable("query", "\n".join(map(state.words, state.listed(msg))))
        with memtrace.operation("retrieve", name=f"agentscope.{name}", inputs=[query]) as retrieval:
            turns.deliver(retrieval, query, [retrieval.read(chat.lasting_id(found), found)] if found else [])
