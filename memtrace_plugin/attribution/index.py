"""Word search over what was said and stored: BM25, one index a scope, brought up to date when it is opened."""

import hashlib
import math
from collections import Counter
from collections.abc import Collection, Iterable
from datetime import date
from functools import cached_property
from typing import Any

from memtrace_plugin.attribution.cache import open_cache
from memtrace_plugin.attribution.text.words import terms
from memtrace_plugin.graph.view import Node, Selection
from memtrace_plugin.store.trace import Trace

KINDS = ("message", "answer", "fact", "memory")
_VERSION = 3
"""Raised whenever `terms` or the tables change, so that an older index is not read."""
_SCHEMA = """
CREATE TABLE IF NOT EXISTS entries (
    position INTEGER PRIMARY KEY, id TEXT, kind TEXT, day INTEGER, root INTEGER, content TEXT UNIQUE);
CREATE INDEX IF NOT EXISTS by_kind ON entries (kind, root);
CREATE INDEX IF NOT EXISTS spoken ON entries (position) WHERE kind IN ('message', 'answer');
CREATE TABLE IF NOT EXISTS speakers (name TEXT PRIMARY KEY);
CREATE TABLE IF NOT EXISTS progress (position INTEGER, entries INTEGER);
CREATE VIRTUAL TABLE IF NOT EXISTS texts USING fts5 (terms, content = '', tokenize = "ascii tokenchars '.'");
CREATE VIRTUAL TABLE IF NOT EXISTS vocabulary USING fts5vocab (texts, 'row');
"""
_BATCH = 5000
_LONG, _MANY_VERSIONS = 4000, 8
"""A memory past either is a window or a running summary, whose versions mostly repeat each other."""
_COMMON = 2000
"""A term in more texts than this costs much time and ranks nothing, so it is left out if the query has rarer ones."""
_UNSEEN_TEXTS = 200
"""Added to a scope's size, since in a scope of five texts every word would count as common."""
_ROLES = frozenset({"user", "assistant", "system", "tool", "human", "ai", "agent"})


