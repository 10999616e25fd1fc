"""The client of Mem0's hosted service, of which only requests and replies can be seen."""

from __future__ import annotations

import threading
from collections import OrderedDict
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from types import ModuleType
from typing import TYPE_CHECKING, Any

import memtrace_plugin as memtrace
from memtrace_adapters import chat, turns
from memtrace_adapters.calls import Hook, around
from memtrace_adapters.mem0 import records
from memtrace_plugin.recording import patching, recorder

if TYPE_CHECKING:
    from memtrace_plugin.graph.kinds import OperationKind
    from memtrace_plugin.recording.handles import Operation, Variable

_SYSTEM = "mem0-platform"
_KINDS: dict[str, OperationKind] = {"ADD": "add", "UPDATE": "update", "DELETE": "delete"}
_SETTINGS = {"top_k": "MemoryClient.search(top_k=)", "threshold": "MemoryClient.search(threshold=)"}
_KEPT = 20_000


@dataclass(frozen=True, slots=True)
class _Row:
    text: str
    ids: Mapping[str, Any]


# `update` and `delete` name only an id, so whose memory it is, and what it said, must come from an earlier reply.
_rows: OrderedDict[str, _Row] = OrderedDict()
_lock = threading.Lock()


def install(module: ModuleType) -> None:
    """Hook `MemoryClient` and `AsyncMemoryClient`."""
    hooks = (add, search, get, get_all, update, batch_update, delete, batch_delete, delete_all, delete_users)
    for client in ("MemoryClient", "AsyncMemoryClient"):
        for hook in hooks:
            patching.patch("mem0.client.main", f"{client}.{hook.__name__}", around(hook))


def add(client: Any, messages: Any, options: Any = None, **named: Any) -> Hook:
    given = _arguments(options, named)
    ids = _owner(given)
    said = turns.messages(messages, scope=records.scope_of(ids))
    with records.operation("extract", "mem0.platform.extract", ids, said) as extraction:
        reply = extraction.attributes["response"] = yield
        listed = _listed(reply)
        if failure := next((item for item in listed if item.get("status") == "FAILED"), None):
            extraction.fail(failure.get("error") or failure.get("message") or "The service reported a failure.")
        elif any(item.get("status") in ("PENDING", "RUNNING") for item in listed):
            # Not `empty`: the service has yet to say what it found.
            extraction.status, extraction.attributes["queued"] = "ok", True
            recorder.gap("Mem0's hosted service queued a write, and its reply does not say what it stored.")
        events = [item for item in listed if item.get("event") in _KINDS and item.get("id")]
        causes = [_decision(extraction, item) for item in events]
    for item, cause in zip(events, causes, strict=True):
        with _edit(_KINDS[item["event"]], item["id"], _text(item), ids) as edit:
            edit.use(cause)


def _decision(extraction: Operation, item: Mapping[str, Any]) -> Variable:
    # An order to delete must not quote the memory, or the fact would seem to survive in it.
    if item["event"] == "DELETE":
        return extraction.output("other", f"DELETE {item['id']}")
    return extraction.output("fact", _text(item))


def search(client: Any, query: str, options: Any = None, **named: Any) -> Hook:
    yield from _retrieval("mem0.platform.search", query, _arguments(options, named))


def get_all(client: Any, options: Any = None, **named: Any) -> Hook:
    yield from _retrieval("mem0.platform.get_all", None, _arguments(options, named))


def _retrieval(name: str, query: str | None, given: Mapping[str, Any]) -> Hook:
    ids = _owner(given)
    with records.operation("retrieve", name, ids) as retrieval:
        asked = None if query is None else memtrace.variable("query", query)
        retrieval.use(asked)
        retrieval.attributes.update({limit: given[limit] for limit in _SETTINGS if limit in given}, settings=_SETTINGS)
        try:
            reply = yield
        except Exception:
            records.deliver(retrieval, asked, [])
            raise
        found = [item for item in _listed(reply) if item.get("id") and item.get("memory")]
        for item in found:
            _note(item["id"], _Row(item["memory"], records.named_ids(item) or ids))
        if asked:
            retrieval.attributes["candidates"] = [
                {"key": item["id"], "score": item.get("score"), "cut": None} for item in found
            ]
        records.deliver(retrieval, asked, found)


def get(client: Any, memory_id: str) -> Hook:
    item = yield
    if item.get("memory"):
        _note(memory_id, _Row(item["memory"], records.named_ids(item)))


def update(client: Any, memory_id: str, given: Any = None, *_: Any, **named: Any) -> Hook:
    """The third argument is the text in 1.x, and an options object in 2.x."""
    text = given if isinstance(given, str) else _arguments(given, named).get("text")
    yield from _edits("update", {memory_id: text} if text else {})


