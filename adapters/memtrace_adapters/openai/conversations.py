"""Recognise a conversation by its messages, since a chat request names none."""

from __future__ import annotations

import threading
from collections import Counter, OrderedDict, deque
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from hashlib import sha256
from typing import Any

from memtrace_adapters import chat
from memtrace_adapters.window import Window
from memtrace_plugin.recording.handles import Variable

_KEPT_PEOPLE = 512
_KEPT_PER_PERSON = 64


@dataclass(slots=True, eq=False)
class Conversation:
    """The last request of a chat, and its reply."""

    handles: dict[str, Variable | None] = field(default_factory=dict)
    window: Window | None = None
    # For the Responses API, whose server keeps the history.
    reply_id: str | None = None
    history: list[Any] = field(default_factory=list)


def entry_ids(lines: Iterable[str]) -> list[str]:
    """Name each line by its words, and by how often they have come before."""
    seen: Counter[str] = Counter()
    named = []
    for line in lines:
        named.append(f"{sha256(line.encode('utf-8', 'replace')).hexdigest()[:16]}-{seen[line]}")
        seen[line] += 1
    return named


_people: OrderedDict[tuple[str | None, ...], deque[Conversation]] = OrderedDict()
_lock = threading.Lock()


def _of(scope: str | None) -> deque[Conversation]:
    person = (chat.store(), chat.surroundings()[0], scope)
    kept = _people[person] = _people.pop(person, deque(maxlen=_KEPT_PER_PERSON))
    if len(_people) > _KEPT_PEOPLE:
        _people.popitem(last=False)
    return kept


def continued(reply_id: str, scope: str | None) -> Conversation | None:
    """The conversation that a `previous_response_id` names."""
    with _lock:
        return next((known for known in _of(scope) if known.reply_id == reply_id), None)


def closest(history: Sequence[str], scope: str | None) -> Conversation:
    """The conversation that shares the largest part of these entries, else a new one."""
    wanted = set(history)

    def likeness(known: Conversation) -> float:
        shared = len(wanted & known.handles.keys())
        return shared and shared / (len(wanted) + len(known.handles) - shared)

    with _lock:
        kept = _of(scope)
        found = max(reversed(kept), key=likeness, default=None)
        if found and likeness(found):
            kept.remove(found)
        else:
            found = Conversation()
        kept.append(found)
        return found


def open_window(history: Sequence[str], scope: str | None) -> Window:
    """A person's first window has the same key in every process, so that a restart continues its versions."""
    with _lock:
        others = any(known.window for known in _of(scope))
    return Window(f"chat-{chat.lasting_id(*history)[1:9]}" if others else "chat", scope)
