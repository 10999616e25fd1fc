"""A model call as the app made it, which can be edited and made again."""

from __future__ import annotations

import json
import re
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

from memtrace_plugin.attribution.model.client import ModelClient, Reply

# What shapes a reply. Anything else in a recorded request (streaming, storage, hosted search, headers) is left out.
_KEPT = ("temperature", "top_p", "stop", "response_format", "frequency_penalty", "presence_penalty")
REPLY_TOKENS = 2_000

_BULLET = re.compile(r"[ \t]*(?:(?:[-*•]|\d+[.)])[ \t]+)?")
# No text that a server accepts holds this, so it can stand in for the question while the rest is edited.
_SET_ASIDE = "\ud800"


@dataclass(frozen=True)
class RecordedCall:
    request: Mapping[str, Any]
    question: str = ""
    """Never edited, though a short memory's words may be in it."""

    @classmethod
    def of(cls, request: object, prompt: str = "", question: str = "") -> Self | None:
        """From an operation's `request` attribute, else from its prompt's text. None if neither was recorded."""
        messages = request.get("messages") if isinstance(request, Mapping) else None
        if isinstance(request, Mapping) and isinstance(messages, list) and messages:
            return cls(request, question) if all(isinstance(message, Mapping) for message in messages) else None
        return cls({"messages": [{"role": "user", "content": prompt}]}, question) if prompt else None

    def holds(self, text: str) -> bool:
        return self.swapped(text, "") != self

    def swapped(self, old: str, new: str) -> Self:
        """With `new` wherever `old` stands, also inside JSON."""
        if not old.strip():
            return self

        def swap(text: str) -> str:
            spellings = zip(_spellings(old), _spellings(new), strict=True)
            return next((text.replace(was, now) for was, now in spellings if was in text), text)

        return self._edited(swap)

    def with_line(self, line: str, after: Iterable[str] = ()) -> Self:
        """With `line` below the last of the texts `after`, set like it. If none is there, as a message of its own."""
        anchors = [spelling for text in after if text.strip() for spelling in _spellings(text)]

        def insert(text: str) -> str:
            found = [(text.rfind(anchor), len(anchor)) for anchor in anchors if anchor in text]
            if not found:
                return text
            start, size = max(found)
            bullet = _BULLET.match(text, text.rfind("\n", 0, start) + 1)
            end = (text + "\n").index("\n", start + size)
            return f"{text[:end]}\n{bullet.group() if bullet else ''}{line}{text[end:]}"

        messages = list(self.request["messages"])
        for index in reversed(range(len(messages))):
            edited = self._edited_message(messages[index], insert)
            if edited != messages[index]:
                return self._with([*messages[:index], edited, *messages[index + 1 :]])
        # Many chat templates take one system message, and only at the start.
        first = messages[0]
        if first.get("role") == "system":
            content = first.get("content") or ""
            added = f"{content}\n\n{line}" if isinstance(content, str) else [*content, {"type": "text", "text": line}]
            return self._with([{**first, "content": added}, *messages[1:]])
        return self._with([{"role": "system", "content": line}, *messages])

    def without(self, texts: Iterable[str]) -> Self:
        """With these texts gone, and the lines that held nothing else."""
        call = self
        for text in sorted(texts, key=len, reverse=True):
            call = call.swapped(text, "\0")
        emptied = re.compile(rf"^{_BULLET.pattern}\0[ \t]*(?:\n|\Z)", re.MULTILINE)
        return call._edited(lambda text: emptied.sub("", text).replace("\0", "").replace("\\u0000", ""))

    def answer(self, client: ModelClient, sample: int) -> Reply:
        """A reply in words. The model sees the app's tools and their recorded results, and may call none."""
        request = self._sendable(sample)
        return client.send({**request, "tool_choice": "none"} if "tools" in request else request, sample=sample)

    def run(self, client: ModelClient, sample: int) -> Reply:
        """A reply as the app asked for it. A tool call, as structured output may be, is read and never run."""
        request = self._sendable(sample)
        if "tools" in request and self.request.get("tool_choice"):
            request["tool_choice"] = self.request["tool_choice"]
        return client.send(request, sample=sample)

    def _sendable(self, sample: int) -> dict[str, Any]:
        recorded = self.request
        request = {name: recorded[name] for name in _KEPT if recorded.get(name) is not None}
        # A tool of any other type would be run by the server.
        tools = [tool for tool in recorded.get("tools") or () if isinstance(tool, Mapping) and "function" in tool]
        limit = recorded.get("max_tokens") or recorded.get("max_completion_tokens")
        request |= {"messages": [_in_words(message) for message in recorded["messages"]], "seed": sample}
        request |= {"max_tokens": limit if isinstance(limit, int) else REPLY_TOKENS}
        return request | ({"tools": tools} if tools else {})

    def _with(self, messages: Sequence[Mapping[str, Any]]) -> Self:
        return replace(self, request={**self.request, "messages": list(messages)})

    def _edited(self, edit: Callable[[str], str]) -> Self:
        return self._with([self._edited_message(message, edit) for message in self.request["messages"]])

    def _edited_message(self, message: Mapping[str, Any], edit: Callable[[str], str]) -> Mapping[str, Any]:
        def apply(text: str) -> str:
            before, question, after = text.rpartition(self.question) if self.question.strip() else ("", "", text)
            if not question:
                return edit(text)
            return edit(before + _SET_ASIDE + after).replace(_SET_ASIDE, question)

        content = message.get("content")
        if isinstance(content, str):
            return {**message, "content": apply(content)}
        if isinstance(content, list):
            parts = [{**part, "text": apply(part["text"])} if _is_text(part) else part for part in content]
            return {**message, "content": parts}
        return message


def _in_words(message: Mapping[str, Any]) -> Mapping[str, Any]:
    """The trace keeps no images or sound, and a server would fetch a link to one. Parts become one plain text."""
    content = message.get("content")
    if not isinstance(content, list):
        return message
    return {**message, "content": "\n".join(part["text"] if _is_text(part) else "[attachment]" for part in content)}


def _is_text(part: object) -> bool:
    return isinstance(part, Mapping) and isinstance(part.get("text"), str)


def _spellings(text: str) -> Iterator[str]:
    yield text
    yield json.dumps(text, ensure_ascii=False)[1:-1]
    yield json.dumps(text)[1:-1]
