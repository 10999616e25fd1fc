"""Full-text search over a trace, and what was live at a moment."""

import re
from collections.abc import Collection, Iterator
from contextlib import closing
from dataclasses import dataclass
from datetime import datetime
from itertools import islice
from typing import Any

from memtrace_plugin.attribution.provenance.fulltext import FullText, phrase
from memtrace_plugin.attribution.provenance.rows import variable_row
from memtrace_plugin.attribution.text.sentences import best_stretch, contains
from memtrace_plugin.attribution.text.words import terms
from memtrace_plugin.errors import InputError
from memtrace_plugin.graph.kinds import VARIABLE_KINDS
from memtrace_plugin.graph.times import in_utc
from memtrace_plugin.graph.view import EVERYTHING, Node, Selection
from memtrace_plugin.store.trace import Trace

LONGEST_QUERY = 1000
USUAL_KINDS = ("message", "answer", "fact", "memory", "query", "expected", "other")
"""Prompts and contexts only repeat these, many times over."""
_PLURALS = {"memories": "memory", "queries": "query"}
_PIECE = re.compile(r'["“]([^"“”]*)["”]|(\S+)')
_EXCERPT = 240


@dataclass(frozen=True)
class Match:
    node: Node
    score: float
    excerpt: str
    live: bool | None
    """Whether a memory is live now. None for any other kind."""

    def as_json(self) -> dict[str, Any]:
        return {**variable_row(self.node), "excerpt": self.excerpt, "score": round(self.score, 4), "live": self.live}


def search(
    trace: Trace,
    text: str,
    selection: Selection = EVERYTHING,
    kinds: Collection[str] = (),
    live_at: datetime | None = None,
    limit: int = 20,
) -> list[Match]:
    """The variables that have every word and quoted phrase of `text`, best first.

    With `live_at`, only the memories that were live then, and `text` may be empty.
    """
    if len(text) > LONGEST_QUERY:
        raise InputError(f"The search is longer than {LONGEST_QUERY:,} characters: give a few words of it.")
    pieces = [piece for quoted, word in _PIECE.findall(text) if re.search(r"[^\W_]", piece := quoted or word)]
    if not pieces and (text.strip() or live_at is None):
        raise InputError("There is no word to search for: give one, or --at TIME to list what was live then.")
    wanted = _kinds(kinds) or (["memory"] if live_at else USUAL_KINDS)
    if live_at and wanted != ["memory"]:
        raise InputError("Only memories are live or not: leave out --kind, or --at.")
    query = " AND ".join(phrase(piece, prefix=piece.endswith("*")) for piece in pieces)
    with closing(FullText(trace)) as index:
        found = _variables(trace, index.matches(query or None, selection, wanted))
        kept = islice(((node, score) for node, score in found if not live_at or _live_at(trace, node, live_at)), limit)
        return [
            Match(node, score, _excerpt(node, pieces), trace.ended_by(node) is None if node.kind == "memory" else None)
            for node, score in kept
        ]


def _kinds(typed: Collection[str]) -> list[str]:
    kinds = []
    for name in (part.strip().lower() for each in typed for part in each.split(",") if part.strip()):
        if (kind := _PLURALS.get(name, name.removesuffix("s"))) not in VARIABLE_KINDS:
            raise InputError(f"{name!r} is not a kind of variable: choose from {', '.join(sorted(VARIABLE_KINDS))}.")
        kinds.append(kind)
    return sorted(set(kinds))


def _variables(trace: Trace, pages: Iterator[list[Any]]) -> Iterator[tuple[Node, float]]:
    """A hit that joins a write is that write, which is found in its own right."""
    for page in pages:
        scores = dict(page)
        yield from ((node, scores[node.id]) for node in trace.nodes(scores) if not trace.writes_of(node))


def _live_at(trace: Trace, memory: Node, moment: datetime) -> bool:
    """A memory of unknown origin counts as written before the trace began."""
    writer = trace.producer(memory.id)
    written = (writer.time or memory.time or writer.ended) if writer else None
    if written and _after(written, moment):
        return False
    ender = trace.ended_by(memory)
    ended = (ender.time or ender.ended) if ender else None
    return ender is None or (ended is not None and _after(ended, moment))


def _after(time: datetime, moment: datetime) -> bool:
    """A moment with no zone is read on the clock of the conversation, which is how times are printed."""
    return in_utc(time) > moment if moment.tzinfo else time.replace(tzinfo=None) > moment


def _excerpt(node: Node, pieces: list[str]) -> str:
    wanted = set(terms(" ".join(pieces)))

    def score(sentence: str) -> float:
        return len(wanted & set(terms(sentence))) + sum(contains(sentence, piece) for piece in pieces)

    return best_stretch(node.text, score, _EXCERPT)
