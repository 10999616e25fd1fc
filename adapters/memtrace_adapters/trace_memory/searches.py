"""The two searches of the index, and the system prompt that TRACE makes of them."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from contextvars import ContextVar
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

import memtrace_plugin as memtrace
from memtrace_adapters import chat, turns
from memtrace_adapters.calls import Hook
from memtrace_adapters.trace_memory import records

if TYPE_CHECKING:
    from memtrace_plugin.recording.handles import Operation, Variable

_SETTINGS = {
    "top_k": "PromptSynthesizer.synthesize_prompt(top_k_history=)",
    "threshold": "PromptSynthesizer.synthesize_prompt(min_history_similarity=)",
}
# A row that a search returned: its key, its text and its score.
_Row = tuple[str, str, float]


@dataclass(slots=True)
class _Synthesis:
    query: Variable
    contexts: list[Variable] = field(default_factory=list)
    hits: list[Variable] = field(default_factory=list)


_synthesis: ContextVar[_Synthesis | None] = ContextVar("memtrace_trace_synthesis", default=None)


def created(synthesizer: Any, ctree: Any, vector_db: Any) -> Hook:
    records.known(ctree).database = vector_db
    yield


def synthesize(
    synthesizer: Any, user_query: str, query_vector: Any, active_node: Any, recent_messages: Any, *_: Any, **__: Any
) -> Hook:
    database, tree = synthesizer.vdb, synthesizer.tree
    synthesis = _Synthesis(memtrace.variable("query", user_query, scope=records.scope_of(database)))
    token = _synthesis.set(synthesis)
    try:
        prompt = yield
    finally:
        _synthesis.reset(token)
    with records.operation("assemble", "trace.synthesize", database, *synthesis.contexts) as assembly:
        # A hit brings its ancestors along, and with no hit the prompt holds the outline of the whole tree.
        found = {hit.key for hit in synthesis.hits}
        for topic in tree._build_flat_topic_list():
            if topic.node_id not in found and f"• {topic.topic_name}" in prompt and records.topic_text(topic) in prompt:
                records.read_topic(assembly, topic)
        _read_recent(assembly, tree, recent_messages or ())
        context = assembly.output("context", prompt, attributes={"session": records.session_of(database)})
    # The whole text counts as a hit, so that it is known in the app's request even when nothing was found.
    turns.recalled(synthesis.query, context, [*synthesis.hits, context])


def _read_recent(assembly: Operation, tree: Any, recent: Sequence[Mapping[str, Any]]) -> None:
    start = max(len(tree.conversation) - len(recent), 0)
    for message in recent:
        if message in tree.conversation[start:]:
            records.read_message(assembly, tree, tree.conversation.index(message, start))
        elif text := chat.words(message):
            assembly.use(turns.message(str(message.get("role")), text, scope=assembly.scope, earlier=True))


def search_messages(database: Any, query_vector: Any, top_k: int = 5, min_similarity: float = 0.25) -> Hook:
    limits = {"top_k": top_k, "threshold": min_similarity, "settings": _SETTINGS}
    yield from _search(records.MESSAGES, database, limits, _message_row)


def search_topics(database: Any, query_vector: Any, top_k: int = 3, min_similarity: float = 0.4) -> Hook:
    yield from _search(records.TOPICS, database, {"top_k": top_k, "threshold": min_similarity}, _topic_row)


def _message_row(row: Any) -> _Row:
    return records.message_key(row.message_index, row.text), row.text, row.similarity


def _topic_row(row: Mapping[str, Any]) -> _Row:
    return row["node_id"], row["summary"], row["similarity"]


def _search(space: str, database: Any, limits: Mapping[str, Any], as_row: Callable[[Any], _Row]) -> Hook:
    synthesis = _synthesis.get()
    query = synthesis.query if synthesis else None
    with records.operation("retrieve", f"trace.search_{space}", database, query) as retrieval:
        retrieval.space = space
        candidates, hits = retrieval.attributes.setdefault("candidates", []), []
        retrieval.attributes.update(limits)
        try:
            for key, text, score in map(as_row, (yield)):
                # TRACE leaves out of the prompt a message that merely repeats the question.
                repeats = space == records.MESSAGES and query is not None and text.strip() == query.text.strip()
                candidates.append({"key": key, "score": score, "cut": "duplicate" if repeats else None})
                hits += [] if repeats else [retrieval.read(key, text)]
        finally:
            if synthesis:
                synthesis.contexts.append(retrieval.output("context", "\n".join(hit.text for hit in hits)))
                synthesis.hits += hits
            else:
                turns.deliver(retrieval, None, hits)
