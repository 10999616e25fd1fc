"""Tool calls, their results, and what AgentScope cuts off a long one."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from typing import Any

import memtrace_plugin as memtrace
from memtrace_adapters import chat, turns
from memtrace_adapters.agentscope.v2 import agentic, blocks, replies
from memtrace_adapters.calls import Hook
from memtrace_plugin.graph.kinds import VariableKind


def begin(agent: Any, tool_call: Any) -> ToolRun | None:
    """Start to record a tool call. The one that hands over structured output is the answer, and no tool's."""
    reply = replies.current(agent)
    return ToolRun(reply, tool_call) if reply and tool_call.name != replies.STRUCTURED_OUTPUT_TOOL else None


class ToolRun:
    """Tools run side by side, so each gathers its own searches before the reply gets them."""

    def __init__(self, reply: replies.Reply, call: Any) -> None:
        self._reply, self._call = reply, call
        author = reply.history.noted(blocks.name_of(call))
        self._turn = replace(reply.turn, author=author, recalls=[], delegated=[])
        self._notes = agentic.ToolWatch(reply.agent)
        attributes = {"tool": call.name, "arguments": call.input}
        self._operation = memtrace.operation("other", name="agentscope.tool", inputs=[author], attributes=attributes)

    @contextmanager
    def active(self) -> Iterator[None]:
        """Make this the tool call under way."""
        with self._operation.active(), turns.inside(self._turn):
            yield

    def saw(self, item: Any) -> None:
        """The last item is the whole result."""
        if type(item).__name__ != "ToolResponse":
            return
        operation, recalls, text = self._operation, self._turn.recalls, chat.text_of(item.content)
        self._notes.settle(self._call, text, self._turn)
        operation.use(*(recall.context for recall in recalls), *self._turn.delegated)
        # What a search of memory returns was said elsewhere, so it must not pass for a source.
        kind: VariableKind = "context" if recalls else "message"
        result = operation.output(kind, text, speaker=self._call.name, attributes={"role": "tool"})
        if item.state == "error":
            operation.fail(text)
        self._reply.history.note_result(self._call.id, result)
        self._reply.turn.recalls += recalls
        turns.heard(result)
        operation.finish()

    def finish(self, error: BaseException | None) -> None:
        """End a call that gave no result."""
        self._operation.finish(error)


def truncate(agent: Any, tool_result: Any) -> Hook:
    """Record the cut of a result that is over the limit."""
    kept, rest = yield
    if rest is None or (reply := replies.current(agent)) is None:
        return
    whole = reply.history.noted(blocks.name_of(tool_result))
    limit = {
        "window": agent.context_config.tool_result_limit,
        "settings": {"window": "ContextConfig(tool_result_limit=)"},
    }
    with memtrace.operation("update", name="agentscope.truncate_result", inputs=[whole], attributes=limit) as cut:
        reply.history.note([kept], cut.output("context", blocks.text_of(kept), attributes={"role": "tool"}))