class ScopeIndex:
    def __init__(self, trace: Trace, scope: str | None, experiment: str | None) -> None:
        name = hashlib.sha256(repr((_VERSION, scope, experiment)).encode(errors="replace")).hexdigest()[:32]
        self._db = open_cache(trace.store.cache_folder / "words" / f"{name}.db", _SCHEMA)
        self._frequencies: dict[str, int] = {}
        self.vectors: dict[object, tuple[list[str], Any]] = {}
        """A place for the scope's ids and embeddings, which last as long as this view of it."""
        while self._catch_up(trace, scope, experiment):
            pass
        self.size = self._progress()[1]

    def close(self) -> None:
        self._db.close()

    def search(
        self, text: str, kinds: Collection[str] = KINDS, limit: int = 20, days: tuple[date, date] | None = None
    ) -> list[tuple[str, float]]:
        """Variable ids with their scores, best first. One that was a hit when it was indexed may since have a write."""
        wanted = sorted(
            (term for term in set(terms(text)) if self.frequency(term)), key=lambda t: (self.frequency(t), t)
        )
        wanted = [term for term in wanted if self.frequency(term) <= _COMMON][:64] or wanted[:2]
        if not wanted:
            return []
        first, last = (day.toordinal() for day in days) if days else (None, None)
        rows = self._db.execute(
            f"""SELECT id, -bm25(texts) AS score FROM texts CROSS JOIN entries ON position = texts.rowid
            WHERE texts MATCH ? AND kind IN ({",".join("?" * len(kinds))}) AND (? IS NULL OR day BETWEEN ? AND ?)
            ORDER BY score DESC, position LIMIT ?""",
            (" OR ".join(f'"{term}"' for term in wanted), *kinds, first, first, last, limit),
        )
        return list(rows)

    def frequency(self, term: str) -> int:
        if term not in self._frequencies:
            row = self._db.execute("SELECT doc FROM vocabulary WHERE term = ?", (term,)).fetchone()
            self._frequencies[term] = row[0] if row else 0
        return self._frequencies[term]

    def rarity(self, term: str) -> float:
        size = self.size + _UNSEEN_TEXTS
        return math.log(size / (self.frequency(term) + 1)) / math.log(size)

    def ids(self, kinds: Collection[str], limit: int) -> list[str]:
        marks = ",".join("?" * len(kinds))
        rows = self._db.execute(f"SELECT position, id FROM entries WHERE kind IN ({marks}) LIMIT ?", (*kinds, limit))
        return [name for _, name in sorted(rows)]

    def unwritten(self, limit: int) -> list[str]:
        """Facts and memories that were read before any write of them was indexed."""
        rows = self._db.execute(
            "SELECT id FROM entries WHERE kind IN ('fact', 'memory') AND root = 1 LIMIT ?", (limit,)
        )
        return [name for (name,) in rows]

    def around(self, node: Node, count: int) -> tuple[list[str], list[str]]:
        """The turns before a message, nearest first, and those after it."""
        spoken = "SELECT id FROM entries INDEXED BY spoken WHERE kind IN ('message', 'answer') AND position"
        before, after = (
            [name for (name,) in self._db.execute(f"{spoken} {side} LIMIT ?", (node.position, count))]
            for side in ("< ? ORDER BY position DESC", "> ? ORDER BY position")
        )
        return before, after

    @cached_property
    def speakers(self) -> list[str]:
        """Those who have a name, and not only a role."""
        names = self._db.execute("SELECT name FROM speakers ORDER BY name LIMIT 200")
        return [name for (name,) in names if name.casefold() not in _ROLES]

    def _progress(self) -> tuple[int, int]:
        position, entries = self._db.execute("SELECT position, entries FROM progress").fetchone() or (0, 0)
        return position, entries

    def _catch_up(self, trace: Trace, scope: str | None, experiment: str | None) -> bool:
        # A trace of its own, so that a large scope does not stay in memory.
        nodes = Trace(trace.store).find_nodes(
            Selection(scope, experiment), KINDS, shared=scope is None, after=self._progress()[0], limit=_BATCH
        )
        if not nodes:
            return False
        with self._db:
            self._db.execute("BEGIN IMMEDIATE")
            done, entries = self._progress()
            new = [node for node in nodes if node.position > done and node.experiment == experiment]
            entries += sum(map(self._add, _worth_indexing(new)))
            self._db.execute("DELETE FROM progress")
            self._db.execute("INSERT INTO progress VALUES (?, ?)", (max(done, nodes[-1].position), entries))
        return len(nodes) == _BATCH

    def _add(self, node: Node) -> bool:
        content = None if node.key is None else repr((node.kind, node.key, node.digest.hex()))
        row = (node.position, node.id, node.kind, node.time and node.time.toordinal(), node.producer is None, content)
        if not self._db.execute("INSERT OR IGNORE INTO entries VALUES (?, ?, ?, ?, ?, ?)", row).rowcount:
            if node.producer:
                self._db.execute("UPDATE entries SET id = ?, root = 0 WHERE content = ? AND root", (node.id, content))
            return False
        self._db.execute("INSERT INTO texts (rowid, terms) VALUES (?, ?)", (node.position, " ".join(terms(node.text))))
        if node.speaker and node.kind == "message":
            self._db.execute("INSERT OR IGNORE INTO speakers VALUES (?)", (node.speaker,))
        return True


def _worth_indexing(nodes: list[Node]) -> Iterable[Node]:
    memories = [node for node in nodes if node.kind == "memory" and node.key is not None and node.producer]
    versions, latest = Counter(node.key for node in memories), {node.key: node for node in memories}
    for node in nodes:
        if node.kind == "memory":
            repeats = node.size > _LONG or versions[node.key] > _MANY_VERSIONS
            if (repeats and latest.get(node.key, node) is not node) or node.attributes.get("role") == "window":
                continue
        yield node


class WordIndex:
    """The indexes of one trace. Each scope has a file of its own, so that no search slows as others' data grows."""

    _MOST_OPEN = 32

    def __init__(self, trace: Trace) -> None:
        self._trace = trace
        self._open: dict[tuple[str | None, str | None], ScopeIndex] = {}

    def of(self, scope: str | None, experiment: str | None) -> ScopeIndex:
        """A scope of None is the shared one."""
        index = self._open.pop((scope, experiment), None) or ScopeIndex(self._trace, scope, experiment)
        self._open[scope, experiment] = index
        if len(self._open) > self._MOST_OPEN:
            self._open.pop(next(iter(self._open))).close()
        return index

    def search(
        self,
        text: str,
        *,
        scopes: Iterable[str | None],
        experiment: str | None = None,
        kinds: Collection[str] = KINDS,
        limit: int = 20,
    ) -> list[tuple[str, float]]:
        """Variable ids with their scores, best first. Windows are not indexed; the messages in them are."""
        found = [hit for scope in scopes for hit in self.of(scope, experiment).search(text, kinds, limit)]
        return sorted(found, key=lambda hit: -hit[1])[:limit]

    def close(self) -> None:
        while self._open:
            self._open.popitem()[1].close()
