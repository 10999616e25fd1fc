"""Turns the measures of each passage into the probability that it gives a fact."""

import json
import math
from collections.abc import Collection, Mapping, Sequence
from functools import cache
from importlib.resources import files

from memtrace_plugin.attribution.local import features
from memtrace_plugin.attribution.local.features import Features
from memtrace_plugin.attribution.local.matching import Matcher
from memtrace_plugin.attribution.local.need import Need, need
from memtrace_plugin.attribution.probe import Passage, Reading, Readings, Shortlist

Weights = Mapping[str, Mapping[str, float]]
"""By question (source, said, derived, rewrite, answer) and measure."""

_MISSING_HISTORY = 1.5
_EVIDENCE_OF_SAYING = (
    "detail",
    "detail in other words",
    "rare detail",
    "name or number lacking",
    "topic in other words",
    "near the statement",
    "date given",
    "said on the date",
    "is a date",
    "another person",
)


@cache
def fitted_weights() -> Mapping[str, Weights]:
    """By probe: `local`, or `words` for when there is no embedding model. `benchmarks/attribution` fits them."""
    return dict(json.loads(files(__package__).joinpath("weights.json").read_text(encoding="utf-8")))


def sigmoid(logit: float) -> float:
    return 0.5 * (1 + math.tanh(logit / 2))


class LocalProbe:
    def __init__(self, matcher: Matcher, speakers: Collection[str] = (), weights: Weights | None = None) -> None:
        self.matcher, self.speakers = matcher, speakers
        self.weights = weights or fitted_weights()[self.name]

    @property
    def name(self) -> str:
        return "local" if self.matcher.embedder else "words"

    def read(self, shortlist: Shortlist, *, given: bool = False, incomplete: bool = False) -> Readings:
        """With `given`, the messages are known to hold the facts. With `incomplete`, some history is missing."""
        answer = " ".join(passage.text for passage in shortlist.passages if passage.kind == "answer")
        needs = self.needs(shortlist.question, shortlist.expected, shortlist.facts, answer)
        messages = [passage for passage in shortlist.passages if passage.kind == "message"]
        readings = {}
        lean = 20.0 if given else -_MISSING_HISTORY if incomplete else 0.0
        for number, (wanted, sources) in enumerate(zip(needs, self.sources(needs, messages, lean), strict=True)):
            for passage in shortlist.passages:
                if passage.kind == "message":
                    readings[number, passage.id] = Reading(sources[passage.id])
                elif passage.kind == "answer":
                    readings[number, passage.id] = Reading(self.answers(wanted, shortlist.expected, passage.text))
                else:
                    readings[number, passage.id] = self._derived(wanted, passage, sources, shortlist.passages)
        return Readings(readings)

    def needs(self, question: str, expected: str, facts: Sequence[str], given: str = "") -> list[Need]:
        return [need(question, expected, fact, given, self.speakers) for fact in facts]

    def answers(self, wanted: Need, expected: str, answer: str) -> float:
        return sigmoid(self.logit("answer", features.of_answer(wanted, expected, answer, self.matcher)))

    def sources(self, needs: Sequence[Need], messages: Sequence[Passage], lean: float = 0.0) -> list[dict[str, float]]:
        """For each fact, the probability that each message said it. What is left of 1 is for nobody having said it."""
        if not messages:
            return [{} for _ in needs]
        measures = [[features.of_message(wanted, message, self.matcher) for message in messages] for wanted in needs]
        return [
            dict(zip((message.id for message in messages), probabilities, strict=True))
            for probabilities in self.weigh_sources(measures, lean)
        ]

    def weigh_sources(self, measures: Sequence[Sequence[Features]], lean: float = 0.0) -> list[list[float]]:
        weighed = []
        for rows, saying in zip(measures, self.saying(measures), strict=True):
            logits = [self.logit("source", row) for row in rows]
            odds = [math.exp(logit - max(logits)) for logit in logits]
            said = sigmoid(self.logit("said", saying) + lean)
            weighed.append([said * value / sum(odds) for value in odds])
        return weighed

    def saying(self, measures: Sequence[Sequence[Features]]) -> list[Features]:
        """For each fact, the measures that tell whether anybody said it: those of its likeliest message."""
        best = [max(rows, key=lambda row: self.logit("source", row)) for rows in measures]
        own = [{name: row.get(name, 0.0) for name in _EVIDENCE_OF_SAYING} for row in best]
        # The facts of one answer are said or made up together.
        shared = {name: sum(row[name] for row in own) / len(own) for name in _EVIDENCE_OF_SAYING}
        return [{"bias": 1.0} | {name: (row[name] + shared[name]) / 2 for name in row} for row in own]

    def confidence(self, measures: Features) -> float:
        return sigmoid(self.logit("confidence", measures))

    def logit(self, question: str, measures: Features) -> float:
        weights = self.weights[question]
        return sum(weights.get(name, 0.0) * value for name, value in measures.items())

    def measure_derived(
        self, wanted: Need, passage: Passage, sources: Mapping[str, float], passages: Sequence[Passage]
    ) -> tuple[Features, dict[str, Features]]:
        """The measures of a derived passage on its own, and as a rewrite of each derived passage that went into it."""
        by_id = {other.id: other for other in passages}
        behind, waiting = {}, list(passage.inputs)
        while waiting:
            if (earlier := by_id.get(waiting.pop())) and earlier.id not in behind:
                behind[earlier.id] = earlier
                waiting += earlier.inputs
        said = [(message, sources[message.id]) for message in behind.values() if message.kind == "message"]
        rewrites = {
            earlier: features.of_rewrite(wanted, behind[earlier], passage, self.matcher)
            for earlier in passage.inputs
            if earlier in behind and behind[earlier].kind != "message"
        }
        return {"bias": 1.0} | features.of_derived(wanted, passage, said, self.speakers, self.matcher), rewrites

    def _derived(
        self, wanted: Need, passage: Passage, sources: Mapping[str, float], passages: Sequence[Passage]
    ) -> Reading:
        own, rewrites = self.measure_derived(wanted, passage, sources, passages)
        kept = {earlier: sigmoid(self.logit("rewrite", measures)) for earlier, measures in rewrites.items()}
        return Reading(sigmoid(self.logit("derived", own)), kept=kept)
