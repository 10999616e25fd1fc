"""Taking records out of a store for good: what `forget` and `prune` share."""

import json
import os
from collections.abc import Collection

from memtrace_plugin.store import texts
from memtrace_plugin.store.database import Database
from memtrace_plugin.store.opening import Store
from memtrace_plugin.store.rows import to_json
from memtrace_plugin.store.tables import metadata


def remove_operations(database: Database, ids: Collection[str]) -> set[str]:
    """Gives the variables that they named."""
    rows = database.among("SELECT id, links FROM memtrace_operations WHERE id IN", ids)
    edges = [(name, role, id) for id, links in rows for role, names in enumerate(json.loads(links)) for name in names]
    database.run_each("DELETE FROM memtrace_edges WHERE variable = ? AND role = ? AND operation = ?", edges)
    database.among("DELETE FROM memtrace_operations WHERE id IN", ids)
    database.among("UPDATE memtrace_operations SET parent = NULL WHERE parent IN", ids)
    return {name for name, _, _ in edges}


def remove_variables(database: Database, ids: Collection[str]) -> int:
    """An operation that stays no longer names them. Gives the number of diagnoses and labels that went with them."""
    gone = set(ids)
    naming = {row[0] for row in database.among("SELECT operation FROM memtrace_edges WHERE variable IN", gone)}
    relinked = [
        (to_json([[name for name in names if name not in gone] for names in json.loads(links)]), id)
        for id, links in database.among("SELECT id, links FROM memtrace_operations WHERE id IN", naming)
    ]
    database.run_each("UPDATE memtrace_operations SET links = ? WHERE id = ?", relinked)
    database.among("DELETE FROM memtrace_edges WHERE variable IN", gone)
    database.among("DELETE FROM memtrace_variables WHERE id IN", gone)
    notes = [row[0] for row in database.among("SELECT position FROM memtrace_notes WHERE answer IN", gone)]
    database.among("DELETE FROM memtrace_notes WHERE position IN", notes)
    return len(notes)


def new_gap_id() -> str:
    return f"removed-{os.urandom(8).hex()}"


def finish(database: Database) -> None:
    """The last step under the write lock: drop the texts that nothing holds, and outdate every reader's cache."""
    texts.sweep(database)
    database.run("UPDATE memtrace_meta SET value = ? WHERE name = 'generation'", [os.urandom(8).hex()])


def scrub(store: Store) -> bool:
    """Rewrite the files without what was removed. False if a reader keeps an older state of them alive."""
    store.drop_stale_caches()
    database = store.database
    if store.location.postgres:
        database.run(f"VACUUM (FULL, ANALYZE) {', '.join(metadata.tables)}")
        return True
    database.run("VACUUM")
    busy, _, _ = database.run("PRAGMA wal_checkpoint(TRUNCATE)")[0]
    return not busy
