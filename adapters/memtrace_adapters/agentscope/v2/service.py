"""The `create_app` service, which knows its user and does not tell the agent."""

from __future__ import annotations

from typing import Any

from memtrace_adapters.calls import Hook
from memtrace_plugin.recording import recorder


def for_user(service: Any, user_id: str, *_: Any, **__: Any) -> Hook:
    """Record a chat request, or a change to a knowledge base, in its user's scope."""
    with recorder.context(scope=user_id):
        yield


def name_session(*_: Any, **__: Any) -> Hook:
    """The model call that gives a session its title is no answer."""
    with recorder.suppressed():
        yield
