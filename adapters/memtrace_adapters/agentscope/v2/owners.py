"""Whose conversation an agent holds, and which memories it has. An `Agent` knows only its session."""

from __future__ import annotations

from dataclasses import dataclass
from pathlib import Path
from typing import Any

from memtrace_adapters import chat


@dataclass(frozen=True, slots=True)
class Owner:
    """`user` is the person, where the app has named one."""

    scope: str
    user: str | None


def middlewares(agent: Any, kind: str) -> list[Any]:
    """The agent's middlewares of the class with this name. Importing the class could fail for lack of an extra."""
    return [each for each in agent._reply_middlewares if any(base.__name__ == kind for base in type(each).__mro__)]


def memory_folders(agent: Any) -> list[Path]:
    """Where the agent keeps memory files of its own writing."""
    return [Path(each._get_memory_dir()).absolute() for each in middlewares(agent, "AgenticMemoryMiddleware")]


def owner_of(agent: Any) -> Owner:
    """Mem0's user, else the one that the service or the app has named, else the memory folder, else the session.

    A folder of notes knows no users: every session that opens it is the same person to it.
    """
    named = [str(each._user_id).strip() for each in middlewares(agent, "Mem0Middleware")]
    if user := next(iter(named), chat.surroundings()[1]):
        return Owner(user, user)
    workspaces = [Path(each._workspace_dir).absolute() for each in middlewares(agent, "ReMeMiddleware")]
    return Owner(str(next(iter(memory_folders(agent) + workspaces), agent.state.session_id)), None)
