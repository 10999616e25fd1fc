"""A labelled case, reduced to what fitting needs, and what its label says of each passage."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from math import prod

import numpy as np

from benchmarks.attribution.folders import Row, group_of
from benchmarks.attribution.regression import Observation
from memtrace_plugin.attribution import cut
from memtrace_plugin.attribution.cut import Copy, Loss, Stage
from memtrace_plugin.attribution.local.weighing import Features, History, Measures, Weights, readings_of
from memtrace_plugin.attribution.probe import Shortlist
from memtrace_plugin.attribution.text.words import terms
from memtrace_plugin.attribution.verdict import Verdict, weigh

_WORLDS = 1024


@dataclass(frozen=True)
class Example:
    folder: str
    label: Row
    shortlist: Shortlist
    copies: list[Copy]
    response: Loss
    measures: list[Measures]
    candidates: list[dict[str, Features]]
    """For each fact, the measures of every message that was weighed as its source."""
    history: History

    @property
    def group(self) -> str:
        return group_of(self.label["case"])

    @property
    def types(self) -> set[str]:
        return {fault["error_type"] for fault in self.label["faults"]}

    def verdict(self, weights: Weights) -> Verdict:
        readings = readings_of(self.measures, weights, self.history)
        return weigh(self.shortlist, self.copies, readings.by_passage, self.response)

    def is_right(self, loss: Loss) -> bool:
        if loss.error_type in ("judge", "annotation"):
            return bool(self.types & {loss.error_type, "unknown" if loss.error_type == "annotation" else "judge"})
        return any(loss.operation == fault["operation"] is not None for fault in self.label["faults"])

    def parts_of(self, number: int) -> list[Row]:
        """The labelled parts that one of our facts stands for: the two splits of an answer may differ."""
        parts: list[Row] = self.label.get("parts", [])
        if len(self.shortlist.facts) == 1 or len(parts) == 1:
            return parts
        own = set(terms(self.shortlist.facts[number])) - set(terms(self.shortlist.question))
        overlaps = [len(own & set(terms(part["fact"]))) for part in parts]
        return [part for part, overlap in zip(parts, overlaps, strict=True) if overlap == max(overlaps) > 0]

    def evidence_of(self, number: int) -> set[str]:
        return {name for part in self.parts_of(number) or self.label.get("parts", []) for name in part["evidence"]}


def variable_of(passage: str) -> str:
    return passage.partition("#")[0]


def passage_labels(example: Example, weights: Weights) -> Iterator[tuple[str, Observation]]:
    """Whether each derived passage gave each fact, as an observation for `derived` or `rewrite`.

    A label names only the faults. Of the worlds that the weights allow, those that end in these faults say the rest.
    """
    passages, faults = example.shortlist.passages[:-1], {fault["operation"] for fault in example.label["faults"]}
    readings = readings_of(example.measures, weights, "given").by_passage
    column = {passage.id: at for at, passage in enumerate(passages)}
    worlds = []
    for number in range(len(example.measures)):
        gives = cut.sample_worlds(passages, {name: readings[number, name] for name in column}, _WORLDS)
        stops = [[example.copies[at] for at in fate] for fate in cut.fates(example.copies, passages, gives)]
        reached = np.array([bool(stop) and stop[0].stage == Stage.PROMPTED for stop in stops])
        lost = np.array([any(copy.loss.operation in faults for copy in stop) for stop in stops]) & ~reached
        parts = example.parts_of(number)
        if parts and all("lost_at" in part for part in parts):
            own = {fault["operation"] for part in parts for fault in part["lost_at"]}
            lost &= np.array([any(copy.loss.operation in own for copy in stop) for stop in stops])
            reached &= not own or len(example.measures) > len(example.label["parts"])
        worlds.append((gives, reached, lost))
    for number, (gives, reached, lost) in enumerate(worlds):
        others = [each for at, each in enumerate(worlds) if at != number]
        none_lost = prod(each[1].mean() / max((each[1] | each[2]).mean(), 1e-9) for each in others)
        must_lose = example.types != {"response"} and lost.any()
        fitting = lost + reached * (1 - none_lost if must_lose else 1.0)
        yield from _observed(example, number, gives, fitting, column)


def _observed(
    example: Example, number: int, gives: np.ndarray, fitting: np.ndarray, column: dict[str, int]
) -> Iterator[tuple[str, Observation]]:
    measures, carriers = example.measures[number], _carriers(example.parts_of(number))
    shares = fitting / (fitting.sum() or 1)
    for name, own in measures.derived.items():
        here = gives[:, column[name]]
        if name in measures.untraced:
            yield "untraced", Observation(own, float(shares @ here))
        elif carriers is not None and example.shortlist.passages[column[name]].kind == "fact":
            yield "derived", Observation(own, float(variable_of(name) in carriers))
        elif shares.any() and not measures.rewrites[name]:
            yield "derived", Observation(own, float(shares @ here))
        for earlier, rewrite in measures.rewrites[name].items():
            if (weight := float(shares @ gives[:, column[earlier]])) > 0.05:
                yield (
                    "rewrite",
                    Observation(rewrite, float(shares @ (here & gives[:, column[earlier]])) / weight, weight),
                )


def _carriers(parts: Sequence[Row]) -> set[str] | None:
    if not parts or any("carriers" not in part for part in parts):
        return None
    return set.intersection(*(set(part["carriers"]) for part in parts))
