"""Fits the local probe's weights on the folders that `prepare` wrote.

usage: python -m benchmarks.attribution.fit TARGET

Writes the package's weights.json, and TARGET/held-out.json with one set of weights for each conversation left out.
With MEMTRACE_EMBEDDING_MODEL=off, it fits the weights for words alone.
"""

import json
import sys
from collections import defaultdict
from collections.abc import Iterator, Sequence
from importlib.resources import files
from pathlib import Path

from benchmarks.attribution.examples import Example, passage_labels, variable_of
from benchmarks.attribution.folders import labelled_cases, store_of
from benchmarks.attribution.regression import Observation, logistic, softmax
from memtrace_plugin.attribution import missing
from memtrace_plugin.attribution.follow import Diagnoser
from memtrace_plugin.attribution.local.weighing import Weights, chance, fitted_weights, saying_measures
from memtrace_plugin.attribution.text.embedding import model_for
from memtrace_plugin.attribution.verdict import confidence_measures
from memtrace_plugin.store.trace import Trace

FOLDERS = {
    "given": 0.5,
    "rewritten": 0.5,
    "more": 1.0,
    "more-reached": 0.7,
    "everyday": 0.25,
    "judge": 1.0,
    "annotation": 0.3,
}
"""With the weight of a case. The first two ask the same questions, and `everyday` asks each of its own many times."""
WHOLE, PARTIAL = "said in a whole history", "said in a partial history"
RIDGE = {WHOLE: 0.1, PARTIAL: 0.2, "derived": 0.2, "untraced": 0.5, "rewrite": 0.3, "answer": 0.1}
_SOURCE_RIDGE, _CONFIDENCE_RIDGE = 0.3, 2.0
_SOURCE_MISSING = 1.0
"""The odds, in a history with a gap, that a fact was said in the gap."""

_WRONG_ANSWER = 3.5
"""Its weight: most answers that reach a diagnosis are wrong, and the folders hold many right ones."""

Observations = dict[str, list[tuple[str, Observation]]]
"""By question, each with its conversation."""


def examples_in(folder: Path) -> Iterator[Example]:
    with store_of(folder) as store, Diagnoser(Trace(store)) as diagnoser:
        for case, label in labelled_cases(folder):
            inquiry = diagnoser.inquire(case)
            probe, incomplete = inquiry.probe, missing.recorded_gaps(inquiry) or missing.untraced(inquiry)
            yield Example(
                folder.name,
                label,
                inquiry.shortlist,
                inquiry.copies,
                inquiry.response,
                probe.measure(inquiry.shortlist),
                [probe.measure_messages(need, inquiry.candidates) for need in inquiry.needs],
                "partial" if incomplete else "whole",
            )


def fit(examples: Sequence[Example], start: Weights) -> dict[str, Weights]:
    """By the conversation left out, and under "all" with none left out. One step of expectation maximisation."""
    observed = _observations(examples, start)
    choices = [(example.group, choice) for example in examples for choice in _source_choices(example)]
    fitted: dict[str, dict[str, dict[str, float]]] = {}
    for left_out in ("all", *sorted({example.group for example in examples})):
        fitted[left_out] = {
            "source": softmax([choice for group, choice in choices if group != left_out], _SOURCE_RIDGE),
            **{name: _without(left_out, observed[name], ridge) for name, ridge in RIDGE.items()},
        }
    for example in examples:
        verdict = example.verdict(fitted[example.group])
        outcome = Observation(
            confidence_measures(verdict), example.is_right(verdict.decisive[0]), FOLDERS[example.folder]
        )
        observed["confidence"].append((example.group, outcome))
    return {
        name: weights | {"confidence": _without(name, observed["confidence"], _CONFIDENCE_RIDGE)}
        for name, weights in fitted.items()
    }


def _without(left_out: str, observed: Sequence[tuple[str, Observation]], ridge: float) -> dict[str, float]:
    return logistic([each for group, each in observed if group != left_out], ridge)


def _source_choices(example: Example) -> Iterator[list[Observation]]:
    for number, candidates in enumerate(example.candidates):
        evidence, weight = example.evidence_of(number), FOLDERS[example.folder]
        options = [Observation(row, variable_of(name) in evidence, weight) for name, row in candidates.items()]
        if any(option.label for option in options):
            yield options


def _observations(examples: Sequence[Example], weights: Weights) -> Observations:
    observed: Observations = defaultdict(list)
    for example in examples:
        found = list(_answer_labels(example, weights))
        if not example.types & {"judge", "unknown"}:
            found += _saying_labels(example, weights)
        if not example.types & {"judge", "unknown", "annotation"}:
            found += passage_labels(example, weights)
        elif "judge" not in example.types:
            rows = (row for measures in example.measures for row in measures.derived.values())
            found += [("derived", Observation(row, 0.0)) for row in rows]
        found += [("untraced", _without_source(each)) for question, each in found if question == "derived"]
        for question, each in found:
            observed[question].append((example.group, each._replace(weight=each.weight * FOLDERS[example.folder])))
    return observed


def _without_source(observed: Observation) -> Observation:
    """As if the text's source had not been recorded. Its rivals may be missing too, so they are no yardstick."""
    needs_more = ("source", "elsewhere", "below the best", "denial added", "person changed")
    kept = {name: value for name, value in observed.measures.items() if not any(word in name for word in needs_more)}
    return observed._replace(measures=kept)


def _saying_labels(example: Example, weights: Weights) -> Iterator[tuple[str, Observation]]:
    """A case also shows what a gap looks like: its candidates without the sessions that hold the evidence."""
    said, share = "annotation" not in example.types, 1 / len(example.measures)
    evidence = {name for part in example.label.get("parts", ()) for name in part["evidence"]}
    if said and not evidence:
        return
    for row in saying_measures(example.candidates, weights):
        yield from ((question, Observation(row, said, share)) for question in (WHOLE, PARTIAL))
    sessions = {name.partition(":")[0] for name in evidence}
    rest = [
        {name: row for name, row in each.items() if name.partition(":")[0] not in sessions}
        for each in example.candidates
    ]
    for row in saying_measures(rest, weights) if said else ():
        yield PARTIAL, Observation(row, 0.0, _SOURCE_MISSING * share)


def _answer_labels(example: Example, weights: Weights) -> Iterator[tuple[str, Observation]]:
    """A right answer gives every fact. A wrong one is only known to lack one: the one that it reads worst for."""
    rows = [row for measures in example.measures for row in measures.answers.values()]
    if "judge" in example.types:
        yield from (("answer", Observation(row, 1.0)) for row in rows)
    else:
        yield "answer", Observation(min(rows, key=lambda row: chance(weights["answer"], row)), 0.0, _WRONG_ANSWER)


def save(fitted: dict[str, Weights], probe: str, target: Path) -> None:
    shipped = Path(str(files("memtrace_plugin.attribution.local").joinpath("weights.json")))
    for file, value in ((shipped, fitted["all"]), (target / "held-out.json", fitted)):
        earlier = json.loads(file.read_text(encoding="utf-8")) if file.exists() else {}
        file.write_text(json.dumps(earlier | {probe: value}, indent=1) + "\n", encoding="utf-8")


def main(target: Path) -> None:
    probe = "local" if model_for("") else "words"
    examples = [example for name in FOLDERS for example in examples_in(target / name)]
    save(fit(examples, fitted_weights()[probe]), probe, target)


if __name__ == "__main__":
    if len(sys.argv) != 2:
        raise SystemExit(__doc__)
    main(Path(sys.argv[1]))
