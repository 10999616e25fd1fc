"""Batches that the store could not take, kept as small trace files until it can."""

import json
import os
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

from memtrace_plugin.store.database import Database
from memtrace_plugin.store.location import Location, make_private
from memtrace_plugin.store.rows import Rows, to_json


def put(location: Location, name: str, records: Iterable[Mapping[str, Any]]) -> None:
    """Write one batch whole or not at all. Names sort in the order in which batches are to be stored."""
    partial = make_private(location.spool) / f"{name}.partial"
    try:
        with open(partial, "wb", opener=lambda path, flags: os.open(path, flags, 0o600)) as file:
            file.writelines(f"{to_json(record)}\n".encode() for record in records)
            file.flush()
            os.fsync(file.fileno())
        partial.replace(partial.with_suffix(".jsonl"))
    finally:
        partial.unlink(missing_ok=True)


def waiting(location: Location, run: str = "") -> list[Path]:
    return sorted(location.spool.glob(f"{run}*.jsonl"))


def discard_damaged(location: Location) -> None:
    """Delete the batches that are kept only for a person to look at, or that a killed process left unfinished."""
    for path in (*location.spool.glob("*.damaged"), *location.spool.glob("*.partial")):
        path.unlink(missing_ok=True)


def absorb(database: Database, run: str = "") -> None:
    """Move spooled batches, all or one run's, into the store. Two processes may do so at once."""
    for path in waiting(database.location, run):
        rows = Rows()
        try:
            for line in path.read_bytes().splitlines():
                rows.add(json.loads(line))
        except FileNotFoundError:
            continue
        except (ValueError, KeyError):
            rows = Rows()
            rows.add({"type": "gap", "id": path.stem, "reason": f"the spool file {path.name} was damaged"})
            path.replace(path.with_suffix(".damaged"))
        with database.writing():
            rows.write(database)
        path.unlink(missing_ok=True)
