"""Any value of the app's, made safe to keep: a redacted copy in plain JSON, within the limits."""

import math
import re
from collections.abc import Mapping
from datetime import date
from enum import Enum
from hashlib import sha256
from typing import Any

from memtrace_plugin.graph.limits import ITEMS, NAME_BYTES, NESTING, TEXT_CHARACTERS, encodable
from memtrace_plugin.store.redaction import REDACTED, is_secret_name, redact, rules_in_force

TOO_DEEP = "[cut: nested too deeply]"
_KEPT = frozenset({
    "type", "id", "kind", "scope", "experiment", "space", "key", "speaker", "name", "status", "parent", "run", "case",
    "answer", "inputs", "outputs", "retires", "time", "started", "ended",
})  # fmt: skip
_LISTS, _MAPPINGS = (list, tuple, set, frozenset), (dict, Mapping)
_REMEMBERED = 2_000_000
_DATA_URL = re.compile(r"data:([\w.+/-]{1,80});base64,([A-Za-z0-9+/=]{256,})")


def _shown(value: object) -> str:
    if isinstance(value, bytes | bytearray | memoryview):
        return f"[{len(value)} bytes]"
    try:
        return str.__str__(value) if isinstance(value, str) else str(value)
    except Exception:
        return f"[{type(value).__name__} that cannot be shown]"


def clean_text(value: object) -> str:
    text = value if type(value) is str else "" if value is None else _shown(value)
    if ";base64," in text:
        text = _DATA_URL.sub(lambda match: f"[{match[1]}, {len(match[2]) * 3 // 4} bytes]", text)
    if len(text) > TEXT_CHARACTERS:
        kept = TEXT_CHARACTERS // 2
        text = f"{text[:kept]}[cut: {len(text) - kept} more characters]"
    return encodable(redact(text))


def clean_name(value: object) -> str:
    """An id, key or scope. One that had to be changed ends in its digest, so that it stays apart from others."""
    name = value if type(value) is str else _shown(value)
    safe = encodable(name).replace("\0", "\ufffd")
    if safe == name and (len(name) <= NAME_BYTES // 4 or len(name.encode()) <= NAME_BYTES):
        return name
    return f"{safe[:100]}~{sha256(name.encode('utf-8', 'surrogatepass')).hexdigest()[:16]}"


def clean(value: object) -> Any:
    return _Copy().of(value, 0)


def clean_record(fields: Mapping[str, Any]) -> dict[str, Any]:
    """A validated record. Its ids and times stay as they are, since other records join on them."""
    kept = {name: value for name, value in fields.items() if name in _KEPT}
    kept.update(clean({name: value for name, value in fields.items() if name not in _KEPT}))
    if isinstance(kept.get("error"), str):
        kept["error"] = clean_error(kept["error"])
    return kept


def clean_error(error: object) -> str:
    text = f"{type(error).__name__}: {_shown(error)}".removesuffix(": ") if isinstance(error, BaseException) else error
    return clean_text(text).replace("\0", "\ufffd")


class _Cleaned(dict[str, str]):
    """Strings that attributes held lately. A request repeats its whole history, and its names, at every call."""

    def __init__(self, rules: object) -> None:
        self.rules, self.size = rules, 0

    def __missing__(self, text: str) -> str:
        self.size += len(text) + 100
        if self.size > _REMEMBERED:
            self.clear()
            self.size = 0
            return clean_text(text)
        cleaned = self[text] = clean_text(text)
        return cleaned


_cleaned = _Cleaned(None)


class _Copy:
    """Counts what it has copied, so that a value that holds itself many times over still ends."""

    def __init__(self) -> None:
        global _cleaned
        if (rules := rules_in_force()) != _cleaned.rules:
            _cleaned = _Cleaned(rules)
        self.cleaned = _cleaned
        self.left = ITEMS
        self.open: set[int] = set()

    def of(self, value: Any, depth: int) -> Any:
        kind = type(value)
        if kind is str:
            return self.cleaned[value]
        if value is None or kind is bool:
            return value
        if kind is int:
            return value if value.bit_length() <= 4096 else f"[a number of {value.bit_length()} bits]"
        if kind is float:
            return value if math.isfinite(value) else None
        if depth > NESTING or id(value) in self.open:
            return TOO_DEEP
        self.open.add(id(value))
        try:
            return self._container(value, depth + 1)
        except Exception:
            return clean_text(value)
        finally:
            self.open.discard(id(value))

    def _container(self, value: Any, depth: int) -> Any:
        listed = isinstance(value, _LISTS)
        if listed or isinstance(value, _MAPPINGS):
            self.left -= len(value)
            if self.left < 0:
                return f"[cut: {len(value)} more items]"
            if listed:
                return [self.of(item, depth) for item in value]
            copy, cleaned = {}, self.cleaned
            for key, item in value.items():
                name = (
                    (key if len(key) < 20 and key.isascii() else cleaned[key]) if type(key) is str else clean_text(key)
                )
                if is_secret_name(name) and _holds_text(item):
                    copy[name] = REDACTED
                else:
                    copy[name] = cleaned[item] if type(item) is str else self.of(item, depth)
            return copy
        if isinstance(value, Enum):
            return self.of(value.value, depth)
        if isinstance(value, date):
            return value.isoformat()
        # Pydantic's models, and NumPy's numbers and arrays.
        for method in ("model_dump", "tolist"):
            if hasattr(type(value), method):
                return self.of(getattr(value, method)(), depth)
        return clean_text(value)


def _holds_text(value: object) -> bool:
    """A tool's JSON Schema may describe a field named `password`: that is a mapping, and no secret."""
    return not (value is None or isinstance(value, bool) or (isinstance(value, Mapping) and "type" in value))
