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
from memtrace_plugin.attribution.local.probe import HISTORY_MISSING
from memtrace_plugin.attribution.local.weighing import Weights, chance, fitted_weights, saying_measures
from memtrace_plugin.attribution.text.embedding import model_for
from memtrace_plugin.attribution.verdict import confidence_measures
from memtrace_plugin.store.trace import Trace

FOLDERS = {"given": 0.5, "rewritten": 0.5, "more": 1.0, "everyday": 0.2, "judge": 1.0, "annotation": 0.5}
"""With the weight of a case. The first two ask the same questions, and `everyday` asks each of its own many times."""
RIDGE = {"source": 0.3, "said": 0.1, "derived": 0.3, "rewrite": 0.3, "answer": 0.1, "confidence": 2.0}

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
                HISTORY_MISSING if incomplete else 0.0,
            )


def fit(examples: Sequence[Example], start: Weights) -> dict[str, Weights]:
    """By the conversation left out, and under "all" with none left out. One step of expectation maximisation."""
    observed = _observations(examples, start)
    choices = [(example.group, choice) for example in examples for choice in _source_choices(example)]
    fitted: dict[str, dict[str, dict[str, float]]] = {}
    for left_out in ("all", *sorted({example.group for example in examples})):
        fitted[left_out] = {
            "source": softmax([choice for group, choice in choices if group != left_out], RIDGE["source"]),
            **{name: _without(left_out, observed, name) for name in ("said", "derived", "rewrite", "answer")},
        }
    for example in examples:
        verdict = example.verdict(fitted[example.group])
        outcome = Observation(
            confidence_measures(verdict), example.is_right(verdict.decisive[0]), FOLDERS[example.folder]
        )
        observed["confidence"].append((example.group, outcome))
    return {name: weights | {"confidence": _without(name, observed, "confidence")} for name, weights in fitted.items()}


def _without(left_out: str, observed: Observations, question: str) -> dict[str, float]:
    return logistic([each for group, each in observed[question] if group != left_out], RIDGE[question])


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
        if "judge" not in example.types and "unknown" not in example.types:
            said, share = "annotation" not in example.types, 1 / len(example.measures)
            found += [("said", Observation(row, said, share)) for row in saying_measures(example.measures, weights)]
            found += passage_labels(example, weights) if said else ()
        for question, each in found:
            observed[question].append((example.group, each._replace(weight=each.weight * FOLDERS[example.folder])))
    return observed


def _answer_labels(example: Example, weights: Weights) -> Iterator[tuple[str, Observation]]:
    """A right answer gives every fact. A wrong one is only known to lack one: the one that it reads worst for."""
    rows = [row for measures in example.measures for row in measures.answers.values()]
    if "judge" in example.types:
        yield from (("answer", Observation(row, 1.0)) for row in rows)
    else:
        yield "answer", Observation(min(rows, key=lambda row: chance(weights["answer"], row)), 0.0)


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
