"""Which Studio run an operation belongs to, and what its messages are called there."""

from __future__ import annotations

import json
import re
from datetime import datetime
from hashlib import sha256
from pathlib import Path
from typing import TYPE_CHECKING

from memtrace_plugin.recording.handles import as_name
from memtrace_plugin.terminal import one_line
from memtrace_studio import markdown
from memtrace_studio.activity import Activity
from memtrace_studio.client import Json, Message, Run

if TYPE_CHECKING:
    from memtrace_plugin.graph.view import Node
    from memtrace_plugin.recording.handles import Variable

_MESSAGE_CHARACTERS = 20_000


def host_run(activity: Activity) -> str | None:
    """The id of the run that the app reports to Studio by itself. Registering it again would overwrite it."""
    return activity.inherited("studio_run")


def own_run(activity: Activity) -> Run:
    """One run for each of the host's sessions; where there are none, one for each scope."""
    root = activity.chain[-1]
    scope = as_name(activity.operation.scope or root.scope)
    return run_for(root.experiment, scope, activity.inherited("session"), root.started)


def run_for(experiment: str | None, scope: str | None, session: str | None = None, time: datetime | None = None) -> Run:
    if session and not experiment and _survives(session):
        # AgentScope's own spans carry the session's id, so with that id they join the run too.
        identifier = session
    else:
        identity = json.dumps([experiment, session, None if session else scope])
        identifier = f"memtrace-{sha256(identity.encode()).hexdigest()[:16]}"
    # Studio puts a project's name in its address as it is.
    project = re.sub(r"[/\\?#%]|^\.+$", "-", one_line(experiment or Path.cwd().name or "MemTrace", 60))
    # A session's id is often a UUID, and Studio's list of runs is narrow.
    parts = (re.sub(r"(?<=^[0-9a-f]{8})[0-9a-f-]{24,}$", "", part) for part in dict.fromkeys([scope, session]) if part)
    name = " · ".join(one_line(part, 24) for part in parts)
    return Run(identifier, project, name or "shared", timestamp(time)[:19])


def _survives(identifier: str) -> bool:
    """Whether it fits in Studio's addresses, and is not turned into a number when Studio reads it from a span."""
    try:
        json.loads(identifier)
    except ValueError:
        return re.fullmatch(r"\w[\w.:-]{0,99}", identifier, re.ASCII) is not None
    return False


def timestamp(time: datetime | None) -> str:
    """On the clock of the conversation, in the form that AgentScope sends."""
    return (time or datetime.now()).replace(tzinfo=None).isoformat(" ", "milliseconds")


def reply_id(run: str, variable: str) -> str:
    """Studio's ids are global, so ours start with the run's."""
    return f"{run}/{variable}"


def variable_of(run: str, message: str) -> str | None:
    """The variable that `reply_id` was given, or None for a message that the host pushed."""
    return message.removeprefix(f"{run}/") if message.startswith(f"{run}/") else None


def chat_message(run: str, variable: Variable | Node, agent: str | None = None) -> Message:
    """A message, question or answer, in a bubble of its own."""
    role = "assistant" if variable.kind == "answer" else str(variable.attributes.get("role", "user"))
    name = variable.speaker or (agent if role == "assistant" else variable.scope if role == "user" else None) or role
    text = variable.text if len(variable.text) <= _MESSAGE_CHARACTERS else f"{variable.text[:_MESSAGE_CHARACTERS]}…"
    identifier = reply_id(run, variable.id)
    content: str | list[Json] = markdown.paragraphs(text)
    if role == "tool":
        content = [{"type": "tool_result", "id": identifier, "name": name, "output": markdown.inline(text)}]
    return Message(
        identifier, identifier, name, "user" if role == "user" else "assistant", content, timestamp(variable.time)
    )
