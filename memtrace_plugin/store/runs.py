"""The processes that recorded into a store."""

import json
from collections import Counter
from datetime import datetime
from typing import Any

from pydantic import BaseModel
from sqlalchemy import select

from memtrace_plugin.graph.times import restore
from memtrace_plugin.store.opening import Store
from memtrace_plugin.store.tables import runs


class Host(BaseModel, frozen=True):
    version: str | None = None
    supported: str | None = None
    fits: bool = True
    blind_spots: list[str] = []


class Process(BaseModel, frozen=True):
    run: str
    seen: datetime
    pid: int
    machine: str
    python: str
    environment: str
    folder: str
    program: str
    hosts: dict[str, Host]
    hooks: list[str]
    counts: dict[str, int]
    """Operations by kind, and `answers`."""
    exited: bool

    @property
    def operations(self) -> int:
        return sum(count for kind, count in self.counts.items() if kind != "answers")


def _processes(rows: Any) -> list[Process]:
    return [Process.model_validate({**json.loads(row.body), "run": row.id, "seen": restore(row.seen)}) for row in rows]


def latest(store: Store, limit: int) -> list[Process]:
    """Newest first."""
    return _processes(store.query(select(runs).order_by(runs.c.seen.desc()).limit(limit)))


def launched(store: Store, launch: str) -> list[Process]:
    """Those that one `memtrace run` started, children included."""
    return _processes(store.query(select(runs).where(runs.c.launch == launch).order_by(runs.c.seen)))


def totals(processes: list[Process]) -> Counter[str]:
    return sum((Counter(process.counts) for process in processes), Counter())
