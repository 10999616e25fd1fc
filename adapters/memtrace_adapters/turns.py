"""What the adapters of one app tell each other, so that one turn is one connected graph.

An app that calls a memory system and a model client by hand passes bare strings between them. Here a message is
recognised when a second adapter meets it, and a retrieval when its hits turn up in a prompt.
"""

from __future__ import annotations

import threading
from collections import OrderedDict, deque
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

import memtrace_plugin as memtrace
from memtrace_adapters import chat
from memtrace_plugin.store.values import clean_text

if TYPE_CHECKING:
    from memtrace_plugin.recording.handles import Operation, Variable

_KEPT_MESSAGES = 4096
_KEPT_RECALLS = 64


@dataclass(slots=True)
class _Heard:
    handle: Variable
    readers: set[str] = field(default_factory=set)


@dataclass(slots=True, eq=False)
class Recall:
    """A retrieval whose result the app holds."""

    query: Variable | None
    context: Variable
    hits: Sequence[Variable]
    answered: bool = False
    store: str | None = field(default_factory=chat.store)

    def shows_in(self, text: str) -> bool:
        """Whether any of its hits stands in `text`, or what the host made of them."""
        return any(each.text and each.text in text for each in (*self.hits, self.context))

    def pasted_into(self, message: str) -> bool:
        """Whether the app built this message from the hits. A question that repeats a stored one is not so built."""
        return self.shows_in(message) and not (self.query and self.query.text == message)

    def asks(self, text: str) -> bool:
        """Whether its query stands in `text`."""
        return bool(self.query and self.query.text and self.query.text in text)


@dataclass(slots=True, eq=False)
class Turn:
    """One reply of a host, which the tasks and threads that it starts all share."""

    scope: str | None
    recalls: list[Recall] = field(default_factory=list)
    # While a tool runs: the model's call of it. Words that nobody said in the turn are then the model's.
    author: Variable | None = None
    said: dict[str, Variable] = field(default_factory=dict)
    # The messages that the reply is to, and the replies of the agents that its tools ran.
    asked: list[Variable] = field(default_factory=list)
    delegated: list[Variable] = field(default_factory=list)


_lock = threading.Lock()
_heard: OrderedDict[tuple[str | None, ...], _Heard] = OrderedDict()
_recent: deque[Recall] = deque(maxlen=_KEPT_RECALLS)
# A tuple, since a list would be shared by all the tasks that inherit it, and so by their users.
_own: ContextVar[tuple[Recall, ...]] = ContextVar("memtrace_recalls", default=())
_turn: ContextVar[Turn | None] = ContextVar("memtrace_turn", default=None)
_sources: ContextVar[Sequence[Variable] | None] = ContextVar("memtrace_sources", default=None)


@contextmanager
def inside(turn: Turn) -> Iterator[Turn]:
    """Gather the messages and retrievals of this block in `turn`."""
    token = _turn.set(turn)
    try:
        yield turn
    finally:
        _turn.reset(token)


def current() -> Turn | None:
    """The host's reply that is under way."""
    return _turn.get()


@contextmanager
def made_of(sources: Sequence[Variable]) -> Iterator[None]:
    """Say that whatever a memory system is given in this block was pasted together from `sources`."""
    token = _sources.set(sources)
    try:
        yield
    finally:
        _sources.reset(token)


def heard(handle: Variable, *, reader: str = "host") -> None:
    """Offer a message or an answer to the other adapters."""
    if turn := _turn.get():
        turn.said[handle.text] = handle
    with _lock:
        _heard.pop(said := (chat.store(), handle.experiment, handle.scope, handle.text), None)
        _heard[said] = _Heard(handle, {reader})
        if len(_heard) > _KEPT_MESSAGES:
            _heard.popitem(last=False)


