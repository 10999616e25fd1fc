"""Reads a shortlist on this machine."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace
from functools import partial

from memtrace_plugin.attribution.local import features
from memtrace_plugin.attribution.local.matching import Matcher
from memtrace_plugin.attribution.local.need import Need, need
from memtrace_plugin.attribution.local.weighing import (
    Features,
    History,
    Measures,
    Weights,
    chance,
    fitted_weights,
    readings_of,
    source_shares,
)
from memtrace_plugin.attribution.probe import Passage, Readings, Shortlist


class LocalProbe:
    def __init__(self, matcher: Matcher, speakers: Collection[str] = (), weights: Weights | None = None) -> None:
        self.matcher, self.speakers = matcher, speakers
        self.weights = weights or fitted_weights()[self.name]
        self._messages: dict[tuple[str, str, Passage], Features] = {}

    @property
    def name(self) -> str:
        return "local" if self.matcher.embedder else "words"

    def read(self, shortlist: Shortlist, history: History = "whole") -> Readings:
        return readings_of(self.measure(shortlist), self.weights, history)

    def measure(self, shortlist: Shortlist) -> list[Measures]:
        answers = [passage for passage in shortlist.passages if passage.kind == "answer"]
        given = " ".join(answer.text for answer in answers)
        by_id = {passage.id: passage for passage in shortlist.passages}
        self.matcher.prepare([passage.text for passage in shortlist.passages])
        untraced = frozenset(name for name, passage in by_id.items() if not passage.traced)
        found = []
        for wanted in self.needs(shortlist.question, shortlist.expected, shortlist.facts, given):
            messages = self.measure_messages(wanted, [each for each in shortlist.passages if each.kind == "message"])
            sources = source_shares(messages, self.weights)
            read = (each for name, each in by_id.items() if sources.get(name, 1.0) >= features.WORTH_COMPARING)
            self.matcher.prepare([features.key_sentence(wanted, each.text, self.matcher) for each in read])
            measures = Measures(messages, {}, {}, {}, untraced)
            for passage in shortlist.passages:
                if passage.kind == "answer":
                    measures.answers[passage.id] = features.of_answer(wanted, shortlist.expected, given, self.matcher)
                elif passage.kind != "message":
                    said = [(by_id[name], sources[name]) for name in _behind(passage, by_id) if name in sources]
                    measures.derived[passage.id] = self._measure_derived(wanted, passage, said)
                    measures.rewrites[passage.id] = {
                        name: features.of_rewrite(wanted, by_id[name], passage, self.matcher)
                        for name in passage.inputs
                        if name in by_id and name not in sources
                    }
            features.compare(measures.derived.values())
            found.append(measures)
        return found

    def measure_messages(self, wanted: Need, messages: Sequence[Passage]) -> dict[str, Features]:
        self.matcher.prepare([text for message in messages for text in (message.text, *message.restated)])
        for message in messages:
            if (wanted.question, wanted.fact, message) not in self._messages:
                self._messages[wanted.question, wanted.fact, message] = features.of_message(
                    wanted, message, self.matcher
                )
        return {message.id: self._messages[wanted.question, wanted.fact, message] for message in messages}

    def needs(self, question: str, expected: str, facts: Sequence[str], given: str = "") -> list[Need]:
        return [need(question, expected, fact, given, self.speakers) for fact in facts]

    def answers(self, wanted: Need, expected: str, answer: str) -> float:
        return chance(self.weights["answer"], features.of_answer(wanted, expected, answer, self.matcher))

    def sources(self, wanted: Need, messages: Sequence[Passage]) -> dict[str, float]:
        """If one of these messages said the fact, the probability that it was each."""
        return source_shares(self.measure_messages(wanted, messages), self.weights)

    def _measure_derived(self, wanted: Need, passage: Passage, said: Sequence[tuple[Passage, float]]) -> Features:
        """A summary or an episode says several things, often of several people, so one sentence is read alone too."""
        texts = dict.fromkeys((passage.text, features.key_sentence(wanted, passage.text, self.matcher)))
        readings = [
            features.of_derived(wanted, replace(passage, text=text), said, self.speakers, self.matcher)
            for text in texts
        ]
        return max(readings, key=partial(chance, self.weights["derived" if passage.traced else "untraced"]))


def _behind(passage: Passage, by_id: Mapping[str, Passage]) -> list[str]:
    """Every passage that this one descends from."""
    behind = [name for name in passage.inputs if name in by_id]
    for name in behind:
        behind += [earlier for earlier in by_id[name].inputs if earlier in by_id and earlier not in behind]
    return behind
