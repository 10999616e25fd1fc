"""How EverOS's owners and entries appear in the graph.

Its stages run in different tasks, and may run after a restart, so each reads the one before by key and text.
"""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from typing import TYPE_CHECKING, Any

import memtrace_plugin as memtrace
from memtrace_adapters import chat

if TYPE_CHECKING:
    from memtrace_plugin.graph.kinds import OperationKind
    from memtrace_plugin.recording.handles import Operation, Variable

SYSTEM = "everos"
PROFILE_KEY = "profile"


def space_of(app: str | None, project: str | None) -> str | None:
    named = f"{app or 'default'}/{project or 'default'}"
    return None if named == "default/default" else named


def operation(
    kind: OperationKind, name: str, owner: str | None, space: str | None, session: str | None = None
) -> Operation:
    attributes = {"session": session} if session else None
    return memtrace.operation(kind, name=name, scope=owner, space=space, attributes=attributes)


def cell_text(cell: Any) -> str:
    """A cell is the run of messages between two boundaries."""
    return "\n".join(chat.line(getattr(item, "sender_id", "tool"), chat.words(item)) for item in cell.items)


def cell_owner(cell: Any) -> str | None:
    return next((item.sender_id for item in cell.items if getattr(item, "role", None) == "user"), None)


def cell_key(cell: Any) -> str:
    """Extractors are given a cell without its id."""
    return f"cell/{cell.timestamp}/{len(cell.items)}"


def read_cell(reader: Operation, cell: Any) -> Variable:
    return reader.read(cell_key(cell), cell_text(cell), kind="other", scope=cell_owner(cell) or reader.scope)


def draft_key(parent: object, text: str) -> str:
    """An extracted text has no id until it is written, only that of the cell or episode that it came from."""
    return f"{parent}/{chat.lasting_id(text)[1:9]}"


def profile_text(profile: Any) -> str:
    """One line for each item. The summary only repeats the first."""
    items = [*(chat.field(profile, "explicit_info") or ()), *(chat.field(profile, "implicit_traits") or ())]
    return "\n".join(
        str(item.get("description") or item.get("trait") or item) if isinstance(item, Mapping) else str(item)
        for item in items
    )


def hits_in(data: Any) -> Iterator[tuple[str, str]]:
    """The key and text of each memory in a search's result: the server's object, or the JSON that a client gets."""
    for episode in chat.field(data, "episodes") or ():
        yield chat.field(episode, "id"), chat.field(episode, "episode")
        for fact in chat.field(episode, "atomic_facts") or ():
            yield chat.field(fact, "id"), chat.field(fact, "content")
    for profile in chat.field(data, "profiles") or ():
        if text := profile_text(chat.field(profile, "profile_data")):
            yield PROFILE_KEY, text
    for listed, text_field in (("agent_cases", "approach"), ("agent_skills", "content")):
        for item in chat.field(data, listed) or ():
            yield chat.field(item, "id"), chat.field(item, text_field)


def context_text(data: Any) -> str:
    waiting = [chat.text_of(chat.field(each, "content")) for each in chat.field(data, "unprocessed_messages") or ()]
    return "\n".join([*(text for _, text in hits_in(data)), *waiting])
