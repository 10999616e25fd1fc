"""Chat messages as text, and the rule that keeps one model call from being recorded twice."""

import time
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass
from functools import lru_cache
from hashlib import sha256
from typing import Any

from memtrace_plugin.recording import recorder
from memtrace_plugin.recording.handles import Variable, ambient

_TEMPLATE_SECONDS = 10


@dataclass(slots=True)
class Call:
    """The last model call in a claimed block, as its client saw it. A stream leaves only its request."""

    request: dict[str, Any] | None = None
    reply: str | None = None
    usage: dict[str, int] | None = None
    error: BaseException | None = None

    def attributes(self) -> dict[str, Any]:
        """What is known of the call, under the names that an operation gives it."""
        model = (self.request or {}).get("model")
        known = {"model": model, "request": self.request, "reply": self.reply, "usage": self.usage}
        return {name: value for name, value in known.items() if value is not None}


_claims: ContextVar[tuple[Call, ...]] = ContextVar("memtrace_claims", default=())


@contextmanager
def claimed() -> Iterator[Call]:
    """Tell the adapters of model clients that the caller records the model calls made in this block."""
    call = Call()
    token = _claims.set((*_claims.get(), call))
    try:
        yield call
    finally:
        _claims.reset(token)


def claims() -> tuple[Call, ...]:
    """The claims on the model call that is about to be made, for the client's adapter to fill."""
    return _claims.get()


def field(item: Any, name: str) -> Any:
    """A field of a message or block, which apps pass as a mapping or as the client's own object."""
    return item.get(name) if isinstance(item, Mapping) else getattr(item, name, None)


def text_of(content: Any) -> str:
    """The words in a message's content: a string, or blocks in OpenAI's or AgentScope's form."""
    if content is None or isinstance(content, str):
        return content or ""
    blocks = content if isinstance(content, list | tuple) else [content]
    return "\n".join(text for block in blocks if (text := _block_text(block)))


def _block_text(block: Any) -> str:
    if isinstance(block, str):
        return block
    kind = field(block, "type")
    if isinstance(text := field(block, "text") or field(block, "refusal"), str):
        return text
    if kind in ("tool_use", "tool_call"):
        return f"{field(block, 'name')}({field(block, 'input')})"
    if kind == "tool_result":
        return text_of(field(block, "output") or field(block, "content"))
    if kind == "hint":
        return text_of(field(block, "hint"))
    # Reasoning is not sent back to the model, and media would be megabytes of base64.
    return "" if kind in (None, "text", "thinking") else f"[{kind}]"


def words(message: Any) -> str:
    """All that an OpenAI-style message says, its tool calls included."""
    functions = (field(call, "function") for call in field(message, "tool_calls") or ())
    calls = [f"{field(function, 'name')}({field(function, 'arguments')})" for function in functions if function]
    return "\n".join(part for part in (text_of(field(message, "content")), *calls) if part)


def speaker(message: Any) -> str:
    """Who an OpenAI-style message is from."""
    return str(field(message, "name") or field(message, "role"))


def line(speaker: str, text: str) -> str:
    """One message as it stands in a prompt or a window."""
    return f"{speaker}: {text}"


def render(messages: Iterable[Any]) -> str:
    """OpenAI-style messages as the text of one prompt."""
    return "\n".join(line(speaker(message), words(message)) for message in messages)


def surroundings() -> tuple[str | None, str | None]:
    """The experiment and the scope that a record made here would inherit."""
    around, writer = ambient.get(), recorder.writer
    experiment = around.experiment or (writer.experiment if writer else None)
    return experiment, None if around.scope is ... else around.scope


def store() -> str | None:
    """Where records go now. A handle that was kept from another store names nothing in this one."""
    return recorder.writer.location.address if recorder.writer else None


def lasting_id(*parts: object) -> str:
    """An id that every process of this experiment gives to the variable that `parts` describe."""
    return "c" + sha256(repr((surroundings()[0], *parts)).encode("utf-8", "replace")).hexdigest()[:20]


def template(key: str, text: str, setting: str | None = None, *, scope: str | None = None) -> Variable:
    """A prompt's fixed text, recorded once however often it is used. `setting` is what changes it."""
    if not recorder.recording():
        return recorder.variable("template", text, key=key)
    # Recorded anew now and then, in case the store has been pruned since.
    moment = (recorder.writer, surroundings()[0], int(time.monotonic()) // _TEMPLATE_SECONDS)
    return _template(moment, key, text, setting, scope)


@lru_cache(maxsize=256)
def _template(_moment: object, key: str, text: str, setting: str | None, scope: str | None) -> Variable:
    attributes = {"setting": setting} if setting else None
    identity = lasting_id("template", scope, key, text)
    return recorder.variable("template", text, key=key, scope=scope, attributes=attributes, id=identity)
