"""The SQLite files in which attribution keeps what it can always work out again."""

import sqlite3
from pathlib import Path

_WAIT_FOR_WRITER = 120
"""Seconds. Another diagnosis may be indexing the same scope."""


def open_cache(file: Path | None, schema: str) -> sqlite3.Connection:
    """Falls back on memory, since a folder that cannot be written should cost time and not the diagnosis."""
    if file is not None:
        try:
            file.parent.mkdir(parents=True, exist_ok=True, mode=0o700)
            file.touch(mode=0o600)
            return _connect(str(file), schema)
        except (OSError, sqlite3.Error):
            pass
    return _connect(":memory:", schema)


def _connect(target: str, schema: str) -> sqlite3.Connection:
    connection = sqlite3.connect(target, timeout=_WAIT_FOR_WRITER, check_same_thread=False)
    try:
        connection.executescript(f"PRAGMA journal_mode = WAL; PRAGMA synchronous = NORMAL; {schema}")
    except sqlite3.Error:
        connection.close()
        raise
    return connection
