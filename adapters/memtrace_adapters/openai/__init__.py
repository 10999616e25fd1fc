"""The `openai` client: a chat with no framework, and the model calls inside an app's own operations."""

from __future__ import annotations

from types import ModuleType
from typing import Any

from memtrace_adapters.calls import Hook, around
from memtrace_adapters.openai import replies
from memtrace_adapters.openai.requests import chat_request
from memtrace_adapters.openai.watchers import watcher_for
from memtrace_plugin.recording import patching


def install(module: ModuleType) -> None:
    """Hook the one method that `create`, `parse` and `stream` all reach, with the body as it is sent."""
    patching.host(
        "openai",
        module.__version__,
        supported=">=1.50,<4",
        blind_spots="replies read through `with_streaming_response`, and the Assistants, Batch and Realtime APIs",
    )
    for client in ("SyncAPIClient", "AsyncAPIClient"):
        patching.patch("openai._base_client", f"{client}.request", around(_request))
    for stream in ("Stream", "AsyncStream"):
        patching.patch("openai._streaming", f"{stream}.close", around(replies.closed))


def _request(client: Any, cast_to: Any, options: Any, *_: Any, **__: Any) -> Hook:
    request = chat_request(options)
    if request is None:
        return
    watcher = watcher_for(request)
    try:
        result = yield
    except BaseException as error:
        watcher(replies.Reply(error=error))
        raise
    replies.follow(result, watcher, request)
