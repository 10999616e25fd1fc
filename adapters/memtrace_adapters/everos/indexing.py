"""An entry is written to Markdown first, and is a memory only once a background worker has indexed it."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from contextvars import ContextVar
from dataclasses import dataclass, field
from typing import Any

from memtrace_adapters.calls import Hook
from memtrace_adapters.everos import records
from memtrace_plugin.recording import recorder

_KINDS = ("episode", "atomic_fact")


def _text(sections: Mapping[str, str]) -> str:
    return (sections.get("Content") or sections.get("Fact") or "").strip()


def append(
    writer: Any, scope_id: str, items: Sequence[Any], *, app_id: Any = None, project_id: Any = None, **_: Any
) -> Hook:
    if type(writer).__name__ not in ("EpisodeWriter", "AtomicFactWriter"):
        return
    error, entry_ids = None, []
    try:
        entry_ids = yield
    except Exception as raised:
        error = raised
    for place, (inline, sections) in enumerate(items):
        text, space = _text(sections), records.space_of(app_id, project_id)
        with records.operation("add", "everos.write_entry", scope_id, space, inline.get("session_id")) as writing:
            writing.read(records.draft_key(inline.get("parent_id"), text), text, kind="fact")
            if error:
                writing.fail(error)
            else:
                writing.output("fact", text, key=entry_ids[place].format(), time=inline.get("timestamp"))


@dataclass(slots=True)
class _File:
    owner: str | None = None
    space: str | None = None
    changed: Sequence[Any] = ()
    removed: list[Any] = field(default_factory=list)


_file: ContextVar[_File | None] = ContextVar("memtrace_everos_file", default=None)


def index_file(handler: Any, md_path: str) -> Hook:
    if handler.kind not in _KINDS:
        return
    file, error = _File(), None
    token = _file.set(file)
    try:
        yield
    except Exception as raised:
        error = raised
    finally:
        _file.reset(token)
    for entry in file.changed:
        text = _text(entry.structured.sections)
        with records.operation("add", "everos.index", file.owner, file.space) as indexing:
            indexing.read(entry.entry_id, text, kind="fact")
            if error:
                indexing.fail(error)
                continue
            key, time = f"{file.owner}_{entry.entry_id}", entry.structured.inline.get("timestamp")
            indexing.output("memory", text, key=key, time=time, attributes={"system": records.SYSTEM})
    for row in () if error else file.removed:
        with records.operation("delete", "everos.unindex", file.owner, file.space) as removal:
            removal.read(f"{row.owner_id}_{row.entry_id}", row.episode if handler.kind == "episode" else row.fact)


def compare(entries: Sequence[Any], rows: Sequence[Any]) -> Hook:
    """People edit the Markdown by hand, and an entry that is gone from it leaves the index."""
    if file := _file.get():
        kept = {entry.entry_id for entry in entries}
        file.removed = [row for row in rows if row.entry_id not in kept]
        yield


def embed(handler: Any, entries: Sequence[Any], owner: str, owner_type: str, app: str, project: str, path: str) -> Hook:
    if file := _file.get():
        file.owner, file.space, file.changed = owner, records.space_of(app, project), entries
        yield


def drop_file(handler: Any, md_path: str) -> Hook:
    outcome = yield
    if handler.kind in _KINDS and outcome.deleted:
        # The path is APP/PROJECT/users/OWNER/KIND/FILE.
        owner = md_path.replace("\\", "/").split("/")[-3]
        recorder.gap(f"{md_path} was removed, and its {outcome.deleted} entries left EverOS's index.", scope=owner)
