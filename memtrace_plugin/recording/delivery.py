"""Where a batch goes: the store, else the spool, else a count of what was lost."""

import time
from collections import Counter
from contextlib import suppress
from datetime import UTC, datetime
from typing import Any

from memtrace_plugin import settings
from memtrace_plugin.graph.kinds import FORMAT
from memtrace_plugin.graph.times import microseconds
from memtrace_plugin.recording import process
from memtrace_plugin.recording.faults import warn_once
from memtrace_plugin.store import spool
from memtrace_plugin.store.database import Database, connect
from memtrace_plugin.store.location import Location
from memtrace_plugin.store.rows import Rows, to_json
from memtrace_plugin.store.values import clean_error

_LOCK_PATIENCE = 2.0
_RETRY_AFTER = 2.0
_SCOPES_COUNTED = 1000

Fields = dict[str, Any]


class Losses:
    """Records that were dropped, counted by scope until they can be stored as gaps."""

    def __init__(self, run: process.Run) -> None:
        self._run = run
        self._open: dict[tuple[str | None, str | None, str], Fields] = {}
        self.total = 0

    def count(self, scope: str | None, experiment: str | None, reason: str) -> None:
        self.note(scope, experiment, reason)
        self.total += 1

    def note(self, scope: str | None, experiment: str | None, reason: str) -> None:
        now = datetime.now(UTC)
        if len(self._open) >= _SCOPES_COUNTED:
            scope = experiment = None
        if (gap := self._open.get((scope, experiment, reason))) is None:
            gap = {"type": "gap", "id": self._run.new_id(), "scope": scope, "experiment": experiment, "reason": reason}
            gap = self._open.setdefault((scope, experiment, reason), {**gap, "since": now, "count": 0})
        gap["until"] = now
        gap["count"] += 1

    def take(self) -> list[Fields]:
        return [self._open.pop(key) for key in list(self._open)]

    def put_back(self, gaps: list[Fields]) -> None:
        for gap in gaps:
            kept = self._open.setdefault((gap["scope"], gap["experiment"], gap["reason"]), gap)
            if kept is not gap:
                kept.update(since=gap["since"], count=kept["count"] + gap["count"])


class Delivery:
    def __init__(self, location: Location, run: process.Run) -> None:
        self._location, self._run = location, run
        self._database: Database | None = None
        self._retry_at = 0.0
        self._spooled = False
        self._counts: Counter[str] = Counter()
        self.losses = Losses(run)

    def deliver(self, records: list[Fields], *, last: bool) -> None:
        gaps = self.losses.take()
        # A process that met a host and recorded nothing is what `doctor` most needs to hear of.
        if not (records or gaps or self._spooled or (last and (self._counts or process.hosts))):
            return
        self._counts.update(record["kind"] for record in records if record["type"] == "operation")
        self._counts["answers"] += sum(record["kind"] == "answer" and record["time"] is not None for record in records)
        if last or time.monotonic() >= self._retry_at:
            try:
                self._store([*records, *gaps], last)
                return
            except Exception as error:
                self.disconnect()
                self._retry_at = time.monotonic() + _RETRY_AFTER
                cause = clean_error(error).partition("\n")[0]
        else:
            cause = None
        spooled = not (records or gaps) or self.spool([*records, *gaps])
        if not spooled:
            self.losses.put_back(gaps)
            for record in records:
                self.losses.count(
                    record["scope"], record["experiment"], "neither the store nor its spool could be written"
                )
        if cause and (records or gaps):
            fate = f"wait in {self._location.spool} until it can" if spooled else "are lost until it can"
            warn_once(self._location, f"the store {self._location} cannot be written ({cause}); records {fate}.")

    def spool(self, records: list[Fields]) -> bool:
        try:
            spool.put(self._location, self._run.new_id(), records)
        except OSError:
            return False
        self._spooled = True
        return True

    def _store(self, records: list[Fields], last: bool) -> None:
        rows = Rows()
        for record in records:
            rows.add(record)
        if self._database is None:
            self._database = Database(connect(self._location, _LOCK_PATIENCE), self._location)
            self._database.create_if_new()
            if self._location.postgres:
                # A process that freezes in mid-batch must not keep the write lock from every other.
                self._database.run("SET idle_in_transaction_session_timeout = 30000")
        database = self._database
        if database.format() != FORMAT:
            raise RuntimeError("it has an older format, which any `memtrace` command will migrate")
        if self._spooled:
            # First, so that this run's records arrive in their own order.
            spool.absorb(database, self._run.id)
            self._spooled = False
        described = to_json({**self._run.description(), "counts": self._counts, "exited": last})
        with database.writing():
            rows.write(database)
            database.run(
                "INSERT INTO memtrace_runs (id, launch, seen, body) VALUES (?, ?, ?, ?) "
                "ON CONFLICT (id) DO UPDATE SET seen = excluded.seen, body = excluded.body",
                [self._run.id, settings.text("MEMTRACE_LAUNCH"), microseconds(datetime.now(UTC)), described],
            )

    def disconnect(self) -> None:
        database, self._database = self._database, None
        if database:
            with suppress(Exception):
                database.connection.close()
