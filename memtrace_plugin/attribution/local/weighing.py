"""Turns measures into probabilities, by weights that `benchmarks/attribution` fits."""

import json
import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cache
from importlib.resources import files
from typing import Literal

from memtrace_plugin.attribution.probe import Reading, Readings

Features = dict[str, float]
Weights = Mapping[str, Mapping[str, float]]
"""By question and measure."""
History = Literal["whole", "partial", "given"]
"""Whether the trace has all that was said, is known to lack some, or the messages are known to hold the facts."""

_EVIDENCE_OF_SAYING = (
    "detail",
    "detail in other words",
    "rare detail",
    "name or number lacking",
    "topic in other words",
    "near the statement",
    "near the fact",
    "date given",
    "said on the date",
    "said near the date",
    "is a date",
    "near a date's question",
    "another person",
    "no detail",
    "all detail",
    "short fact",
    "topic",
    "rare topic",
    "phrase",
    "an item",
    "name or number found",
    "name in the question lacking",
    "at the time asked",
    "a time is asked",
    "topic nearby",
    "detail nearby",
    "said next to the date",
)


@dataclass(frozen=True)
class Measures:
    """All that was measured for one fact, by passage."""

    messages: dict[str, Features]
    derived: dict[str, Features]
    rewrites: dict[str, dict[str, Features]]
    """For a derived passage, its measures as a rewrite of each derived passage that went into it."""
    answers: dict[str, Features]
    untraced: frozenset[str]
    """The derived passages that cannot be compared with a source, since the trace has none for them."""


@cache
def fitted_weights() -> Mapping[str, Weights]:
    """By probe: `local`, or `words` for when there is no embedding model."""
    return dict(json.loads(files(__package__).joinpath("weights.json").read_text(encoding="utf-8")))


def readings_of(facts: Sequence[Measures], weights: Weights, history: History = "whole") -> Readings:
    readings = {}
    for number, saying in enumerate(saying_measures([fact.messages for fact in facts], weights)):
        fact = facts[number]
        said = 1.0 if history == "given" else chance(weights[f"said in a {history} history"], saying)
        # What no recorded message said, a text made from recorded messages is unlikely to give.
        doubt = said**0.5 if history == "whole" else said
        for name, share in source_shares(fact.messages, weights).items():
            readings[number, name] = Reading(said * share)
        for name, measures in fact.derived.items():
            kept = {earlier: chance(weights["rewrite"], each) for earlier, each in fact.rewrites[name].items()}
            if name in fact.untraced:
                readings[number, name] = Reading(chance(weights["untraced"], measures), kept=kept)
            else:
                readings[number, name] = Reading(doubt * chance(weights["derived"], measures), kept=kept)
        for name, measures in fact.answers.items():
            readings[number, name] = Reading(chance(weights["answer"], measures))
    return Readings(readings)


def source_shares(messages: Mapping[str, Features], weights: Weights) -> dict[str, float]:
    """If one of these messages said the fact, the probability that it was each."""
    logits = {name: _logit(weights["source"], measures) for name, measures in messages.items()}
    highest = max(logits.values(), default=0.0)
    total = sum(math.exp(logit - highest) for logit in logits.values())
    return {name: math.exp(logit - highest) / total for name, logit in logits.items()}


def saying_measures(messages_by_fact: Sequence[Mapping[str, Features]], weights: Weights) -> list[Features]:
    """For each fact, the measures that tell whether anybody said it: those of its likeliest messages."""
    own = []
    for messages in messages_by_fact:
        likely = [(messages[name], share) for name, share in source_shares(messages, weights).items() if share > 0.001]
        row = {name: sum(share * each.get(name, 0.0) for each, share in likely) for name in _EVIDENCE_OF_SAYING}
        best = max((_logit(weights["source"], each) for each, _ in likely), default=0.0)
        own.append(row | {"best source": best / 10})
    # The facts of one answer are mostly said or made up together.
    shared = {name: sum(row[name] for row in own) / len(own) for name in own[0]}
    return [{"bias": 1.0} | {name: (row[name] + 2 * shared[name]) / 3 for name in row} for row in own]


def chance(weights: Mapping[str, float], measures: Features) -> float:
    return 0.5 * (1 + math.tanh(_logit(weights, measures) / 2))


def _logit(weights: Mapping[str, float], measures: Features) -> float:
    return sum(weights.get(name, 0.0) * value for name, value in measures.items())
