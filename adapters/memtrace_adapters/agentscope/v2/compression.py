"""Context compression: the summary, and the messages that left the context for it."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import Any

import memtrace_plugin as memtrace
from memtrace_adapters import chat
from memtrace_adapters.agentscope.v2 import blocks, replies, steps
from memtrace_adapters.agentscope.v2.history import history_of
from memtrace_adapters.calls import Hook

_SETTINGS = {"window": "ContextConfig(trigger_ratio=)"}


def compress(agent: Any, context_config: Any = None, instructions: Any = None) -> Hook:
    """Record a compression. AgentScope calls this before every step, and mostly leaves the context as it is."""
    if replies.in_memory_system.get():
        return
    context, summary = agent.state.context, agent.state.summary
    with steps.structured_call() as call:
        try:
            yield
        finally:
            if agent.state.context is not context or call.error:
                _record(agent, context_config or agent.context_config, context, summary, call)


def _record(agent: Any, config: Any, context: Sequence[Any], summary: Any, call: steps.StructuredCall) -> None:
    reply = replies.current(agent)
    history = reply.history if reply else history_of(agent)
    history.save(history.entries(context, summary))
    template = chat.template(
        "agentscope.compression_prompt", config.compression_prompt, "ContextConfig(compression_prompt=)"
    )
    kept = _names(agent.state.context)
    shown = set() if call.error else _names(call.messages)
    gone = [(message.id, blocks.name_of(block)) for message, block, _ in blocks.lines(context) if block.type != "hint"]
    gone = [(key, name) for key, name in gone if name not in kept]
    attributes = {
        **call.attributes,
        "removed": list(dict.fromkeys(key for key, _ in gone)),
        "covered": list(dict.fromkeys(key for key, name in gone if name in shown)),
        "window": config.trigger_ratio,
        "settings": _SETTINGS,
    }
    with memtrace.operation(
        "summarize", name="agentscope.compress", inputs=[template], scope=history.owner.scope, attributes=attributes
    ) as compression:
        if call.error:
            compression.fail(call.error)
        if agent.state.context is not context:
            history.window.write(compression, history.entries())


def _names(messages: Iterable[Any]) -> set[str]:
    return {blocks.name_of(block) for message in messages for block in message.content}
