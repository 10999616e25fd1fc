"""Searches and listings, with each candidate that Mem0 weighed and why it was cut."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from contextvars import ContextVar
from typing import TYPE_CHECKING, Any

import memtrace_plugin as memtrace
from memtrace_adapters import chat
from memtrace_adapters.calls import Hook
from memtrace_adapters.mem0 import records
from memtrace_adapters.mem0.providers import watching

if TYPE_CHECKING:
    from memtrace_plugin.recording.handles import Operation

_SETTINGS = {"top_k": "Memory.search(top_k=)", "threshold": "Memory.search(threshold=)"}


class _Ranking:
    """What happened between the vector store and the result."""

    def __init__(self, operation: Operation) -> None:
        self.operation = operation
        self.pool: Sequence[Any] | None = None
        # Best first: the combined score, and why the candidate was cut if it was.
        self.scored: dict[str, tuple[float, str | None]] = {}

    def searched(self, *_: Any, **__: Any) -> Hook:
        # The entity store, which is searched afterwards, is of the same class.
        if self.pool is None:
            self.pool = yield

    def reranked(self, *_: Any, **__: Any) -> Hook:
        try:
            yield
        except Exception as error:
            memtrace.operation("other", name="mem0.rerank").finish(error)
            raise

    def candidates(self, results: Sequence[Mapping[str, Any]]) -> list[dict[str, Any]]:
        hits = {str(item["id"]): (item.get("score"), None) for item in results}
        cut = {key: (score, why or "rerank") for key, (score, why) in self.scored.items() if key not in hits}
        expired = {str(row.id): (row.score, "expired") for row in self.pool or () if str(row.id) not in self.scored}
        return [{"key": key, "score": score, "cut": why} for key, (score, why) in {**hits, **cut, **expired}.items()]


_ranking: ContextVar[_Ranking | None] = ContextVar("memtrace_mem0_ranking", default=None)


def search(memory: Any, query: str, **options: Any) -> Hook:
    """Record a search. A call that Mem0 refuses is recorded too, since hosts catch that error."""
    retrieval = records.operation("retrieve", "mem0.search", options.get("filters") or records.named_ids(options))
    retrieval.attributes["settings"] = records.search_settings.get() or _SETTINGS
    asked = memtrace.variable("query", query, scope=retrieval.scope)
    retrieval.use(asked)
    ranking = _Ranking(retrieval)
    results: Sequence[Mapping[str, Any]] = ()
    with retrieval:
        token = _ranking.set(ranking)
        try:
            with chat.claimed(), watching(memory, search=ranking.searched, rerank=ranking.reranked):
                results = (yield)["results"]
            retrieval.attributes["candidates"] = ranking.candidates(results)
        finally:
            _ranking.reset(token)
            records.deliver(retrieval, asked, results)


def score_and_rank(
    semantic_results: Sequence[Mapping[str, Any]],
    bm25_scores: Mapping[str, float],
    entity_boosts: Mapping[str, float],
    threshold: float,
    top_k: int,
    **_: Any,
) -> Hook:
    """Take the limits as they are applied, and have Mem0 score the candidates that they cut."""
    if (ranking := _ranking.get()) is None:
        return
    from mem0.utils import scoring

    ranking.operation.attributes.update(top_k=top_k, threshold=threshold)
    kept = {item["id"] for item in (yield)}
    # The threshold applies to the semantic score alone, before keywords and entities add to it.
    weak = {item["id"] for item in semantic_results if (item["score"] or 0) < threshold}
    for item in scoring.score_and_rank(semantic_results, bm25_scores, entity_boosts, -math.inf, len(semantic_results)):
        why = None if item["id"] in kept else "threshold" if item["id"] in weak else "rank"
        ranking.scored[item["id"]] = (round(item["score"], 4), why)


def get_all(memory: Any, **options: Any) -> Hook:
    """Record a listing, with which some apps fill the prompt, as a retrieval that has no query."""
    with records.operation("retrieve", "mem0.get_all", options.get("filters") or records.named_ids(options)) as listing:
        listing.attributes.update(top_k=options.get("top_k", 20), settings={"top_k": "Memory.get_all(top_k=)"})
        records.deliver(listing, None, (yield)["results"])
