"""A request to Chat Completions or to Responses, in the one form that the graph keeps."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from memtrace_adapters import chat


def chat_request(options: Any) -> dict[str, Any] | None:
    """The chat request in the client's options for an HTTP call, or None if it is a call of another kind."""
    if options.method.lower() != "post" or not isinstance(options.json_data, Mapping):
        return None
    if options.url not in ("/chat/completions", "/responses"):
        return None
    body = {**options.json_data, **(options.extra_json or {})}
    if options.url == "/responses":
        instructions, given = body.pop("instructions", None), body.pop("input", ())
        items = [{"role": "user", "content": given}] if isinstance(given, str) else given
        system = [{"role": "system", "content": instructions}] if instructions else []
        body["messages"] = [*system, *(message for item in items if (message := as_message(item)))]
    return body


def as_message(item: Any) -> dict[str, Any] | None:
    """An input or output item of the Responses API as a chat message. Reasoning has none."""
    kind, call_id = chat.field(item, "type"), chat.field(item, "call_id")
    if kind == "function_call":
        function = {"name": chat.field(item, "name"), "arguments": chat.field(item, "arguments")}
        return {"role": "assistant", "tool_calls": [{"id": call_id, "type": "function", "function": function}]}
    if kind == "function_call_output":
        return {"role": "tool", "tool_call_id": call_id, "content": chat.text_of(chat.field(item, "output"))}
    if role := chat.field(item, "role"):
        return {"role": role, "content": chat.text_of(chat.field(item, "content"))}
    return None


def person(request: Mapping[str, Any]) -> str | None:
    """The end user whom the request names."""
    named = request.get("user") or request.get("safety_identifier") or (request.get("metadata") or {}).get("user_id")
    return str(named) if named else None


def wants_json(request: Mapping[str, Any]) -> bool:
    """Whether the reply is meant for a program."""
    form = request.get("response_format") or (request.get("text") or {}).get("format") or {}
    return str(chat.field(form, "type")).startswith("json")
