"""Open a store for reading and for commands: migrate it, take in what was spooled, and put its errors in words."""

import os
import shutil
import sqlite3
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from sqlalchemy import Executable, create_engine, select
from sqlalchemy.exc import DBAPIError
from sqlalchemy.pool import StaticPool

from memtrace_plugin.errors import InputError
from memtrace_plugin.graph.kinds import FORMAT
from memtrace_plugin.store import spool, tables
from memtrace_plugin.store.database import Database, connect
from memtrace_plugin.store.location import Location, locate, make_private
from memtrace_plugin.store.redaction import redact

_PATIENCE = 60


class Store:
    """One connection, for one thread at a time. It commits each statement, but inside `database.writing()`."""

    def __init__(self, location: Location) -> None:
        self.location = location
        self.database = Database(connect(location, _PATIENCE), location)
        self._engine = create_engine(
            "postgresql+psycopg://" if location.postgres else "sqlite://",
            creator=lambda: self.database.connection,
            poolclass=StaticPool,
            isolation_level="AUTOCOMMIT",
        )
        self.connection = self._engine.connect()
        self._scratch: TemporaryDirectory[str] | None = None

    def query(self, statement: Executable, parameters: dict[str, Any] | None = None) -> Sequence[Any]:
        return self.connection.execute(statement, parameters).all()

    @property
    def generation(self) -> str:
        """Changes whenever records are removed, and differs between two stores at one path."""
        return str(self.query(select(tables.meta.c.value).where(tables.meta.c.name == "generation"))[0].value)

    @property
    def cache_folder(self) -> Path:
        """Where readers keep what they can rebuild. It is empty again after `forget` and `prune`."""
        try:
            return make_private(self.location.folder / "cache" / self.generation)
        except OSError:
            # Beside a read-only store, a cache lasts for one command.
            self._scratch = self._scratch or TemporaryDirectory(ignore_cleanup_errors=True)
            return Path(self._scratch.name)

    def drop_stale_caches(self) -> None:
        current = self.generation
        for folder in self.location.folder.glob("cache/*"):
            if folder.name != current:
                shutil.rmtree(folder, ignore_errors=True)

    def migrate(self) -> None:
        if self.database.format() == FORMAT:
            return
        from alembic import command
        from alembic.config import Config

        config = Config(attributes={"connection": self.connection})
        config.set_main_option("script_location", str(Path(__file__).with_name("migrations")).replace("%", "%%"))
        self.database.use_write_ahead_log()
        # Alembic commits after each migration unless it finds a transaction that is somebody else's.
        with self.connection.begin(), self.database.writing():
            command.upgrade(config, "head")

    def close(self) -> None:
        self.connection.close()
        self._engine.dispose()
        if self._scratch:
            self._scratch.cleanup()


def _driver_errors() -> tuple[type[Exception], ...]:
    psycopg = sys.modules.get("psycopg")
    return (sqlite3.DatabaseError, DBAPIError, *([psycopg.Error] if psycopg else []))


def _unusable(location: Location, error: BaseException) -> InputError:
    cause = redact(str(getattr(error, "orig", error))).strip().partition("\n")[0]
    return InputError(f"The store {location} cannot be used ({cause}): check it, or set MEMTRACE_STORE to another.")


def _missing(location: Location) -> InputError:
    return InputError(
        f"There is no trace at {location}: record one with `memtrace run -- python app.py`, set MEMTRACE_STORE, "
        "or ask `memtrace doctor`."
    )


@contextmanager
def open_store(where: str | os.PathLike[str] | None = None, *, create: bool = False) -> Iterator[Store]:
    """The store at `where`, by default MEMTRACE_STORE. One that does not exist is an error unless `create` is set."""
    location = locate(where)
    create = create or bool(spool.waiting(location))
    if not (create or location.postgres or Path(location.address).exists()):
        raise _missing(location)
    try:
        store = Store(location)
    except Exception as error:
        if isinstance(error, (OSError, *_driver_errors())):
            raise _unusable(location, error) from error
        raise
    try:
        if not create and store.database.format() is None:
            raise _missing(location)
        store.migrate()
        # A store that is read-only just now can still be read; its spool keeps.
        with suppress(OSError, *_driver_errors()):
            spool.absorb(store.database)
        store.drop_stale_caches()
        yield store
    except _driver_errors() as error:
        raise _unusable(location, error) from error
    finally:
        store.close()
