"""How Mem0's owners, memories and results appear in the graph, in every version."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from contextvars import ContextVar
from typing import TYPE_CHECKING, Any

import memtrace_plugin as memtrace
from memtrace_adapters import turns
from memtrace_plugin.recording.recorder import current

if TYPE_CHECKING:
    from memtrace_plugin.graph.kinds import OperationKind
    from memtrace_plugin.recording.handles import Operation, Variable

SYSTEM = "mem0"
_OWNERS = ("user_id", "agent_id", "run_id")

# Set by a host that passes its own limits to `search`, since that is where the user can change them.
search_settings: ContextVar[Mapping[str, str] | None] = ContextVar("memtrace_mem0_settings", default=None)


def named_ids(given: Mapping[str, Any] | None) -> dict[str, Any]:
    """The user, agent and run among a call's arguments, in a filter or in a stored row."""
    return {name: given[name] for name in _OWNERS if given and given.get(name)}


def scope_of(ids: Mapping[str, Any]) -> str | None:
    """Whose memory it is. A filter such as `{"in": [...]}` or "*" names no one person."""
    for name in _OWNERS:
        if isinstance(value := ids.get(name), str | int) and value not in ("", "*"):
            return str(value).strip()
    return None


def identity(ids: Mapping[str, Any]) -> dict[str, str]:
    """The attributes that link this scope to others."""
    named = {"user": scope_of({"user_id": ids.get("user_id")}), "session": scope_of({"run_id": ids.get("run_id")})}
    if not named["session"] and (enclosing := current()):
        # Mem0 knows the user, and the host that called it may know only a session.
        named["session"] = enclosing.attributes.get("session")
    return {name: value for name, value in named.items() if value}


def operation(kind: OperationKind, name: str, ids: Mapping[str, Any], inputs: Sequence[Variable] = ()) -> Operation:
    """An operation on the memories that `ids` select."""
    attributes = {**identity(ids), "filter": dict(ids)}
    return memtrace.operation(kind, name=name, inputs=list(inputs), scope=scope_of(ids), attributes=attributes)


def stored(key: object, text: str, scope: str | None) -> Variable:
    """A memory as it was read, which joins its write when the graph is read."""
    return memtrace.variable("memory", text, key=str(key), scope=scope, attributes={"system": SYSTEM})


def deliver(retrieval: Operation, query: Variable | None, results: Sequence[Mapping[str, Any]]) -> None:
    """Record the hits of a search or listing, and offer them to whichever adapter sees the next prompt."""
    hits = [retrieval.read(item["id"], item["memory"], scope=scope_of(item) or retrieval.scope) for item in results]
    turns.deliver(retrieval, query, hits)
