"""Hooks on the methods that read Mem0's store."""

from __future__ import annotations

from collections.abc import Sequence
from contextvars import ContextVar
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import memtrace_plugin as memtrace
from memtrace_adapters import chat
from memtrace_adapters.calls import Hook
from memtrace_adapters.mem0 import records
from memtrace_adapters.mem0.providers import watching

if TYPE_CHECKING:
    from memtrace_plugin.recording.handles import Operation

_SETTINGS = {"top_k": "Memory.search(limit=)", "threshold": "Memory.search(threshold=)"}


@dataclass(slots=True)
class _Ranking:
    """What happened between the vector store and the result."""

    operation: Operation
    rows: Sequence[Any] = ()
    passed: frozenset[str] = frozenset()

    def searched(self, *_: Any, **__: Any) -> Hook:
        self.rows = yield

    def reranked(self, *_: Any, **__: Any) -> Hook:
        try:
            yield
        except Exception as error:
            with memtrace.operation("other", name="mem0.rerank") as rerank:
                rerank.fail(error)
            raise

    def candidates(self, kept: set[str]) -> list[dict[str, Any]]:
        def cut(key: str) -> str | None:
            return None if key in kept else "rerank" if key in self.passed else "threshold"

        return [{"key": str(row.id), "score": row.score, "cut": cut(str(row.id))} for row in self.rows]


_ranking: ContextVar[_Ranking | None] = ContextVar("memtrace_mem0_ranking", default=None)


def search(memory: Any, query: str, **options: Any) -> Hook:
    """Record a search with its candidates."""
    with records.operation("retrieve", "mem0.search", _owner(options)) as operation:
        asked = memtrace.variable("query", query)
        operation.use(asked)
        operation.attributes["settings"] = _SETTINGS
        ranking = _Ranking(operation)
        token = _ranking.set(ranking)
        try:
            with chat.claimed(), watching(memory, rerank=ranking.reranked):
                found = yield
        except Exception:
            records.deliver(operation, asked, [])
            raise
        finally:
            _ranking.reset(token)
        operation.attributes["candidates"] = ranking.candidates({str(item["id"]) for item in found["results"]})
        records.deliver(operation, asked, found["results"])


def search_vector_store(memory: Any, query: str, filters: Any, limit: int, threshold: float | None = None) -> Hook:
    """Take the limits as they are applied, and the rows before the threshold cuts them."""
    if ranking := _ranking.get():
        ranking.operation.attributes.update(top_k=limit, threshold=threshold, filter=dict(filters))
        with watching(memory, search=ranking.searched):
            passed = yield
        ranking.passed = frozenset(str(item["id"]) for item in passed)


def get_all(memory: Any, **options: Any) -> Hook:
    """Record a listing, with which some apps fill the prompt, as a retrieval that has no query."""
    with records.operation("retrieve", "mem0.get_all", _owner(options)) as operation:
        operation.attributes["top_k"] = options.get("limit", 100)
        found = yield
        records.deliver(operation, None, found["results"])


def _owner(options: dict[str, Any]) -> dict[str, Any]:
    return {**records.named_ids(options), **records.named_ids(options.get("filters"))}
