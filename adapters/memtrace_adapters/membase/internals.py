"""Hooks inside the layers, for what their results do not show: a model's request, and the candidates that lost."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field
from itertools import islice
from typing import Any

from memtrace_adapters import chat
from memtrace_adapters.calls import Hook
from memtrace_adapters.mem0 import providers
from memtrace_adapters.membase import layers
from memtrace_plugin.recording import recorder

SETTINGS = {"top_k": "SearchRunnerConfig(top_k=)"}
_RUNNERS_UP = 50


@dataclass(slots=True)
class Ranking:
    """A search's memories by key or text, best first, before the cut. `reranked` is what its last reranker got."""

    scores: dict[str, float] = field(default_factory=dict)
    reranked: Sequence[str] = ()

    def candidates(self, hits: Mapping[str, object], keys_by_text: Mapping[str, str]) -> list[dict[str, Any]]:
        """The hits, then those that came nearest."""
        ranked = {keys_by_text.get(name, name): score for name, score in self.scores.items()}
        cuts = dict.fromkeys(self.reranked, "rerank") | {key: "rank" for key in ranked if key not in self.reranked}
        # A reranker scores on a scale of its own, against which the earlier scores would mislead.
        scores = {} if self.reranked else ranked
        found = [
            {"key": key, "score": score if isinstance(score, int | float) else scores.get(key), "cut": None}
            for key, score in hits.items()
        ]
        lost = ({"key": key, "score": scores.get(key), "cut": cut} for key, cut in cuts.items() if key not in hits)
        return [*found, *islice(lost, _RUNNERS_UP)]


@dataclass(slots=True)
class Writing:
    """What a layer's insides told of one write: the call that wrote the text, and the memories that it added."""

    call: chat.Call | None = None
    added: layers.Memories | None = None


_ranking: ContextVar[Ranking | None] = ContextVar("memtrace_membase_ranking", default=None)
_writing: ContextVar[Writing | None] = ContextVar("memtrace_membase_writing", default=None)


@contextmanager
def ranking() -> Iterator[Ranking]:
    """Gather the ranking of the search in this block."""
    token = _ranking.set(gathered := Ranking())
    try:
        yield gathered
    finally:
        _ranking.reset(token)


@contextmanager
def writing() -> Iterator[Writing]:
    """Gather what is told of the write in this block."""
    token = _writing.set(gathered := Writing())
    try:
        yield gathered
    finally:
        _writing.reset(token)


def mem0_built(layer: Any, *_: Any, **__: Any) -> Hook:
    """Have Mem0's model hooked now, before MemBase's token counter takes hold of the unhooked method."""
    yield
    with providers.watching(layer.memory_layer):
        pass


def mem0_searching(*_: Any, **__: Any) -> Hook:
    """Under MemBase, the search stage sets Mem0's limit."""
    if _ranking.get() and (search := recorder.current()):
        search.attributes["settings"] = {**search.attributes.get("settings", {}), **SETTINGS}
    yield


def generate(provider: Any, prompt: str, *_: Any, **__: Any) -> Hook:
    """EverMemOS calls its model over plain HTTP, where no client's adapter sees it."""
    request = {"model": provider.provider.model, "messages": [{"role": "user", "content": prompt}]}
    reply = error = None
    try:
        reply = yield
    except Exception as raised:
        error = raised
        raise
    finally:
        for call in chat.claims():
            call.request, call.reply, call.error = request, reply, error


def extract_episode(*_: Any, **__: Any) -> Hook:
    """Of EverMemOS's calls, only this one writes what a search returns."""
    if gathered := _writing.get():
        with chat.claimed() as gathered.call:
            yield


def fuse(*_: Any, **__: Any) -> Hook:
    """EverMemOS's word and embedding rankings made one. The first is that of the question as it was asked."""
    fused = yield
    if (gathered := _ranking.get()) and not gathered.scores:
        gathered.scores = _by_episode(fused)


def rerank(retriever: Any, query: str, results: Iterable[Any], *_: Any, **__: Any) -> Hook:
    """EverMemOS's reranker."""
    if gathered := _ranking.get():
        gathered.reranked = list(_by_episode(results))
        yield


def _by_episode(results: Iterable[tuple[Mapping[str, Any], float]]) -> dict[str, float]:
    return {str(document["event_id"]): float(score) for document, score in results}


def batch_search(store: Any, searches: Mapping[int, Any], query_vectors: Any, results: Sequence[Any]) -> Hook:
    """LangGraph's store scores every memory and keeps the best. Scoring again, with a wider limit, calls no model."""
    gathered = _ranking.get()
    if gathered is None or len(searches) != 1:
        return
    yield
    ((search, memories),) = searches.values()
    wider: list[Any] = [None]
    with recorder.suppressed():
        store._batch_search({0: (search._replace(limit=search.limit + _RUNNERS_UP), memories)}, query_vectors, wider)
    gathered.scores = {item.key: item.score for item in wider[0]}


def rank_passages(system: Any, *_: Any, **__: Any) -> Hook:
    """HippoRAG ranks every passage, by embedding and then by PageRank. The last ranking is the one that is cut."""
    places, scores = yield
    if gathered := _ranking.get():
        gathered.scores = {system.passage_node_keys[at]: float(score) for at, score in zip(places, scores, strict=True)}


def add_to_tree(memory: Any, *_: Any, **__: Any) -> Hook:
    """MemOS keeps its memories in a graph database, which is too slow to list after every message."""
    if gathered := _writing.get():
        ids = yield
        gathered.added = layers.searchable(memory.graph_store.get_nodes(ids))


def trim(searcher: Any, results: Iterable[tuple[Any, float]], *_: Any, **__: Any) -> Hook:
    """MemOS's last cut. It may hold a memory's working copy in its place, so they go by text."""
    if gathered := _ranking.get():
        gathered.scores = {item.memory: float(score) for item, score in sorted(results, key=lambda pair: -pair[1])}
    yield
