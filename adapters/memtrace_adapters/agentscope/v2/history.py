"""An agent's context as a window, and the variable behind each of its blocks."""

from __future__ import annotations

import threading
from collections import OrderedDict
from collections.abc import Iterable, Sequence
from datetime import datetime
from typing import Any
from weakref import WeakKeyDictionary

import memtrace_plugin as memtrace
from memtrace_adapters import chat, turns
from memtrace_adapters.agentscope.v2 import blocks
from memtrace_adapters.agentscope.v2.owners import Owner, owner_of
from memtrace_adapters.window import Entry, Window, window_for
from memtrace_plugin.recording.handles import Variable

SUMMARY = "summary"
_KEPT_REPLIES = 1024

# By store and reply id: what an agent said, and the scope in which that chain of agents began.
_replies: OrderedDict[tuple[str | None, str], tuple[Variable, str]] = OrderedDict()
_histories: WeakKeyDictionary[Any, History] = WeakKeyDictionary()
_lock = threading.Lock()


class History:
    """The window gets one version for each reply. Until then a prompt reads the reply's own blocks directly."""

    def __init__(self, agent: Any, owner: Owner) -> None:
        self.state, self.owner = agent.state, owner
        self.window = _window_of(agent, owner)
        self.question: Variable | None = None
        self._saved: tuple[Any, ...] | None = None
        self._name, self._origin = agent.name, owner.scope
        self._runtime_source = agent.injection_config.injection_source
        # By message id or block name, for what is not in the window yet.
        self._waiting: dict[str, Variable] = {}
        if self.state.summary or any(message.id == self.state.reply_id for message in self.state.context):
            # The agent has replied before, so this state was restored. Any other was filled by the app.
            self.window.resume(self.entries(traced=False))

    def entries(self, context: Sequence[Any] | None = None, summary: Any = None, *, traced: bool = True) -> list[Entry]:
        """The summary and the context, by default as they are now, but for the agent's notes on the time.

        If `traced`, each entry that is new to the window comes with its source.
        """
        summary = chat.text_of(self.state.summary if summary is None else summary)
        found = [Entry(SUMMARY, chat.line("user", summary))] if summary else []
        for message, block, line in blocks.lines(self.state.context if context is None else context):
            if block.type != "hint" or block.source != self._runtime_source:
                name = blocks.name_of(block)
                is_new = traced and not self.window.holds(name)
                found.append(Entry(name, line, self.source(message, block) if is_new else None))
        return found

    def source(self, message: Any, block: Any) -> Variable | None:
        """The variable that a block outside the window came from."""
        if known := self._waiting.get(blocks.name_of(block)) or self._waiting.get(message.id):
            return known
        if block.type == "hint":
            turn, text = turns.current(), blocks.text_of(block)
            return next((recall.context for recall in turn.recalls if recall.shows_in(text)), None) if turn else None
        if block.type == "tool_result":
            # The app ran this tool itself, or it was refused.
            result = memtrace.variable(
                "message",
                blocks.text_of(block),
                scope=self.owner.scope,
                speaker=block.name,
                attributes={"role": "tool"},
            )
            self.note([block], result)
            return result
        return None if message.id == self.state.reply_id else self.hear(message)

    def note(self, content: Iterable[Any], source: Variable) -> None:
        """Say where these blocks came from, before they enter the context."""
        self._waiting.update((blocks.name_of(block), source) for block in content)

    def note_result(self, call_id: str, source: Variable) -> None:
        """The same for a tool's result, whose block is not made yet."""
        self._waiting[f"tool_result:{call_id}"] = source

    def noted(self, name: str) -> Variable | None:
        """The source of the block of this name, until the window holds it."""
        return self._waiting.get(name)

    def hear(self, message: Any, author: Variable | None = None) -> Variable:
        """Record a message from outside: a person's, another agent's reply, or one that a tool call wrote."""
        scope, text = self.owner.scope, blocks.words(message.content)
        fields: dict[str, Any] = {"key": message.id, "speaker": message.name, "attributes": {"role": message.role}}
        sender, origin = _replies.get((chat.store(), message.id)) or (author, scope)
        if sender is None:
            name = chat.lasting_id(scope, message.id, text)
            heard = memtrace.variable("message", text, scope=scope, time=_time_of(message), id=name, **fields)
        else:
            # Agents that pass messages on are one conversation, unless the app says whose each is.
            link = {} if self.owner.user or origin == scope else {"session": origin}
            self._origin = link.get("session", self._origin)
            with memtrace.operation(
                "other", name="agentscope.receive", inputs=[sender], scope=scope, attributes=link
            ) as receipt:
                heard = receipt.output("message", text, **fields)
        turns.heard(heard)
        self._waiting[message.id] = heard
        return heard

    def replied(self, reply: Variable) -> None:
        """Keep a reply, which the app may hand to another agent."""
        with _lock:
            _replies[chat.store(), self.state.reply_id] = (reply, self._origin)
            if len(_replies) > _KEPT_REPLIES:
                _replies.popitem(last=False)

    def catch_up(self) -> None:
        """Record what the app has done to the context since the last reply."""
        if self._saved != self._outline():
            self.save()

    def _outline(self) -> tuple[Any, ...]:
        context = self.state.context
        return id(context), self.state.summary, len(context), context and (context[-1].id, len(context[-1].content))

    def save(self, entries: Sequence[Entry] | None = None) -> None:
        """Record the context as the window's next version."""
        self._saved = self._outline() if entries is None else None
        self.window.advance(self.entries() if entries is None else entries, name="agentscope.context")
        # A call that waits for the user's permission runs in a later reply, and still needs its source.
        parked = map(blocks.name_of, self.state.get_awaiting_tool_calls(self._name))
        self._waiting = {name: self._waiting[name] for name in parked if name in self._waiting}


def _time_of(message: Any) -> datetime | None:
    """AgentScope writes the local time with no zone, and an app may write anything."""
    try:
        time = datetime.fromisoformat(message.created_at)
    except ValueError:
        return None
    return time if time.tzinfo else time.astimezone()


def _window_of(agent: Any, owner: Owner) -> Window:
    return window_for(f"{agent.name}@{agent.state.session_id}", owner.scope)


def history_of(agent: Any) -> History:
    """The history of the state that the agent holds now."""
    owner = owner_of(agent)
    with _lock:
        known = _histories.get(agent)
    if known is None or known.state is not agent.state or known.window is not _window_of(agent, owner):
        known = History(agent, owner)
        with _lock:
            _histories[agent] = known
    return known
