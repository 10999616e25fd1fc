"""Knowledge bases: the chunks that are added, the rewriting of a query, and each search."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import memtrace_plugin as memtrace
from memtrace_adapters import chat, turns
from memtrace_adapters.agentscope.v1 import models, state
from memtrace_adapters.calls import Hook

_SETTINGS = {"top_k": "KnowledgeBase.retrieve(limit=)", "threshold": "KnowledgeBase.retrieve(score_threshold=)"}


def add_documents(knowledge: Any, documents: Sequence[Any], **_: Any) -> Hook:
    error = None
    try:
        yield
    except Exception as raised:
        error = raised
    for document in documents:
        text = chat.text_of(document.metadata.content)
        source = memtrace.variable("message", text, speaker=document.metadata.doc_id, attributes={"role": "document"})
        with memtrace.operation(
            "add", name="agentscope.add_documents", inputs=[source], space=_space(knowledge)
        ) as add:
            if error:
                add.fail(error)
            else:
                add.output("memory", text, key=_key(document), attributes={"system": "agentscope-knowledge"})


def retrieve(knowledge: Any, query: str, limit: int = 5, score_threshold: float | None = None, **_: Any) -> Hook:
    reply = state.current.get()
    rewritten = reply.rewritten_query if reply else None
    asked = rewritten if rewritten and rewritten.text == query else memtrace.variable("query", query)
    attributes = {"top_k": limit, "threshold": score_threshold, "settings": _SETTINGS}
    with memtrace.operation(
        "retrieve", name="agentscope.knowledge", inputs=[asked], space=_space(knowledge), attributes=attributes
    ) as retrieval:
        try:
            found = yield
        except Exception:
            turns.deliver(retrieval, asked, [])
            raise
        retrieval.attributes["candidates"] = [{"key": _key(each), "score": each.score, "cut": None} for each in found]
        hits = [retrieval.read(_key(each), chat.text_of(each.metadata.content)) for each in found]
        turns.deliver(retrieval, asked, hits)


def consult(agent: Any, msg: Any) -> Hook:
    """A model call on the way to the agent's knowledge bases rewrites the query."""
    token = models.purpose.set(_rewriting)
    try:
        yield
    finally:
        models.purpose.reset(token)


def _rewriting(reply: state.Reply, sent: Sequence[Any]) -> models.Ending:
    operation = memtrace.operation("other", name="agentscope.rewrite_query", inputs=reply.turn.asked)

    def ending(attributes: dict[str, Any], response: Any, error: BaseException | None) -> None:
        operation.attributes.update(attributes)
        if error is None and (query := (response.metadata or {}).get("rewritten_query")):
            reply.rewritten_query = operation.output("query", query)
        operation.finish(error)

    return ending


def _key(document: Any) -> str:
    """A document's own `id` is made anew each time that it is retrieved."""
    return f"{document.metadata.doc_id}#{document.metadata.chunk_id}"


def _space(knowledge: Any) -> str:
    return str(getattr(getattr(knowledge, "embedding_store", None), "collection_name", "knowledge"))
