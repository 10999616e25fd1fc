"""What `Mem0Middleware` adds to the calls that the Mem0 adapter records."""

from __future__ import annotations

from typing import Any

from memtrace_adapters import turns
from memtrace_adapters.agentscope.v2 import replies
from memtrace_adapters.calls import Hook
from memtrace_adapters.mem0.records import search_settings

_THRESHOLD = {"threshold": "Mem0Middleware(threshold=)"}


def search(middleware: Any, query: str, *, top_k: int | None = None, **_: Any) -> Hook:
    """Name the middleware's limits as the ones to change. In the search tool, the model chooses how many."""
    token = search_settings.set(_THRESHOLD if top_k is not None else {"top_k": "Mem0Middleware(top_k=)", **_THRESHOLD})
    try:
        yield
    finally:
        search_settings.reset(token)


def write(middleware: Any, *_: Any, **__: Any) -> Hook:
    """The middleware joins the user's messages into one, which Mem0's adapter would take for a new one."""
    if reply := replies.current():
        with turns.made_of(reply.exchange()):
            yield
