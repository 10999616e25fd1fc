"""A full-text index of a store, kept in its cache folder and brought up to date by whoever searches.

The diagnosis's word index ranks one scope's content words. This one keeps every word and its place, for phrases and
ids, and spans all scopes and kinds. Only the scopes and kinds that have been searched are in it.
"""

import re
import unicodedata
from collections.abc import Collection, Iterator
from typing import Any

from memtrace_plugin.attribution.cache import open_cache
from memtrace_plugin.attribution.text.words import HAN
from memtrace_plugin.attribution.turn import is_window
from memtrace_plugin.graph.times import microseconds, offset_seconds
from memtrace_plugin.graph.view import Node, Selection
from memtrace_plugin.store.trace import Trace
from memtrace_plugin.store.values import clean_name

_SCHEMA = """
CREATE TABLE IF NOT EXISTS entries (
    position INTEGER PRIMARY KEY, id TEXT, kind TEXT, scope TEXT, experiment TEXT, utc INTEGER, local INTEGER);
CREATE INDEX IF NOT EXISTS by_scope ON entries (scope);
CREATE TABLE IF NOT EXISTS progress (scope TEXT, kind TEXT, position INTEGER, PRIMARY KEY (scope, kind));
CREATE VIRTUAL TABLE IF NOT EXISTS texts USING fts5 (
    words, content = '', tokenize = 'porter unicode61 remove_diacritics 2');
"""
_EVERY_SCOPE = ""
_BATCH = 2000
_HAN_CHARACTER = re.compile(f"([{HAN}])")
_NOT_A_WORD = re.compile('["\0\ud800-\udfff]')


def phrase(text: str, *, prefix: bool = False) -> str:
    """These words, in this order, as part of a query. Nothing in them acts as an operator."""
    return f'"{_spaced(text)}"{"*" if prefix else ""}'


def _spaced(text: str) -> str:
    """Chinese is indexed a character at a time, so that a phrase of characters finds a word of any length."""
    return _HAN_CHARACTER.sub(r" \1 ", _NOT_A_WORD.sub(" ", unicodedata.normalize("NFKC", text)))


class FullText:
    def __init__(self, trace: Trace) -> None:
        self._trace = trace
        self._db = open_cache(trace.store.cache_folder / "fulltext-1.db", _SCHEMA)

    def close(self) -> None:
        self._db.close()

    def matches(self, query: str | None, selection: Selection, kinds: Collection[str]) -> Iterator[list[Any]]:
        """Pages of variable ids with their scores, best first. With no query, all of them, newest first."""
        scope = None if selection.scope is None else clean_name(selection.scope)
        for kind in kinds:
            self._catch_up(scope, kind)
        tests: dict[str, object] = {
            "scope = ?": scope,
            "experiment = ?": selection.experiment and clean_name(selection.experiment),
            "texts MATCH ?": query,
        }
        for bound, comparison in ((selection.since, ">="), (selection.until, "<=")):
            if bound:
                tests[f"{'utc' if bound.tzinfo else 'local'} {comparison} ?"] = microseconds(bound)
        tests = {test: value for test, value in tests.items() if value is not None}
        where = " AND ".join([f"kind IN ({','.join('?' * len(kinds))})", *tests])
        source = "-bm25(texts) AS score FROM texts CROSS JOIN entries ON position = texts.rowid"
        rows = self._db.execute(
            f"SELECT id, {source if query else '0.0 AS score FROM entries'} WHERE {where} "
            "ORDER BY score DESC, position DESC",
            (*kinds, *tests.values()),
        )
        return iter(lambda: rows.fetchmany(100), [])

    def _catch_up(self, scope: str | None, kind: str) -> None:
        name = _EVERY_SCOPE if scope is None else f"={scope}"
        while True:
            known = "SELECT max(position) FROM progress WHERE scope IN (?, ?) AND kind = ?"
            done = self._db.execute(known, (name, _EVERY_SCOPE, kind)).fetchone()[0] or 0
            # A trace of its own, so that a large store does not stay in memory.
            trace = Trace(self._trace.store)
            newest = max((node.position for node in trace.find_nodes(newest=True, limit=1)), default=0)
            if done >= newest:
                return
            nodes = trace.find_nodes(Selection(scope), [kind], after=done, before=newest + 1, limit=_BATCH)
            reached = nodes[-1].position if len(nodes) == _BATCH else newest
            with self._db:
                self._db.execute("BEGIN IMMEDIATE")
                for node in nodes:
                    self._add(node)
                self._db.execute("INSERT OR REPLACE INTO progress VALUES (?, ?, ?)", (name, kind, reached))
            if reached == newest:
                return

    def _add(self, node: Node) -> None:
        if is_window(node):
            return  # Each version repeats the conversation, whose messages are indexed.
        utc = local = None
        if node.time:
            utc = microseconds(node.time)
            local = utc + (offset_seconds(node.time) or 0) * 1_000_000
        row = (node.position, node.id, node.kind, node.scope, node.experiment, utc, local)
        if self._db.execute("INSERT OR IGNORE INTO entries VALUES (?, ?, ?, ?, ?, ?, ?)", row).rowcount:
            self._db.execute("INSERT INTO texts (rowid, words) VALUES (?, ?)", (node.position, _spaced(node.text)))
