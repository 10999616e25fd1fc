"""What Mem0's model, vector store and reranker are asked, whichever providers the app configured."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any

from memtrace_adapters.calls import Hook, around
from memtrace_plugin.recording import patching

Watcher = Callable[..., Hook]

_METHODS = {"llm": ("generate_response",), "vector_store": ("search", "get"), "reranker": ("rerank",)}
_watchers: ContextVar[dict[str, Watcher] | None] = ContextVar("memtrace_mem0_watchers", default=None)
_hooked: set[type] = set()


@contextmanager
def watching(memory: Any, **watchers: Watcher) -> Iterator[None]:
    """Within this block, run each hook around the method of that name on `memory`'s parts."""
    for part, methods in _METHODS.items():
        provider = type(getattr(memory, part, None))
        if provider not in _hooked:
            _hooked.add(provider)
            for method in methods:
                if hasattr(provider, method):
                    patching.patch(provider, method, around(_forward(method)))
    token = _watchers.set(watchers)
    try:
        yield
    finally:
        _watchers.reset(token)


def _forward(method: str) -> Watcher:
    def hook(*args: Any, **kwargs: Any) -> Hook:
        if watcher := (_watchers.get() or {}).get(method):
            # A provider may be a subclass that calls its parent, or may use another one inside.
            token = _watchers.set(None)
            try:
                yield from watcher(*args, **kwargs)
            finally:
                _watchers.reset(token)

    return hook


def model_name(llm: Any) -> str | None:
    """AgentScope and LangChain put a model object where the other providers put its name."""
    model = getattr(getattr(llm, "config", None), "model", None)
    names = (model, getattr(model, "model_name", None), getattr(model, "model", None))
    return next((name for name in names if isinstance(name, str)), None)
