"""Whose a model call is: another adapter's, the enclosing operation's, or a turn of a plain chat."""

from __future__ import annotations

from functools import partial
from typing import Any

from memtrace_adapters import chat, turns
from memtrace_adapters.openai.exchange import Exchange
from memtrace_adapters.openai.replies import Reply, Watcher
from memtrace_plugin.recording import recorder
from memtrace_plugin.recording.handles import Operation


def watcher_for(request: dict[str, Any]) -> Watcher:
    """Record what is known before the call, and return what records its reply."""
    if claims := chat.claims():
        for call in claims:
            call.request, call.reply, call.usage, call.error = request, None, None, None
        return partial(_fill_claims, claims)
    enclosing = recorder.current()
    if enclosing is None:
        return Exchange(request).finish
    if turns.current() and enclosing.attributes.get("turn"):
        return partial(_fill_claims, ())
    described = chat.Call(request).attributes()
    if enclosing.ended or request.get("stream") or "request" in enclosing.attributes:
        # An operation holds one call, and a stream may outlast it.
        return partial(_end_child, recorder.operation("other", name="openai.chat", attributes=described))
    enclosing.attributes.update(described)
    return partial(_fill_operation, enclosing)


def _fill_claims(claims: tuple[chat.Call, ...], reply: Reply) -> None:
    for call in claims:
        call.error, call.usage = reply.error, reply.usage
        call.reply = reply.words if reply.complete and not reply.error else None


def _fill_operation(operation: Operation, reply: Reply) -> None:
    if reply.error is None:
        operation.attributes.update(reply.attributes())
        return
    # The app may catch the error and try again, so it is the call that failed and not yet the operation.
    described = {name: operation.attributes.pop(name, None) for name in ("model", "request")}
    recorder.operation("other", name="openai.chat", attributes=described).finish(reply.error)


def _end_child(operation: Operation, reply: Reply) -> None:
    operation.attributes.update(reply.attributes())
    operation.finish(reply.error)
