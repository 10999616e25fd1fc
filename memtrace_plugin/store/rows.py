"""Records, as plain dictionaries of trace-file fields, turned into rows and written together."""

import json
from collections.abc import Mapping, Sequence
from datetime import datetime
from typing import Any

from memtrace_plugin.graph.times import microseconds, offset_seconds
from memtrace_plugin.store import texts
from memtrace_plugin.store.database import Database
from memtrace_plugin.store.values import clean_name

READ, WRITTEN, RETIRED = range(3)

_COMMON = ("id", "kind", "scope", "experiment", "space", "time", "utc_offset", "details", "details_digest")
VARIABLE_COLUMNS = (*_COMMON, "key", "speaker", "digest", "size")
OPERATION_COLUMNS = (*_COMMON, "name", "status", "error", "parent", "run", "started", "ended", "links", "file")
_NOTE_COLUMNS = ("type", "id", "scope", "experiment", "answer", "body")

_COMMON_FIELDS = {"type", "id", "kind", "scope", "experiment", "space", "time"}
_VARIABLE_FIELDS = frozenset({*_COMMON_FIELDS, "key", "speaker", "text"})
_OPERATION_FIELDS = frozenset(
    {*_COMMON_FIELDS, "name", "status", "error", "parent", "run", "started", "ended", "inputs", "outputs", "retires"}
)
_INLINE = 256

to_json = json.JSONEncoder(ensure_ascii=False, separators=(",", ":"), default=datetime.isoformat).encode
# One item a line gives `texts` places to cut a request whose history repeats.
_to_lines = json.JSONEncoder(ensure_ascii=False, separators=(",\n", ":"), default=datetime.isoformat).encode

Row = tuple[Any, ...]


def _datetime(time: datetime | str) -> datetime:
    return datetime.fromisoformat(time) if isinstance(time, str) else time


def _clock(time: datetime | str | None) -> int | None:
    return None if time is None else microseconds(_datetime(time))


class Rows:
    """One batch. Where an id is stored already, the stored record stays."""

    def __init__(self, file: str | None = None) -> None:
        self.file = file
        self.texts: dict[bytes, bytes] = {}
        self.variables: list[Row] = []
        self.operations: list[Row] = []
        self.edges: list[tuple[str, int, str]] = []
        self.notes: list[Row] = []
        self.aliases: set[tuple[str, str, str]] = set()
        self.size = 0
        # Recorded operations with an id that the app chose, by their place in `operations`.
        self._claims: dict[int, tuple[Sequence[str], ...]] = {}

    def add(self, record: Mapping[str, Any]) -> None:
        get = record.get
        if record["type"] == "variable":
            text = record["text"]
            own = (get("key"), get("speaker"), self.text(text), len(text))
            self.variables.append(self._common(record, _VARIABLE_FIELDS) + own)
        elif record["type"] == "operation":
            self._add_operation(record)
        else:
            self.notes.append((*map(get, _NOTE_COLUMNS[:-1]), to_json(record)))

    def _add_operation(self, record: Mapping[str, Any]) -> None:
        get, identifier = record.get, record["id"]
        links = (get("inputs", ()), get("outputs", ()), get("retires", ()))
        clock = (_clock(get("started")), _clock(get("ended")))
        own = (get("name"), get("status", "ok"), get("error"), get("parent"), get("run"), *clock, to_json(links))
        run = get("run")
        if run and not self.file and not all([name.startswith(run) for name in (identifier, *links[WRITTEN])]):  # noqa: C419
            self._claims[len(self.operations)] = links
        else:
            self._link(identifier, links)
        self.operations.append((*self._common(record, _OPERATION_FIELDS), *own, None if run else self.file))
        if (attributes := get("attributes")) and (scope := get("scope")) is not None:
            for alias in (attributes.get("session"), attributes.get("user")):
                if alias and isinstance(alias, str | int):
                    self.aliases.add((scope, get("experiment") or "", clean_name(alias)))

    def _link(self, operation: str, links: tuple[Sequence[str], ...]) -> None:
        self.edges += [(variable, role, operation) for role, variables in enumerate(links) for variable in variables]

    def _settle_claims(self, database: Database) -> None:
        """Processes may choose one id: the first operation with it is kept, and a variable keeps its first writer."""
        ids = [self.operations[place][0] for place in self._claims]
        outputs = [name for links in self._claims.values() for name in links[WRITTEN]]
        stored = {row[0] for row in database.among("SELECT id FROM memtrace_operations WHERE id IN", ids)}
        writes = database.among(f"SELECT variable FROM memtrace_edges WHERE role = {WRITTEN} AND variable IN", outputs)
        written = {row[0] for row in writes}
        for place, (inputs, outputs_claimed, retires) in self._claims.items():
            *columns, _, file = self.operations[place]
            if columns[0] not in stored:
                links = (inputs, [name for name in outputs_claimed if name not in written], retires)
                stored.add(columns[0])
                written.update(links[WRITTEN])
                self.operations[place] = (*columns, to_json(links), file)
                self._link(columns[0], links)

    def _common(self, record: Mapping[str, Any], columned: frozenset[str]) -> Row:
        get = record.get
        time = offset = inline = digest = None
        if (given := get("time")) is not None:
            when = _datetime(given)
            time, offset = microseconds(when), offset_seconds(when)
        if not columned.issuperset(record):
            inline, digest = self.details({name: value for name, value in record.items() if name not in columned})
        return record["id"], record["kind"], get("scope"), get("experiment"), get("space"), time, offset, inline, digest

    def details(self, fields: Mapping[str, Any]) -> tuple[str | None, bytes | None]:
        """The fields that have no column: as JSON if that is short, else by its digest."""
        # A raw line break is only ever a separator. Those between objects are enough, and fewer lines cost less.
        written = _to_lines(fields).replace(',\n"', ',"')
        return (None, self.text(written)) if len(written) > _INLINE else (written, None)

    def text(self, text: str) -> bytes:
        data = text.encode()
        digest = texts.digest_of(data)
        self.texts[digest] = data
        self.size += len(data)
        return digest

    def write(self, database: Database) -> None:
        """Call it under the write lock."""
        self._settle_claims(database)
        texts.save(database, self.texts)
        database.insert("memtrace_variables", VARIABLE_COLUMNS, self.variables)
        database.insert("memtrace_operations", OPERATION_COLUMNS, self.operations)
        database.insert("memtrace_edges", ("variable", "role", "operation"), self.edges)
        database.insert("memtrace_aliases", ("scope", "experiment", "alias"), list(self.aliases))
        database.insert("memtrace_notes", _NOTE_COLUMNS, self.notes)
