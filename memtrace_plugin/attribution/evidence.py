"""Finds the messages and memories that may give a fact, by words and by embeddings."""

from collections.abc import Iterable, Sequence
from datetime import date, timedelta

import numpy as np

from memtrace_plugin.attribution.index import WordIndex
from memtrace_plugin.attribution.local.features import relevance
from memtrace_plugin.attribution.local.matching import Matcher
from memtrace_plugin.attribution.local.need import Need
from memtrace_plugin.attribution.probe import Passage
from memtrace_plugin.attribution.text.sentences import PASSAGE_SIZE, best_stretch, is_question, sentences
from memtrace_plugin.attribution.turn import Turn
from memtrace_plugin.graph.times import in_utc
from memtrace_plugin.graph.view import Node
from memtrace_plugin.store.trace import Trace

SPOKEN, STORED = ("message", "answer"), ("fact", "memory")
_FEW = 20
_TOLD_WITHIN = (timedelta(days=3), timedelta(days=35))
"""People tell of an event within days of it, or else mostly within a month, before or after."""


class Evidence:
    def __init__(self, trace: Trace, index: WordIndex, turn: Turn, matcher: Matcher) -> None:
        self._trace, self._index, self._turn, self._matcher = trace, index, turn, matcher

    def messages(self, need: Need) -> list[Node]:
        return self._search(need, SPOKEN, 10)

    def memories(self, need: Need) -> list[Node]:
        return self._search(need, STORED, 6)

    def passages(self, message: Node, needs: Sequence[Need], restated: Sequence[str] = ()) -> list[Passage]:
        """The message, or of a long one the stretch that bears most on each fact."""
        before, after = self._index.of(message.scope, message.experiment).around(message, 2)
        near = {node.id: node.text[-PASSAGE_SIZE:] for node in self._trace.nodes([*before, *after])}
        text = message.text
        if message is self._turn.question:
            text = " ".join(sentence for sentence in sentences(text)[:-1] if not is_question(sentence))
        stretches = dict.fromkeys(self._stretch(text, need) for need in needs)
        return [
            Passage(
                passage_id(message, number),
                "message",
                stretch,
                message.speaker,
                message.time,
                follows=near.get(before[0], "") if before else "",
                nearby="\n".join(near.values()),
                restated=tuple(restated),
                by_assistant=message.kind == "answer" or message.attributes.get("role") == "assistant",
            )
            for number, stretch in enumerate(stretches)
            if stretch
        ]

    def beside(self, messages: Iterable[Node]) -> list[Node]:
        """The turn before and after each, where a fact that takes two turns to say has its other half."""
        around = (self._index.of(each.scope, each.experiment).around(each, 1) for each in messages)
        return self.earlier(self._trace.nodes(name for before, after in around for name in (*before, *after)))

    def earlier(self, nodes: Iterable[Node]) -> list[Node]:
        """Those that were said or written before the answer. A hit gives way to its write."""
        joined = [next(iter(self._trace.writes_of(node)), node) for node in nodes]
        visible = [node for node in dict.fromkeys(joined) if self._turn.sees(node) and node is not self._turn.answer]
        self._trace.producers(node.id for node in visible)
        self._trace.consumers_of(node.id for node in visible if node.kind in SPOKEN)
        return [node for node in visible if self._came_before(node)]

    def _came_before(self, node: Node) -> bool:
        answer, producer = self._turn.answer, self._trace.producer(node.id)
        readers = self._trace.consumers(node.id) if node.kind in SPOKEN else []
        if node.kind == "answer" and all(step.kind == "judge" for step in readers):
            return False  # A benchmark's reply to another question, which never joined the conversation.
        if producer:
            return self._turn.follows(producer)
        if node.id in self._turn.nodes or any(map(self._turn.follows, readers)):
            return True
        if node.time and answer.time and in_utc(node.time) != in_utc(answer.time):
            return in_utc(node.time) < in_utc(answer.time)
        return node.position < answer.position

    def _stretch(self, text: str, need: Need) -> str:
        return best_stretch(text, lambda sentence: relevance(need, sentence, self._matcher))

    def _search(self, need: Need, kinds: tuple[str, ...], count: int) -> list[Node]:
        found: list[Node] = []
        for scope in self._turn.scopes:
            index = self._index.of(scope, self._turn.answer.experiment)
            queries: list[tuple[str, tuple[date, date] | None]] = [(need.statement, None)]
            if need.detail:
                queries.append((" ".join(word.spelling for word in need.detail.values()), None))
            if (period := need.period or need.asked_period) and 1000 < period.first.year < 9000:
                queries += [(need.statement, (period.first - days, period.last + days)) for days in _TOLD_WITHIN]
            for text, days in queries:
                # More than are kept, since what was said after the answer competes for the places.
                hits = [name for name, _ in index.search(text, kinds, 4 * count, days)]
                found += self._first_earlier(hits, count)
            found += self._first_earlier(self._nearest(need, scope, kinds), count)
        return list(dict.fromkeys(found))

    def _first_earlier(self, ranked: Sequence[str], count: int) -> list[Node]:
        found: list[Node] = []
        for start in range(0, len(ranked), count):
            if len(found) < count:
                found += self.earlier(self._trace.nodes(ranked[start : start + count]))
        return found[:count]

    def _nearest(self, need: Need, scope: str | None, kinds: tuple[str, ...]) -> list[str]:
        """In a scope that is small enough to read whole, the texts nearest in meaning."""
        index, embedder = self._index.of(scope, self._turn.answer.experiment), self._matcher.embedder
        if embedder is None:
            ids = index.ids(kinds, _FEW + 1)
            return ids[::-1] if len(ids) <= _FEW else []
        if (kinds, embedder) not in index.vectors:
            ids = index.ids(kinds, embedder.model.most_texts + 1)
            whole = self._trace.nodes(ids) if len(ids) <= embedder.model.most_texts else []
            short = {node.id: node.text for node in whole if node.size <= PASSAGE_SIZE}
            index.vectors[kinds, embedder] = (list(short), embedder.embed(list(short.values())))
        names, vectors = index.vectors[kinds, embedder]
        scores = vectors @ embedder.vector(need.statement) if names else np.zeros(0)
        return [names[at] for at in np.argsort(-scores, kind="stable")[:60]]


def passage_id(node: Node, number: int) -> str:
    return f"{node.id}#{number}" if number else node.id
