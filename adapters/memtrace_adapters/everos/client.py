"""The app's side of an EverOS search, which has no client library: a plain `httpx` or `requests` call.

The server records the search. This only names its result, so that the app's next prompt leads back to it.
"""

from __future__ import annotations

import json
from types import ModuleType
from typing import Any

import memtrace_plugin as memtrace
from memtrace_adapters import turns
from memtrace_adapters.calls import Hook, around
from memtrace_adapters.everos import records
from memtrace_plugin.recording import patching
from memtrace_plugin.recording.handles import Variable

_PATHS = ("/api/v1/memory/search", "/api/v2/memory/search")


def install(module: ModuleType) -> None:
    """Hook `httpx` or `requests`."""
    for sender in ("Session",) if module.__name__ == "requests" else ("Client", "AsyncClient"):
        patching.patch(module, f"{sender}.send", around(_send))


def _send(client: Any, request: Any, **options: Any) -> Hook:
    # A streamed body is the app's alone to read.
    if request.method != "POST" or options.get("stream") or not str(request.url).endswith(_PATHS):
        return
    response = yield
    try:
        asked, reply = json.loads(getattr(request, "body", None) or request.content), response.json()
        key, data, question = reply["request_id"], reply["data"], asked["query"]
    except (ValueError, LookupError, TypeError):
        return  # An error, which the server has recorded, or another service's route of the same name.
    scope = asked.get("user_id") or asked.get("agent_id")
    space = records.space_of(asked.get("app_id"), asked.get("project_id"))
    context = memtrace.variable("context", records.context_text(data), key=key, scope=scope, space=space)
    hits = [Variable("", "memory", text) for _, text in records.hits_in(data)]
    turns.recalled(memtrace.variable("query", question, scope=scope), context, hits)
