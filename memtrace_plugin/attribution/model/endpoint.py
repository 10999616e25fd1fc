"""An OpenAI-compatible server, with the ways in which such servers differ and fail."""

from __future__ import annotations

import os
import time
from collections.abc import Mapping
from typing import Any

from pydantic import BaseModel

from memtrace_plugin.errors import InputError
from memtrace_plugin.recording.recorder import suppressed

# The openai client does the waiting: it backs off on rate limits, time-outs and server errors, and obeys Retry-After.
RETRIES = 4
TIMEOUT_SECONDS = 600.0
# How long a server that gave no answer at all is left alone, so that a batch does not wait for it once a case.
REST_SECONDS = 60.0

# What a server's complaint may mention, and the simpler request to try next. Order matters within one parameter.
_FALLBACKS = {
    "json_object": ("response_format", "json_schema", "schema", "grammar"),
    "no_format": ("response_format", "json_object", "json mode", "schema", "grammar"),
    "max_completion_tokens": ("max_completion_tokens",),
    "no_temperature": ("temperature",),
    "no_seed": ("seed",),
}


class ModelError(InputError):
    """The model could not be asked. The message says what to do."""


class Reply(BaseModel, frozen=True):
    text: str
    """What the model wrote. If it only called a tool, that call's arguments: the tool is never run."""
    cut_off: bool = False
    input_tokens: int = 0
    output_tokens: int = 0


class Endpoint:
    """Sends chat requests to one model, and remembers which parameters its server refused."""

    def __init__(
        self,
        model: str,
        base_url: str | None = None,
        api_key: str | None = None,
        *,
        retries: int = RETRIES,
        timeout: float = TIMEOUT_SECONDS,
    ) -> None:
        import openai  # Half a second, which a diagnosis with no model should not pay.

        base_url = base_url or os.environ.get("OPENAI_BASE_URL") or None
        api_key = api_key or os.environ.get("OPENAI_API_KEY")
        if not (api_key or base_url):
            raise ModelError("MEMTRACE_MODEL needs a key: set MEMTRACE_API_KEY, or MEMTRACE_BASE_URL if it is local.")
        if base_url and not base_url.lower().startswith(("http://", "https://")):
            raise ModelError("MEMTRACE_BASE_URL must start with http:// or https://, as in http://127.0.0.1:8080/v1.")
        self.model = model
        # A local server needs no key, but the client insists on one.
        self._openai = openai.OpenAI(base_url=base_url, api_key=api_key or "none", max_retries=retries, timeout=timeout)
        # Without any password in it, since messages show it.
        self.url = str(self._openai.base_url.copy_with(userinfo=b"", query=None))
        self._fallbacks: set[str] = set()
        self._silence, self._resting_until = "", 0.0

    def complete(self, request: Mapping[str, Any]) -> Reply:
        import openai

        if time.monotonic() < self._resting_until:
            raise ModelError(self._silence)
        fallbacks = set(self._fallbacks)
        while True:
            sent = _simplified(request, fallbacks)
            try:
                # Our own calls do not belong in the trace of an app that diagnoses itself.
                with suppressed():
                    completion = self._openai.chat.completions.create(model=self.model, **sent)
            except openai.APIStatusError as error:
                fallback = _fallback(error.status_code, error.message, request, fallbacks)
                if fallback is None:
                    raise ModelError(self._refusal(error.status_code, error.message)) from error
                fallbacks.add(fallback)
            except openai.APIConnectionError as error:
                slow = f"{self.model} at {self.url} timed out: try again, or use a faster model."
                self._silence = slow if isinstance(error, openai.APITimeoutError) else self._unreachable()
                self._resting_until = time.monotonic() + REST_SECONDS
                raise ModelError(self._silence) from error
            except (openai.APIError, ValueError) as error:
                raise ModelError(self._unreachable()) from error
            else:
                # Only what led to a reply is kept: a request that fails whatever we drop teaches nothing.
                self._fallbacks |= fallbacks
                return self._reply(completion)

    def _reply(self, completion: Any) -> Reply:
        try:
            choice = completion.choices[0]
            calls = choice.message.tool_calls
            return Reply(
                text=choice.message.content or (calls[0].function.arguments if calls else ""),
                cut_off=choice.finish_reason == "length",
                input_tokens=getattr(completion.usage, "prompt_tokens", None) or 0,
                output_tokens=getattr(completion.usage, "completion_tokens", None) or 0,
            )
        except (AttributeError, LookupError, TypeError, ValueError) as error:  # The client does not validate a body.
            raise ModelError(self._unreachable()) from error

    def _unreachable(self) -> str:
        return f"No chat completion came from {self.url}: start the server, or correct MEMTRACE_BASE_URL."

    def _refusal(self, status: int, message: str) -> str:
        if status in (401, 403):  # The server's own words may repeat the key.
            return f"{self.url} refused the key: correct MEMTRACE_API_KEY."
        if status == 404:
            return f"{self.url} does not serve {self.model}: correct MEMTRACE_MODEL or MEMTRACE_BASE_URL."
        if status == 429:
            return f"{self.url} still limits the rate after several tries: run again later, as replies are cached."
        return f"{self.url} failed the request ({' '.join(message.split())[:300]}): check the server and the model."


def _fallback(status: int, complaint: str, request: Mapping[str, Any], tried: set[str]) -> str | None:
    """The next simplification that changes the request in the way that the server asks."""
    if status not in (400, 422, 500, 501):
        return None
    sent = _simplified(request, tried)
    untried = [name for name in _FALLBACKS if _simplified(request, tried | {name}) != sent]
    named = [name for name in untried if any(word in complaint.lower() for word in _FALLBACKS[name])]
    # Many servers refuse a response format without saying so.
    guessed = [name for name in untried if name in ("json_object", "no_format") and status != 500]
    return next(iter(named + guessed), None)


def _simplified(request: Mapping[str, Any], fallbacks: set[str]) -> dict[str, Any]:
    sent = dict(request)
    if "no_format" in fallbacks:
        sent.pop("response_format", None)
    if "json_object" in fallbacks and "json_schema" in (sent.get("response_format") or ()):
        sent["response_format"] = {"type": "json_object"}
    if "max_completion_tokens" in fallbacks and "max_tokens" in sent:
        sent["max_completion_tokens"] = sent.pop("max_tokens")
    if "no_temperature" in fallbacks:
        sent.pop("temperature", None)
    if "no_seed" in fallbacks:
        sent.pop("seed", None)
    return sent
