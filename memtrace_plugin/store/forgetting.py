"""Removing one user from a store."""

import json
import re
from collections.abc import Iterable, Iterator
from datetime import UTC, datetime
from typing import Any, NamedTuple

from sqlalchemy import Table, delete, select, update

from memtrace_plugin.graph.view import Selection
from memtrace_plugin.store import removal, spool, texts
from memtrace_plugin.store.opening import Store
from memtrace_plugin.store.rows import Rows, to_json
from memtrace_plugin.store.selecting import selected
from memtrace_plugin.store.tables import aliases, notes, operations, variables
from memtrace_plugin.store.trace import Trace
from memtrace_plugin.store.values import clean_name

FORGOTTEN = "[forgotten]"
# A shorter text, such as "ok", is anybody's.
_DISTINCTIVE = 12


class Forgotten(NamedTuple):
    variables: int
    operations: int
    notes: int
    readers: list[str | None]
    """Other scopes that had read this user's text. It is cut from their records wherever it stands word for word."""


def forget(store: Store, scope: str, experiment: str | None = None) -> Forgotten:
    """Remove a scope, from one experiment or all. `removal.scrub` then clears the files."""
    database, theirs = store.database, Selection(scope, experiment)
    spool.absorb(database)
    spool.discard_damaged(store.location)
    with database.writing():
        trace = Trace(store)
        nodes = trace.find_nodes(theirs)
        own_steps = {row.id for row in store.query(select(operations.c.id).where(*selected(operations, theirs)))}
        leaks: dict[tuple[str | None, str | None], set[str]] = {}
        for name, readers in trace.consumers_of(node.id for node in nodes).items():
            for reader in readers:
                if reader.id not in own_steps and trace.node(name).kind != "template":
                    leaks.setdefault((reader.scope, reader.experiment), set()).add(trace.node(name).text)
        gone = {node.id for node in nodes}
        removal.remove_operations(database, own_steps)
        removed_notes = removal.remove_variables(database, gone) + _remove_notes(store, theirs, gone)
        for (reader_scope, reader_experiment), words in leaks.items():
            _cut_out(store, reader_scope, reader_experiment, words)
        links = (aliases.c.scope == clean_name(scope)) | (aliases.c.alias == clean_name(scope))
        here = [] if experiment is None else [aliases.c.experiment == clean_name(experiment)]
        store.connection.execute(delete(aliases).where(links, *here))
        removal.finish(database)
    return Forgotten(len(gone), len(own_steps), removed_notes, list(dict.fromkeys(scope for scope, _ in leaks)))


def _strings(value: object) -> Iterator[str]:
    if isinstance(value, str):
        yield value
    elif isinstance(value, dict | list):
        for item in value.values() if isinstance(value, dict) else value:
            yield from _strings(item)


def _remove_notes(store: Store, theirs: Selection, gone: set[str]) -> int:
    """The scope's own, and any other diagnosis that quotes one of its variables."""
    own = store.connection.execute(delete(notes).where(*selected(notes, theirs))).rowcount
    others = store.query(select(notes.c.position, notes.c.body).where(notes.c.type == "diagnosis"))
    quoting = [row.position for row in others if not gone.isdisjoint(_strings(json.loads(row.body)))]
    store.database.among("DELETE FROM memtrace_notes WHERE position IN", quoting)
    return own + len(quoting)


def _cut_out(store: Store, scope: str | None, experiment: str | None, words: Iterable[str]) -> None:
    """Replace `words` in one other scope's records, and leave a gap there."""
    distinctive = sorted((text for text in words if len(text) >= _DISTINCTIVE), key=len, reverse=True)
    rows = Rows()
    if distinctive:
        # A request that holds JSON has the text escaped, with or without its accents.
        spellings = (each for text in distinctive for each in (text, to_json(text)[1:-1], json.dumps(text)[1:-1]))
        pattern = re.compile("|".join(map(re.escape, dict.fromkeys(spellings))))
        for table in (variables, operations, notes):
            for row in store.query(select(table).where(table.c.scope == scope, table.c.experiment == experiment)):
                _rewrite(store, table, row, pattern, rows)
    reason = "records that it had read were forgotten with another user"
    now = datetime.now(UTC)
    gap = {"type": "gap", "id": removal.new_gap_id(), "scope": scope, "experiment": experiment, "reason": reason}
    rows.add({**gap, "until": now})
    rows.write(store.database)


def _without(pattern: re.Pattern[str], value: Any) -> Any:
    if isinstance(value, dict):
        return {name: _without(pattern, item) for name, item in value.items()}
    if isinstance(value, list):
        return [_without(pattern, item) for item in value]
    return pattern.sub(FORGOTTEN, value) if isinstance(value, str) else value


def _rewrite(store: Store, table: Table, row: Any, pattern: re.Pattern[str], rows: Rows) -> None:
    changes: dict[str, Any] = {}
    if table is notes:
        if pattern.search(row.body):
            changes["body"] = to_json(_without(pattern, json.loads(row.body)))
    else:
        details = texts.load(store.database, row.details_digest, {}) if row.details_digest else row.details
        if details and (cut := _without(pattern, before := json.loads(details))) != before:
            changes["details"], changes["details_digest"] = rows.details(cut)
    if table is variables and pattern.search(text := texts.load(store.database, row.digest, {})):
        text = _without(pattern, text)
        changes.update(digest=rows.text(text), size=len(text))
    if table is operations and pattern.search(row.error or ""):
        changes["error"] = _without(pattern, row.error)
    if changes:
        store.connection.execute(update(table).where(table.c.position == row.position).values(changes))
