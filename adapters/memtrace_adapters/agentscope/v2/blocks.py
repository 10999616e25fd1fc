"""AgentScope's messages and their blocks as text."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from typing import Any

from memtrace_adapters import chat

_CACHE_COUNTS = ("cache_input_tokens", "cache_creation_input_tokens")


def text_of(block: Any) -> str:
    """The words in one block."""
    # Nearly every block is one of these, and the whole history passes through here at each step.
    if block.type == "text":
        return str(block.text)
    if block.type == "hint" and isinstance(block.hint, str):
        return block.hint
    return chat.text_of(block)


def words(content: Iterable[Any]) -> str:
    """All that a message's or a response's blocks say, tool calls included."""
    return "\n".join(text for block in content if (text := text_of(block)))


def name_of(block: Any) -> str:
    """What tells a block from all others. A tool call and its result share an id."""
    return f"{block.type}:{block.id}"


def lines(messages: Iterable[Any]) -> Iterator[tuple[Any, Any, str]]:
    """Each block that says something, with its message and as a line of a prompt."""
    for message in messages:
        for block in message.content:
            if text := text_of(block):
                yield message, block, chat.line("tool" if block.type == "tool_result" else message.name, text)


def as_request(model: Any, messages: Iterable[Any], tools: Any = None) -> dict[str, Any]:
    """A call in OpenAI's form, for a provider whose client is not traced."""
    sent = [
        {"role": message.role if block.type in ("text", "tool_call") else "user", "content": text_of(block)}
        for message, block, _ in lines(messages)
    ]
    return {"model": model.model, "messages": sent} | ({"tools": tools} if tools else {})


def usage_of(response: Any) -> dict[str, int] | None:
    """The tokens that a model's response reports."""
    if not (usage := response.usage):
        return None
    # Some providers leave the tokens that they read from a cache, or wrote to it, out of the input.
    cached = {name: count for name in _CACHE_COUNTS if (count := getattr(usage, name))}
    return {"input_tokens": usage.input_tokens, "output_tokens": usage.output_tokens, **cached}
