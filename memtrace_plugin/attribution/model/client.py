"""One cached, retrying client for every call that we make to a language model."""

from __future__ import annotations

import copy
import hashlib
import json
import math
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self, TypeVar

from pydantic import BaseModel, ValidationError

from memtrace_plugin import settings
from memtrace_plugin.attribution.diagnosis import Tokens
from memtrace_plugin.attribution.model.endpoint import Endpoint, ModelError, Reply
from memtrace_plugin.attribution.model.prompts import render
from memtrace_plugin.attribution.model.structured import parse, response_format
from memtrace_plugin.files import replacing

__all__ = ["BudgetSpent", "MalformedReply", "Message", "Meter", "ModelClient", "ModelError", "Reply", "estimate_tokens"]

Message = Mapping[str, Any]
Shape = TypeVar("Shape", bound=BaseModel)


class BudgetSpent(ModelError):
    """The next call would pass the token budget, so it was not made."""


class MalformedReply(ModelError):
    """The model replied twice, and neither reply had the shape asked for."""


@dataclass
class Meter:
    """Tokens that one piece of work took. A cached reply counts as it did when new, so a rerun takes the same path."""

    budget: int | None = None
    input_tokens: int = 0
    output_tokens: int = 0
    calls: int = 0
    cached_calls: int = 0

    @property
    def total(self) -> int:
        return self.input_tokens + self.output_tokens

    @property
    def tokens(self) -> Tokens:
        return Tokens(input=self.input_tokens, output=self.output_tokens, calls=self.calls)


def estimate_tokens(text: str) -> int:
    """A little over what tokenizers give: three bytes a token, which is one Chinese character."""
    return len(text.encode("utf-8", "replace")) // 3 + 1


class ModelClient:
    """Asks one model. The same request gets the same reply from `cache_folder`, if there is one."""

    def __init__(self, endpoint: Endpoint, cache_folder: Path | None = None) -> None:
        self.endpoint = endpoint
        self.cache_folder = cache_folder
        self.meters = [Meter()]

    @classmethod
    def from_settings(cls, cache_folder: Path | None = None) -> Self | None:
        """The client for MEMTRACE_MODEL, or None if that is not set: an OpenAI key alone sends nothing anywhere."""
        model = settings.text("MEMTRACE_MODEL")
        if not model:
            return None
        endpoint = Endpoint(model, settings.text("MEMTRACE_BASE_URL"), settings.text("MEMTRACE_API_KEY"))
        return cls(endpoint, cache_folder)

    @property
    def model(self) -> str:
        return self.endpoint.model

    @property
    def meter(self) -> Meter:
        return self.meters[-1]

    @property
    def remaining(self) -> float:
        """Tokens left under the tightest budget."""
        return min((meter.budget - meter.total for meter in self.meters if meter.budget is not None), default=math.inf)

    def metered(self, budget: int | None = None) -> Self:
        """A client with a new meter and budget, whose calls also count on this one's."""
        inner = copy.copy(self)
        inner.meters = [*self.meters, Meter(budget)]
        return inner

    def chat(self, messages: Sequence[Message], *, max_tokens: int = 1024, sample: int = 0) -> Reply:
        """A plain reply, at temperature 0."""
        return self.send({"messages": list(messages), "temperature": 0, "max_tokens": max_tokens}, sample=sample)

    def structured(
        self,
        messages: Sequence[Message],
        shape: type[Shape],
        *,
        max_tokens: int = 1024,
        schema: Mapping[str, Any] | None = None,
    ) -> Shape:
        """A reply of the given shape, which the messages should describe too, since not every server takes a schema.

        `schema` narrows what the server may write. A cut-off or malformed reply is asked for once more.
        """
        request = {"temperature": 0, "response_format": response_format(shape, schema)}
        for _ in range(2):
            reply = self.send({**request, "messages": list(messages), "max_tokens": max_tokens})
            try:
                return parse(reply.text, shape)
            except ValueError as error:
                problem = "it was cut off" if reply.cut_off else str(error)
            messages = [*messages, {"role": "user", "content": render("again", problem=problem)}]
            if reply.cut_off:
                # A reasoning model can spend the whole limit before it writes a word.
                room = self.remaining - _request_tokens({"messages": messages})
                max_tokens = int(max(max_tokens, min(4 * max_tokens, room)))
        raise MalformedReply(f"{self.model} gave no usable reply ({problem}): try a stronger model.")

    def send(self, request: Mapping[str, Any], *, sample: int = 0) -> Reply:
        """The reply to a chat request, from this client's model. Each `sample` is a separate draw."""
        if _request_tokens(request) + (request.get("max_tokens") or 0) > self.remaining:
            raise BudgetSpent("The token budget ran out: raise it to go further.")
        path = self._cache_path(request, sample)
        reply = _load(path) if path else None
        cached = reply is not None
        if reply is None:
            reply = self.endpoint.complete(request)
            if not reply.input_tokens:  # Some servers report no usage, and a budget must still run out.
                counts = {"input_tokens": _request_tokens(request), "output_tokens": estimate_tokens(reply.text)}
                reply = reply.model_copy(update=counts)
            if path:
                _save(path, reply)
        for meter in self.meters:
            meter.input_tokens += reply.input_tokens
            meter.output_tokens += reply.output_tokens
            meter.calls += 1
            meter.cached_calls += cached
        return reply

    def _cache_path(self, request: Mapping[str, Any], sample: int) -> Path | None:
        if self.cache_folder is None:
            return None
        identity = json.dumps([self.endpoint.url, self.model, request, sample], sort_keys=True)
        return self.cache_folder / "replies" / f"{hashlib.sha256(identity.encode()).hexdigest()}.json"


def _request_tokens(request: Mapping[str, Any]) -> int:
    return estimate_tokens(json.dumps([request["messages"], request.get("tools")], ensure_ascii=False))


def _load(path: Path) -> Reply | None:
    try:
        return Reply.model_validate_json(path.read_bytes())
    except (OSError, ValidationError):
        return None


def _save(path: Path, reply: Reply) -> None:
    # A cache that cannot be written costs a repeated call later, never the reply that was just paid for.
    with suppress(OSError, ValueError):
        path.parent.mkdir(parents=True, exist_ok=True)
        with replacing(path) as file:
            file.write(reply.model_dump_json())
