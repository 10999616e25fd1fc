"""What TRACE does to closed topics: it summarises, merges and prunes them."""

from __future__ import annotations

from collections.abc import Sequence
from contextvars import ContextVar
from typing import Any

from memtrace_adapters import chat
from memtrace_adapters.calls import Hook
from memtrace_adapters.trace_memory import records

# The summariser is shown no more of a topic than this.
_MESSAGES_SUMMARISED = 5

_visited: ContextVar[Any] = ContextVar("memtrace_trace_topic", default=None)


def visit(tree: Any, node: Any = None) -> Hook:
    """The summariser is told only a topic's name, so note which topic it is."""
    if getattr(node, "summary", "unwanted").strip():
        return
    token = _visited.set(node)
    try:
        yield
    finally:
        _visited.reset(token)


def summarize(tree: Any, messages: Sequence[Any], topic_name: str) -> Hook:
    if (topic := _visited.get()) is None:
        return
    with records.operation("summarize", "trace.summarize", records.database_of(tree)) as operation:
        records.read_topic(operation, topic)
        for offset in range(min(len(messages), _MESSAGES_SUMMARISED)):
            records.read_message(operation, tree, topic.start_index + offset)
        if summary := (yield):
            records.write(operation, records.TOPICS, topic.node_id, summary, role="summary")


def compare(tree: Any, older: Any, newer: Any) -> Hook:
    with records.operation("other", "trace.compare_topics", records.database_of(tree)) as operation:
        for topic in (older, newer):
            records.read_topic(operation, topic)
        operation.attributes["decision"] = yield


def merge(tree: Any, source: Any, target: Any) -> Hook:
    """The merged topic leaves the index, and its new parent's summary does not take it in."""
    if source.parent in (None, target):
        return
    with records.operation("update", "trace.merge", records.database_of(tree)) as operation:
        records.read_topic(operation, target)
        merged = records.read_topic(operation, source)
        yield
        if source.parent is target:
            operation.retire(merged)


def reorganize(tree: Any, *_: Any, **__: Any) -> Hook:
    """Pruning has no method of its own. It retires nothing, since a pruned message stays in the index."""
    before = len(tree._archived_nodes)
    with chat.claimed():
        yield
    for pruned in tree._archived_nodes[before:]:
        with records.operation("other", "trace.prune", records.database_of(tree)) as operation:
            end = min(pruned.message_index + (3 if pruned.system_message else 2), len(tree.conversation))
            for index in range(pruned.message_index, end):
                records.read_message(operation, tree, index)
