"""One `add`: the exchange is routed to a topic, and each message is indexed."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from contextvars import ContextVar
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

from memtrace_adapters import chat, inner_calls, turns
from memtrace_adapters.calls import Hook
from memtrace_adapters.trace_memory import records
from memtrace_plugin.recording import recorder

if TYPE_CHECKING:
    from memtrace_plugin.recording.handles import Variable

_SWALLOWED = "The embedding function raised, and TRACE went on without this {}."


@dataclass(slots=True)
class _Exchange:
    tree: Any
    # By place in the conversation: the messages that have yet to be indexed.
    waiting: dict[int, Variable]


@dataclass(slots=True)
class _Upsert:
    outcomes: list[Exception | None] = field(default_factory=list)


_exchange: ContextVar[_Exchange | None] = ContextVar("memtrace_trace_exchange", default=None)
_upsert: ContextVar[_Upsert | None] = ContextVar("memtrace_trace_upsert", default=None)


def add(tree: Any, messages: Sequence[Mapping[str, Any]]) -> Hook:
    database = records.database_of(tree)
    scope = records.scope_of(database)
    said = {
        index: turns.message(str(message.get("role")), text, scope=scope, speaker=chat.speaker(message))
        for index, message in enumerate(messages, len(tree.conversation))
        if (text := chat.words(message))
    }
    exchange = _Exchange(tree, said)
    token, error = _exchange.set(exchange), None
    try:
        yield
    except Exception as raised:
        error = raised
    finally:
        _exchange.reset(token)
    for index, handle in exchange.waiting.items():
        records.known(tree).unindexed[index] = handle
        if database is None:
            continue
        with records.operation("add", "trace.index_message", database, handle) as due:
            if error:
                due.fail(error)
            elif tree.vdb is None:
                due.skip("`tree.vdb` is None, as it is after `CTree.load`, so the message was not indexed")
            elif not isinstance(tree.conversation[index].get("content"), str):
                due.skip("TRACE indexes only a message whose content is a string")
            else:
                due.fail(_SWALLOWED.format("message"))


def route(tree: Any, exchange: Mapping[str, Any]) -> Hook:
    """Every exchange gets a topic of its own; the model names it and chooses its parent."""
    said = current.waiting.values() if (current := _exchange.get()) else ()
    with records.operation("other", "trace.route", records.database_of(tree), *said) as routing:
        yield
        topic = tree.current_node
        routing.attributes["path"] = [each.topic_name for each in tree.get_ancestors(topic, exclude_root=True)]
        records.write(routing, records.TOPICS, topic.node_id, records.topic_text(topic))


def call_model(*_: Any, **__: Any) -> Hook:
    """After ten failures TRACE gives the text "Error" as the model's reply."""
    with inner_calls.attached("trace.model") as call:
        yield
    if call.error and (operation := recorder.current()):
        operation.fail(call.error)


def insert_message(database: Any, row: Any) -> Hook:
    exchange = _exchange.get()
    said = exchange and exchange.waiting.pop(row.message_index, None)
    said = said or turns.message(row.role, row.text, scope=records.scope_of(database))
    with records.operation("add", "trace.index_message", database, said) as insertion:
        yield
        records.write(insertion, records.MESSAGES, records.message_key(row.message_index, row.text), row.text)


def index_topic(tree: Any, topic: Any = None, depth: Any = None) -> Hook:
    """A topic is a memory from the moment that it is in the tree, so only a failure to index it is an event."""
    topic, upsert = topic or tree.current_node, _Upsert()
    if tree.vdb is None or not records.topic_text(topic):
        return
    token = _upsert.set(upsert)
    try:
        yield
    finally:
        _upsert.reset(token)
    if upsert.outcomes != [None]:
        with records.operation("other", "trace.index_topic", tree.vdb) as indexing:
            records.read_topic(indexing, topic)
            indexing.fail(upsert.outcomes[0] if upsert.outcomes else _SWALLOWED.format("topic"))


def insert_topic(database: Any, *_: Any, **__: Any) -> Hook:
    if upsert := _upsert.get():
        try:
            yield
        except Exception as error:
            upsert.outcomes.append(error)
        else:
            upsert.outcomes.append(None)