def known(text: str, *, scope: str | None, reader: str = "memory", earlier: bool = False) -> Variable | None:
    """The variable that an adapter has made for these words.

    Words that one reader meets twice were said twice, unless it knows them to be from an `earlier` turn.
    """
    text = clean_text(text)
    if (turn := _turn.get()) and text in turn.said:
        return turn.said[text]
    experiment, _ = chat.surroundings()
    with _lock:
        found = _heard.get((chat.store(), experiment, scope, text))
        if found is None or (reader in found.readers and not earlier):
            return None
        found.readers.add(reader)
        return found.handle


def message(role: str, text: str, *, scope: str | None, speaker: str | None = None, earlier: bool = False) -> Variable:
    """The variable for a message that a memory system was given: the host's own, else a new one."""
    if handle := known(text, scope=scope, earlier=earlier):
        return handle
    if (turn := _turn.get()) and turn.author:
        # The model chose what to remember, so a fact that it left out was lost here.
        sources = [*turn.asked, turn.author]
        with memtrace.operation("extract", name="tool argument", inputs=sources, scope=scope) as operation:
            handle = operation.output("fact", text)
    else:
        handle = memtrace.variable("message", text, scope=scope, speaker=speaker or role, attributes={"role": role})
    heard(handle, reader="memory")
    return handle


def messages(given: Any, *, scope: str | None) -> list[Variable]:
    """Variables for a string, one OpenAI-style message or a list of them, which may repeat earlier turns."""
    if (sources := _sources.get()) is not None:
        return list(sources)
    listed = given if isinstance(given, list | tuple) else [given]
    listed = [{"role": "user", "content": item} if isinstance(item, str) else item for item in listed]
    roles = [str(chat.field(item, "role")) for item in listed]
    latest = max((place for place, role in enumerate(roles) if role == "user"), default=0)
    return [
        message(role, text, scope=scope, speaker=chat.speaker(item), earlier=place < latest)
        for place, (role, item) in enumerate(zip(roles, listed, strict=True))
        if (text := chat.words(item))
    ]


def deliver(retrieval: Operation, query: Variable | None, hits: Sequence[Variable], text: str | None = None) -> None:
    """End a retrieval that has read `hits`: write its context, by default their texts, and offer that to the host.

    One that found nothing, or failed, writes an empty context, so that the answer still leads back to it.
    """
    context = retrieval.output("context", "\n".join(hit.text for hit in hits) if text is None else text)
    recalled(query, context, hits)


def recalled(query: Variable | None, context: Variable, hits: Sequence[Variable]) -> None:
    """Offer a retrieval to whichever adapter sees the next prompt."""
    recall = Recall(query, context, hits)
    if turn := _turn.get():
        turn.recalls.append(recall)
        return
    _own.set((*(earlier for earlier in _own.get()[-_KEPT_RECALLS:] if not earlier.answered), recall))
    with _lock:
        _recent.append(recall)


def recalls_for(prompt: str, asked: str, *, scope: str | None) -> list[Recall]:
    """The retrievals that were made for this prompt, whether or not their hits reached it.

    `asked` is the prompt's last user message, and `scope` its person if the app has named one. The caller
    sets `answered` on each, once the prompt has led to an answer.
    """

    def same_person(recall: Recall) -> bool:
        return scope is not None and recall.context.scope == scope

    own = [r for r in _own.get() if r.store == chat.store()]
    if fresh := [r for r in own if not r.answered and (same_person(r) or r.asks(asked) or r.shows_in(prompt))]:
        # A server's thread may still hold a search that it made for somebody else.
        person = fresh[-1].context.scope
        return [r for r in fresh if r.context.scope == person or r.shows_in(prompt)]

    # A search in a child task or a worker thread leaves nothing in this context, so it takes better evidence.
    with _lock:
        waiting = [r for r in _recent if not r.answered and r.store == chat.store()]
    found = [r for r in waiting if (r.asks(asked) and same_person(r)) or r.shows_in(prompt)]
    found = [r for r in found if scope is None or same_person(r)]
    if len({r.context.scope for r in found}) == 1:
        return found

    # Some apps search once, and keep the result in the system prompt of a whole conversation.
    return [r for r in own[-1:] if r.shows_in(prompt) and (scope is None or same_person(r))]