def batch_update(client: Any, memories: Sequence[Mapping[str, Any]]) -> Hook:
    yield from _edits("update", {item["memory_id"]: item["text"] for item in _named(memories) if item.get("text")})


def delete(client: Any, memory_id: str, *_: Any, **__: Any) -> Hook:
    yield from _edits("delete", {memory_id: ""})


def batch_delete(client: Any, memories: Sequence[Mapping[str, Any]]) -> Hook:
    yield from _edits("delete", {item["memory_id"]: "" for item in _named(memories)})


def _named(memories: Sequence[Mapping[str, Any]]) -> list[Mapping[str, Any]]:
    return [item for item in memories if "memory_id" in item]


def _edits(kind: OperationKind, texts: Mapping[str, str]) -> Hook:
    """Record the edits that the app asked for, once the service has answered."""
    error = None
    try:
        reply = yield
    except Exception as raised:
        reply, error = None, raised
    for key, text in texts.items():
        with _edit(kind, key, text, records.named_ids(reply if isinstance(reply, Mapping) else None), error) as edit:
            turn = turns.current()
            edit.use(turns.known(text, scope=edit.scope, earlier=True) or (turn.author if turn else None))


@contextmanager
def _edit(
    kind: OperationKind, key: str, text: str, ids: Mapping[str, Any], error: Exception | None = None
) -> Iterator[Operation]:
    before = _rows.get(key)
    ids = before.ids if before else ids
    with records.operation(kind, f"mem0.platform.{kind}", ids) as edit:
        edit.attributes["key"] = key
        if before:
            edit.read(key, before.text)
        yield edit
        if error:
            edit.fail(error)
        elif kind != "delete":
            edit.output("memory", text, key=key, attributes={"system": _SYSTEM})
            _note(key, _Row(text, ids))
        elif before:
            _note(key, None)
        elif text:
            edit.read(key, text)
        else:
            recorder.gap(f"The hosted memory {key} was deleted by a process that had never read it.")


def delete_all(client: Any, options: Any = None, **named: Any) -> Hook:
    yield from _wipe(_owner(_arguments(options, named)))


def delete_users(
    client: Any, user_id: Any = None, agent_id: Any = None, app_id: Any = None, run_id: Any = None
) -> Hook:
    if user_id or agent_id or not app_id:
        yield from _wipe(records.named_ids({"user_id": user_id, "agent_id": agent_id, "run_id": run_id}))


def _wipe(ids: Mapping[str, Any]) -> Hook:
    with records.operation("delete", "mem0.platform.delete_all", ids) as removal:
        yield
        with _lock:
            gone = {key: row for key, row in _rows.items() if _selects(ids, row)}
        for key, row in gone.items():
            removal.read(key, row.text, scope=records.scope_of(row.ids))
            _note(key, None)
        recorder.gap("All hosted memories of an owner were deleted, and the service does not say which they were.")


def _selects(ids: Mapping[str, Any], row: _Row) -> bool:
    return all(name in row.ids and value in ("*", row.ids[name]) for name, value in ids.items())


def _note(key: str, row: _Row | None) -> None:
    with _lock:
        _rows.pop(key, None)
        if row:
            _rows[key] = row
        if len(_rows) > _KEPT:
            _rows.popitem(last=False)


def _arguments(options: Any, named: Mapping[str, Any]) -> dict[str, Any]:
    given = {**(options.model_dump(exclude_unset=True) if options else {}), **named}
    return {name: value for name, value in given.items() if value is not None}


def _owner(given: Mapping[str, Any]) -> dict[str, Any]:
    """The ids that every selected memory has: a call's own, and its filter's outside any real choice."""
    ids = records.named_ids(given)
    choices = given.get("OR") or ()
    for part in (given.get("filters"), *(given.get("AND") or ()), *(choices if len(choices) == 1 else ())):
        if isinstance(part, Mapping):
            ids |= _owner(part)
    # `OR: [{user_id}, {agent_id}]` is how the service's docs ask for one person's memories and the agent's.
    people = [part["user_id"] for part in choices if isinstance(part, Mapping) and "user_id" in part]
    return {"user_id": people[0], **ids} if len(people) == 1 else ids


def _listed(reply: Any) -> list[Mapping[str, Any]]:
    """The items of a reply, which is a list, a list under `results`, or one item, by the API's version."""
    items = (reply.get("results") or [reply]) if isinstance(reply, Mapping) else reply
    return [item for item in items or () if isinstance(item, Mapping)]


def _text(item: Mapping[str, Any]) -> str:
    return str(item.get("memory") or chat.field(item.get("data"), "memory") or "")
