"""A store through its bare driver: what the writer inside a traced app uses, with no SQLAlchemy and no Alembic."""

import os
import sqlite3
import time
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, TypeVar

from memtrace_plugin.errors import InputError, require
from memtrace_plugin.graph.kinds import FORMAT
from memtrace_plugin.store.location import Location, make_private

T = TypeVar("T")

_WRITE_LOCK = int.from_bytes(b"memtrace")


def in_groups(items: Iterable[T], size: int = 900) -> Iterator[list[T]]:
    """The items, few enough at a time to be one statement's parameters."""
    listed = list(items)
    return (listed[start : start + size] for start in range(0, len(listed), size))


def first_format(*, postgres: bool) -> list[str]:
    script = Path(__file__).with_name("migrations").joinpath("format_1.sql").read_text(encoding="utf-8")
    spelling = (
        {"serial": "BIGSERIAL PRIMARY KEY", "bytes": "BYTEA", "clustered": "", "then_position": ", position"}
        if postgres
        else {"serial": "INTEGER PRIMARY KEY", "bytes": "BLOB", "clustered": " WITHOUT ROWID", "then_position": ""}
    )
    lines = "\n".join(line for line in script.splitlines() if not line.startswith("--"))
    generation = f"INSERT INTO memtrace_meta VALUES ('generation', '{os.urandom(8).hex()}')"
    return [*lines.format(**spelling).split(";"), generation]


def connect(location: Location, patience: float) -> Any:
    """A connection in autocommit mode that waits `patience` seconds for a lock. A missing file is created."""
    return _connect_postgres(location, patience) if location.postgres else _connect_sqlite(location, patience)


def _connect_sqlite(location: Location, patience: float) -> sqlite3.Connection:
    path = Path(location.address)
    make_private(path.parent)
    # Only if new: closing any descriptor of a file drops every lock that this process holds on it.
    with suppress(FileExistsError):
        path.touch(mode=0o600, exist_ok=False)
    # In a read-only folder SQLite cannot make the log's index, and reads the file only if told that it will not change.
    frozen = not os.access(path.parent, os.W_OK) and not Path(f"{path}-wal").exists()
    target = f"{path.as_uri()}?immutable=1" if frozen else path
    connection = sqlite3.connect(target, timeout=patience, isolation_level=None, check_same_thread=False, uri=frozen)
    try:
        connection.execute("PRAGMA cache_size=-16000")
        connection.execute("PRAGMA journal_size_limit=33554432")
    except sqlite3.Error:
        connection.close()
        raise
    return connection


def _connect_postgres(location: Location, patience: float) -> Any:
    require("postgres", "psycopg")
    import psycopg

    connection = psycopg.connect(
        location.address, autocommit=True, connect_timeout=5, tcp_user_timeout=15_000, keepalives_idle=10
    )
    connection.execute(f"SET lock_timeout = {int(patience * 1000)}")
    return connection


class Database:
    """The few statements that both kinds of store take alike. Parameters are written `?`."""

    def __init__(self, connection: Any, location: Location) -> None:
        self.connection = connection
        self.location = location

    def _spelled(self, statement: str) -> str:
        return statement.replace("?", "%s") if self.location.postgres else statement

    def run(self, statement: str, parameters: Sequence[object] = ()) -> list[Any]:
        cursor = self.connection.execute(self._spelled(statement), parameters or ())
        return list(cursor.fetchall()) if cursor.description else []

    def run_each(self, statement: str, parameters: Iterable[Sequence[object]]) -> None:
        self.connection.cursor().executemany(self._spelled(statement), parameters)

    def among(self, statement: str, values: Iterable[object]) -> list[Any]:
        """Run a statement that ends in `IN`, for any number of values."""
        return [
            row for group in in_groups(values) for row in self.run(f"{statement} ({','.join('?' * len(group))})", group)
        ]

    def insert(self, table: str, columns: Sequence[str], rows: Sequence[Sequence[object]]) -> None:
        """Insert the rows that are not there yet. Many rows a statement: each statement gives up the GIL."""
        slots = f"({','.join('?' * len(columns))})"
        for group in in_groups(rows, 250):
            self.run(
                f"INSERT INTO {table} ({','.join(columns)}) VALUES {','.join([slots] * len(group))} "
                "ON CONFLICT DO NOTHING",
                [value for row in group for value in row],
            )

    @contextmanager
    def writing(self) -> Iterator[None]:
        """One transaction under the store's one write lock, so positions are in commit order on PostgreSQL too."""
        self.run("BEGIN" if self.location.postgres else "BEGIN IMMEDIATE")
        try:
            if self.location.postgres:
                self.run(f"SELECT pg_advisory_xact_lock({_WRITE_LOCK})")
            yield
            self.run("COMMIT")
        except BaseException:
            # A full disk or a lost server has ended the transaction already.
            with suppress(Exception):
                self.run("ROLLBACK")
            raise

    def format(self) -> int | None:
        """The store's format, or None while it has no tables."""
        if self.location.postgres:
            tables = self.run("SELECT tablename FROM pg_tables WHERE schemaname = current_schema()")
        else:
            tables = self.run("SELECT name FROM sqlite_master WHERE type = 'table'")
        if ("memtrace_version",) not in tables:
            if tables and not self.location.postgres:
                raise InputError(f"{self.location} is another program's database: point MEMTRACE_STORE elsewhere.")
            return None
        found = int(self.run("SELECT version_num FROM memtrace_version")[0][0])
        if found > FORMAT:
            raise InputError(f"{self.location} has format {found}, from a newer release: upgrade memtrace-plugin.")
        return found

    def use_write_ahead_log(self) -> None:
        # SQLite refuses this switch at once, whatever its time-out, when several processes meet a new file.
        for attempts_left in reversed(range(0 if self.location.postgres else 100)):
            try:
                self.run("PRAGMA journal_mode=WAL")
                return
            except sqlite3.OperationalError as error:
                if not attempts_left or error.sqlite_errorcode != sqlite3.SQLITE_BUSY:
                    raise
                time.sleep(0.02)

    def create_if_new(self) -> None:
        """Make the tables as the migrations would, without running Alembic."""
        if self.format() is not None:
            return
        self.use_write_ahead_log()
        with self.writing():
            if self.format() is None:
                self.run("CREATE TABLE memtrace_version (version_num VARCHAR(32) NOT NULL PRIMARY KEY)")
                self.run("INSERT INTO memtrace_version VALUES (?)", [str(FORMAT)])
                for statement in first_format(postgres=self.location.postgres):
                    self.run(statement)
