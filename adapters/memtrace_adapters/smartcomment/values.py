"""The words inside a node's value, which is a string whose encoding smartcomment does not record."""

import ast
import json
import re
import warnings
from collections.abc import Iterator
from dataclasses import dataclass
from datetime import datetime
from typing import Any

_SPOKEN = re.compile(r"Speaker .*? \(role: \w+\) says: (.*?)(?:\nTimestamp: [^\n]*)?", re.DOTALL)
_FOOTER = "\nBelow is this message's metadata:\n"
_TEXT_FIELDS = ("memory", "content", "text", "data")
_ID_FIELDS = ("event_id", "id")


@dataclass(frozen=True, slots=True)
class Message:
    """A turn. `content` is what the memory system was handed, and `text` what the person said."""

    content: str
    text: str
    speaker: str | None = None
    role: str | None = None
    time: str | None = None


def decode(value: str) -> Any:
    """The object that `json.dumps` or `repr` wrote as `value`; bare text is returned as it is."""
    if len(value) < 2 or value[0] + value[-1] not in ("''", '""', "[]", "{}", "()"):
        return value
    if value[0] in "'\"" and "\\" not in value:
        return value if value[0] in value[1:-1] else value[1:-1]
    try:
        return json.loads(value)
    except (ValueError, RecursionError):
        pass
    try:
        with warnings.catch_warnings(action="ignore"):
            decoded = ast.literal_eval(value)
    except (ValueError, SyntaxError, TypeError, MemoryError, RecursionError):
        return value
    return decoded if isinstance(decoded, str | list | tuple | dict) else value


def text_of(value: str) -> str:
    """A value as text: a string without its quotes and escapes, a list of strings a line each."""
    decoded = decode(value)
    if isinstance(decoded, str):
        return decoded
    if isinstance(decoded, list | tuple) and all(isinstance(item, str) for item in decoded):
        return "\n".join(decoded)
    try:
        # Written again so that escaped characters become words that can be searched.
        return json.dumps(decoded, ensure_ascii=False)
    except (TypeError, ValueError):
        return value


def strings_in(decoded: Any) -> Iterator[str]:
    """Every string in a decoded value, at any depth."""
    waiting = [decoded]
    while waiting:
        item = waiting.pop()
        if isinstance(item, str):
            yield item
        elif isinstance(item, dict | list | tuple):
            waiting.extend(item.values() if isinstance(item, dict) else item)


def timestamp(value: object) -> str | None:
    """An ISO time, or None for anything else."""
    try:
        return datetime.fromisoformat(value).isoformat() if isinstance(value, str) else None
    except ValueError:
        return None


def message(value: str) -> Message:
    """A message, without the lines about its speaker that MemBase's layers wrap it in."""
    decoded = decode(value)
    if not isinstance(decoded, dict) or not isinstance(content := decoded.get("content"), str):
        return Message(text_of(value), text_of(value))
    spoken = _SPOKEN.fullmatch(content)
    text = spoken[1] if spoken else content.rpartition(_FOOTER)[0] if _FOOTER in content else content
    speaker, role = (str(decoded[name]) if decoded.get(name) else None for name in ("name", "role"))
    return Message(content, text, speaker, role, timestamp(decoded.get("timestamp")))


def memory_text(value: str) -> str | None:
    """The part of a stored memory that a model is shown. None for a unit that holds only raw turns so far."""
    decoded = decode(value)
    if not isinstance(decoded, dict):
        return decoded if isinstance(decoded, str) else text_of(value)
    if "episode" in decoded:
        return f"{decoded.get('subject') or ''}: {decoded['episode']}" if decoded["episode"] else None
    return next((decoded[name] for name in _TEXT_FIELDS if isinstance(decoded.get(name), str)), text_of(value))


def memory_id(decoded: Any) -> str | None:
    """The memory system's own id for a decoded memory."""
    if not isinstance(decoded, dict):
        return None
    return next((str(decoded[name]) for name in _ID_FIELDS if decoded.get(name) is not None), None)


def ranking(value: str) -> dict[str, float | None]:
    """Ids and scores, best first, if the value is a list of search results."""
    decoded = decode(value) if value.startswith("[") else None
    if not isinstance(decoded, list):
        return {}
    scores = ((memory_id(item), item) for item in decoded)
    return {
        key: item.get("score") if isinstance(item.get("score"), int | float) else None for key, item in scores if key
    }
