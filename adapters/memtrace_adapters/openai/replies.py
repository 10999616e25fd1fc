"""Read a reply, whole or streamed, and leave the app the client's own object."""

from __future__ import annotations

from collections.abc import AsyncIterator, Callable, Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any

from memtrace_adapters import chat
from memtrace_adapters.calls import Hook
from memtrace_adapters.openai.requests import as_message
from memtrace_plugin.recording.patching import guard


@dataclass(slots=True)
class Reply:
    """The first choice of a model's reply."""

    id: str | None = None
    text: str = ""
    tool_calls: list[Any] = field(default_factory=list)
    usage: dict[str, int] | None = None
    error: BaseException | None = None
    # False for a stream that its reader left, and for a body that only the app can read.
    complete: bool = True

    @property
    def words(self) -> str:
        """The reply as it will stand in the history of the next request."""
        return chat.words({"content": self.text, "tool_calls": self.tool_calls})

    def attributes(self) -> dict[str, Any]:
        """What it adds to the operation that made the call."""
        return chat.Call(reply=None if self.error else self.words, usage=self.usage).attributes()


Watcher = Callable[[Reply], None]


def follow(result: Any, watcher: Watcher, request: Mapping[str, Any]) -> None:
    """Call `watcher` once with the reply in `result`: at once, or when its stream ends."""
    wrapper = type(result).__name__
    if wrapper in ("APIResponse", "AsyncAPIResponse"):
        watcher(Reply(complete=False))
    elif request.get("stream"):
        counts_tokens = bool((request.get("stream_options") or {}).get("include_usage"))
        # `with_raw_response` caches what it parses, so the app gets this very stream.
        _tap(result.parse() if wrapper == "LegacyAPIResponse" else result, _Chunks(watcher, counts_tokens))
    else:
        watcher(_whole(result.http_response.json() if wrapper == "LegacyAPIResponse" else result))


def _whole(body: Any) -> Reply:
    if choices := chat.field(body, "choices"):
        messages = [chat.field(choices[0], "message")]
    else:
        messages = [message for item in chat.field(body, "output") or () if (message := as_message(item))]
    texts = (chat.text_of(chat.field(message, "content") or chat.field(message, "refusal")) for message in messages)
    return Reply(
        id=chat.field(body, "id"),
        text="\n".join(filter(None, texts)),
        tool_calls=[call for message in messages for call in chat.field(message, "tool_calls") or ()],
        usage=_usage(chat.field(body, "usage")),
    )


def _usage(usage: Any) -> dict[str, int] | None:
    counts = {
        name: chat.field(usage, name) or chat.field(usage, older)
        for name, older in (("input_tokens", "prompt_tokens"), ("output_tokens", "completion_tokens"))
    }
    return {name: count for name, count in counts.items() if count is not None} or None


class _Chunks:
    """Adds up a stream."""

    def __init__(self, watcher: Watcher, counts_tokens: bool) -> None:
        self._counts_tokens = counts_tokens
        self._watcher: Watcher | None = watcher
        self._reply = Reply(complete=False)
        self._parts: list[str] = []
        self._calls: dict[int, dict[str, str]] = {}

    def add(self, chunk: Any) -> None:
        with guard():
            kind = chat.field(chunk, "type")
            if kind == "response.output_text.delta":
                self._parts.append(chunk.delta)
            elif kind in ("response.completed", "response.incomplete"):
                self._reply, self._parts = _whole(chunk.response), []
            elif kind is None:
                self._add_completion(chunk)
        # Many apps leave the loop at the last chunk, and so never reach the end of the stream.
        if self._reply.complete and (self._reply.usage or not self._counts_tokens):
            self.end()

    def _add_completion(self, chunk: Any) -> None:
        self._reply.id = chat.field(chunk, "id") or self._reply.id
        self._reply.usage = _usage(chat.field(chunk, "usage")) or self._reply.usage
        for choice in chat.field(chunk, "choices") or ():
            if chat.field(choice, "index"):
                continue
            delta = chat.field(choice, "delta")
            self._parts.append(chat.text_of(chat.field(delta, "content") or chat.field(delta, "refusal")))
            self._reply.complete |= bool(chat.field(choice, "finish_reason"))
            for call in chat.field(delta, "tool_calls") or ():
                function = self._calls.setdefault(chat.field(call, "index"), {"name": "", "arguments": ""})
                for name in function:
                    function[name] += chat.field(chat.field(call, "function"), name) or ""

    def end(self, error: BaseException | None = None, *, exhausted: bool = False) -> None:
        watcher, self._watcher = self._watcher, None
        if watcher:
            with guard():
                self._reply.text += "".join(self._parts)
                self._reply.tool_calls += [{"function": function} for function in self._calls.values()]
                self._reply.complete |= exhausted
                self._reply.error = error
                watcher(self._reply)


def _tap(stream: Any, chunks: _Chunks) -> None:
    inner = stream._iterator

    def tapped() -> Iterator[Any]:
        try:
            for chunk in inner:
                chunks.add(chunk)
                yield chunk
        except Exception as error:
            chunks.end(error)
            raise
        chunks.end(exhausted=True)

    async def tapped_async() -> AsyncIterator[Any]:
        try:
            async for chunk in inner:
                chunks.add(chunk)
                yield chunk
        except Exception as error:
            chunks.end(error)
            raise
        chunks.end(exhausted=True)

    stream._iterator = tapped_async() if hasattr(inner, "__anext__") else tapped()
    stream._memtrace_chunks = chunks


def closed(stream: Any) -> Hook:
    """A stream that is closed early has said all that it will."""
    if chunks := getattr(stream, "_memtrace_chunks", None):
        chunks.end()
        yield
