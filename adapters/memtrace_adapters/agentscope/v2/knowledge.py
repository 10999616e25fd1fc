"""Knowledge bases: the chunks of each document, and the searches of `RAGMiddleware` in either mode."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import contextmanager, nullcontext, suppress
from contextvars import ContextVar
from dataclasses import dataclass, field
from typing import Any

import memtrace_plugin as memtrace
from memtrace_adapters import chat
from memtrace_adapters.agentscope.v2 import steps
from memtrace_adapters.agentscope.v2.searches import searching
from memtrace_adapters.calls import Hook, around
from memtrace_plugin.recording import patching

_MIDDLEWARE = {"top_k": "RAGMiddleware.Parameters(top_k=)", "threshold": "RAGMiddleware.Parameters(score_threshold=)"}
_DIRECT = {"top_k": "KnowledgeBase.search(top_k=)", "threshold": "KnowledgeBase.search(score_threshold=)"}
_LISTED_AT_ONCE = 500


@dataclass(slots=True)
class _Pool:
    """What the vector stores returned, each result with its collection, and what the search kept of it."""

    found: list[tuple[str, Any]] = field(default_factory=list)
    kept: Sequence[Any] = ()


_pool: ContextVar[_Pool | None] = ContextVar("memtrace_agentscope_pool", default=None)


def _key(document: str, chunk: Any) -> str:
    return f"{document}#{chunk.chunk_index}"


def insert(base: Any, chunks: Sequence[Any], document_id: str | None = None, *_: Any, **__: Any) -> Hook:
    """Record each chunk as a document's words and as the memory that holds them."""
    said = [
        memtrace.variable("message", chat.text_of(chunk.content), speaker=chunk.source, attributes={"role": "document"})
        for chunk in chunks
    ]
    try:
        document = yield
    except BaseException as error:
        memtrace.operation("add", name="knowledge.insert", inputs=said, space=base.collection).finish(error)
        raise
    for chunk, words in zip(chunks, said, strict=True):
        with memtrace.operation("add", name="knowledge.insert", inputs=[words], space=base.collection) as addition:
            addition.output("memory", words.text, key=_key(document, chunk), attributes={"system": "knowledge"})


async def delete(wrapped: Any, base: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    """Record the removal of a document. Only the store knows its chunks, so they are listed first."""
    removal = memtrace.operation("delete", name="knowledge.delete", space=base.collection)
    # Not every vector store can list them, and the app's own call will meet any other error.
    with suppress(Exception):
        document = args[0] if args else kwargs["document_id"]
        while chunks := await base.list_chunks(document, offset=len(removal.inputs), limit=_LISTED_AT_ONCE):
            for chunk in chunks:
                removal.read(_key(document, chunk), chat.text_of(chunk.content))
            if len(chunks) < _LISTED_AT_ONCE:
                break
    # The service clears every document before it indexes it, which for a new one is no event.
    with removal if removal.inputs else nullcontext():
        return await wrapped(*args, **kwargs)


def search_across(
    knowledge_bases: Sequence[Any], queries: Sequence[Any], top_k: int, score_threshold: float | None, **_: Any
) -> Hook:
    """Record the middleware's search of all its knowledge bases, with its reranking, as one retrieval."""
    with _searching(knowledge_bases, queries, top_k, score_threshold, _MIDDLEWARE) as pool:
        pool.kept = yield


def search(base: Any, queries: Sequence[Any], top_k: int = 5, score_threshold: float | None = None) -> Hook:
    """Record a search that the app makes itself."""
    if _pool.get() is None:
        with _searching([base], queries, top_k, score_threshold, _DIRECT) as pool:
            pool.kept = yield


def _store_searched(store: Any, collection: str, *_: Any, **__: Any) -> Hook:
    if pool := _pool.get():
        results = yield
        pool.found += [(collection, result) for result in results]


_STORE_HOOK = around(_store_searched)


@contextmanager
def _searching(
    bases: Sequence[Any], queries: Sequence[Any], top_k: int, threshold: float | None, settings: dict[str, str]
) -> Iterator[_Pool]:
    for base in bases:
        patching.patch(type(base.vector_store), "search", _STORE_HOOK)
    limits = {"top_k": top_k, "threshold": threshold, "settings": settings}
    space = bases[0].collection if len(bases) == 1 else None
    token = _pool.set(pool := _Pool())
    try:
        with (
            searching("knowledge.search", chat.text_of(list(queries)), space=space, attributes=limits) as search,
            steps.structured_call() as reranking,
        ):
            yield pool
            retrieval, homes = search.operation, {id(result): collection for collection, result in pool.found}
            search.hits = [
                retrieval.read(
                    _key(hit.document_id, hit.chunk), chat.text_of(hit.chunk.content), space=homes.get(id(hit))
                )
                for hit in pool.kept
            ]
            reranked = bool(reranking.attributes) and not reranking.error
            retrieval.attributes["candidates"] = _candidates(pool, threshold, "rerank" if reranked else "rank")
            if reranking.attributes:
                memtrace.operation("other", name="knowledge.rerank", attributes=reranking.attributes).finish(
                    reranking.error
                )
    finally:
        _pool.reset(token)


def _candidates(pool: _Pool, threshold: float | None, otherwise: str) -> list[dict[str, Any]]:
    listed: dict[str, tuple[float, str | None]] = {
        _key(hit.document_id, hit.chunk): (hit.score, None) for hit in pool.kept
    }
    for _, result in sorted(pool.found, key=lambda found: -found[1].score):
        cut = "threshold" if threshold is not None and result.score < threshold else otherwise
        listed.setdefault(_key(result.document_id, result.chunk), (result.score, cut))
    return [{"key": key, "score": round(score, 4), "cut": cut} for key, (score, cut) in listed.items()]
