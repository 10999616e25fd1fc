"""The tables of the current format, for queries. The migrations define them; a test holds the two together."""

from typing import Any

from sqlalchemy import BigInteger, Column, Integer, LargeBinary, MetaData, SmallInteger, Table, Text

metadata = MetaData()


def _texts(*names: str) -> list[Column[Any]]:
    return [Column(name, Text) for name in names]


def _record() -> list[Column[Any]]:
    return [
        Column("position", BigInteger, primary_key=True),
        *_texts("id", "kind", "scope", "experiment", "space"),
        Column("time", BigInteger),
        Column("utc_offset", Integer),
        Column("details", Text),
        Column("details_digest", LargeBinary),
    ]


meta = Table("memtrace_meta", metadata, *_texts("name", "value"))
texts = Table(
    "memtrace_texts",
    metadata,
    Column("digest", LargeBinary),
    Column("branch", SmallInteger),
    Column("body", LargeBinary),
)
variables = Table(
    "memtrace_variables",
    metadata,
    *_record(),
    *_texts("key", "speaker"),
    Column("digest", LargeBinary),
    Column("size", Integer),
)
operations = Table(
    "memtrace_operations",
    metadata,
    *_record(),
    *_texts("name", "status", "error", "parent", "run"),
    Column("started", BigInteger),
    Column("ended", BigInteger),
    *_texts("links", "file"),
)
edges = Table("memtrace_edges", metadata, *_texts("variable"), Column("role", SmallInteger), *_texts("operation"))
aliases = Table("memtrace_aliases", metadata, *_texts("scope", "experiment", "alias"))
notes = Table(
    "memtrace_notes",
    metadata,
    Column("position", BigInteger, primary_key=True),
    *_texts("type", "id", "scope", "experiment", "answer", "body"),
)
runs = Table("memtrace_runs", metadata, *_texts("id", "launch"), Column("seen", BigInteger), *_texts("body"))
