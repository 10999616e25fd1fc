"""A search, with the episodes that were recalled and then cut."""

from __future__ import annotations

from contextvars import ContextVar
from dataclasses import dataclass, field
from typing import Any

import memtrace_plugin as memtrace
from memtrace_adapters import chat, turns
from memtrace_adapters.calls import Hook
from memtrace_adapters.everos import records

_SETTINGS = {"top_k": "SearchRequest(top_k=)", "threshold": "SearchRequest(min_score=)"}


@dataclass(slots=True)
class _Ranking:
    """Scores by key, at each stage."""

    by_words: dict[str, float] = field(default_factory=dict)
    by_vector: dict[str, float] = field(default_factory=dict)
    fused: dict[str, float] = field(default_factory=dict)

    def candidates(self, returned: dict[str, float], radius: float | None) -> list[dict[str, Any]]:
        """Only the fused scores compare with each other, so an episode that was cut before fusion has none."""

        def cut(key: str) -> str | None:
            too_far = key not in self.by_words and self.by_vector.get(key, 1) < (radius or 0)
            return None if key in returned else "threshold" if key in self.fused or too_far else "rank"

        scores = self.fused | returned
        keys = dict.fromkeys([*returned, *self.fused, *self.by_vector, *self.by_words])
        return [{"key": key, "score": scores.get(key), "cut": cut(key)} for key in keys]


_ranking: ContextVar[_Ranking | None] = ContextVar("memtrace_everos_ranking", default=None)


def search(manager: Any, request: Any) -> Hook:
    space = records.space_of(request.app_id, request.project_id)
    with records.operation("retrieve", "everos.search", request.owner_id, space) as retrieval:
        query, ranking = memtrace.variable("query", request.query), _Ranking()
        retrieval.use(query)
        retrieval.attributes.update(
            top_k=request.top_k if request.top_k > 0 else None,
            threshold=request.min_score,
            filter=request.filters and request.filters.model_dump(exclude_none=True),
            method=request.method.value,
            settings=_SETTINGS,
        )
        token = _ranking.set(ranking)
        try:
            response = yield
        except Exception:
            turns.deliver(retrieval, query, [])
            raise
        finally:
            _ranking.reset(token)
        data = response.data
        retrieval.attributes["candidates"] = ranking.candidates({e.id: e.score for e in data.episodes}, request.radius)
        hits = [retrieval.read(key, text) for key, text in records.hits_in(data)]
        hits += [retrieval.read(m.id, chat.text_of(m.content), kind="message") for m in data.unprocessed_messages]
        # The key lets the client's process name this context.
        turns.recalled(query, retrieval.output("context", records.context_text(data), key=response.request_id), hits)


def recall_by_words(recaller: Any, *_: Any, **__: Any) -> Hook:
    if ranking := _ranking.get():
        ranking.by_words |= _scores((yield))


def recall_by_vector(recaller: Any, *_: Any, **__: Any) -> Hook:
    if ranking := _ranking.get():
        ranking.by_vector |= _scores((yield))


def fused(*_: Any, **__: Any) -> Hook:
    if ranking := _ranking.get():
        ranking.fused |= _scores((yield))


def _scores(items: Any) -> dict[str, float]:
    return {item.id: item.score for item in items}
