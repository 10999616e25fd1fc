"""The paper's two accuracies and its costs, beside the best guess that reads nothing, and the paper's result file."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from statistics import fmean
from typing import Any

from memtrace_adapters.membase.bench.running import SCORED, Outcome
from memtrace_adapters.smartcomment.annotations import LABELS

ALL = "all"


@dataclass(frozen=True)
class Score:
    """Accuracies are shares of `cases`, and costs are means. A label that the paper does not score has no floor."""

    setting: str
    system: str
    label: str
    cases: int
    type_accuracy: float
    operation_accuracy: float
    type_floor: float | None
    operation_floor: float | None
    input_tokens: float
    output_tokens: float
    seconds: float


def scores(outcomes: Sequence[Outcome]) -> Iterator[Score]:
    """For each setting and system, a row for each label and one for all that the paper scores."""
    for setting in dict.fromkeys(each.setting for each in outcomes):
        cases = [each for each in outcomes if each.setting == setting]
        systems = {system: [each for each in cases if each.system == system] for system in _systems(cases)}
        constants = {system: _constant_guess(own) for system, own in systems.items()}
        for system, own in (systems | {ALL: cases} if len(systems) > 1 else systems).items():
            for label in (*SCORED, ALL, *(label for label in LABELS if label not in SCORED)):
                if group := _scored(own) if label == ALL else [each for each in own if each.label == label]:
                    yield _score(system, label, group, constants)


def _systems(cases: Iterable[Outcome]) -> Iterable[str]:
    return dict.fromkeys(each.system for each in cases)


def _scored(cases: Iterable[Outcome]) -> list[Outcome]:
    return [each for each in cases if each.label in SCORED]


def _constant_guess(cases: Sequence[Outcome]) -> tuple[str, str]:
    """A system's commonest label, and the step of a question that is most often its fault. Both are fitted to it."""
    labels = Counter(each.label for each in _scored(cases))
    steps = Counter(each.faulty_step for each in _scored(cases) if each.faulty_step)
    return max(labels, key=labels.__getitem__, default=""), max(steps, key=steps.__getitem__, default="")


def _score(system: str, label: str, cases: Sequence[Outcome], constants: dict[str, tuple[str, str]]) -> Score:
    has_floor = label in (*SCORED, ALL)
    return Score(
        setting=cases[0].setting,
        system=system,
        label=label,
        cases=len(cases),
        type_accuracy=fmean(each.right_type for each in cases),
        operation_accuracy=fmean(each.right_operation for each in cases),
        type_floor=fmean(each.label == constants[each.system][0] for each in cases) if has_floor else None,
        operation_floor=fmean(each.faulty_step == constants[each.system][1] for each in cases) if has_floor else None,
        input_tokens=fmean(each.guess.tokens.input for each in cases),
        output_tokens=fmean(each.guess.tokens.output for each in cases),
        seconds=fmean(each.seconds for each in cases),
    )


def paper_files(outcomes: Sequence[Outcome]) -> Iterator[tuple[str, dict[str, Any]]]:
    """A name and the content for each split and setting, laid out as the paper's own script writes its results."""
    for score in scores(outcomes):
        if score.label != ALL or score.system == ALL:
            continue
        cases = _scored(each for each in outcomes if (each.setting, each.system) == (score.setting, score.system))
        by_graph = Counter(each.graph for each in cases)
        cost = {
            "average_input_tokens": score.input_tokens,
            "average_output_tokens": score.output_tokens,
            "average_minutes": score.seconds / 60,
        }
        metrics = {
            "total_cases": score.cases,
            "error_type_prediction_accuracy": score.type_accuracy,
            "operation_identifier_prediction_accuracy": score.operation_accuracy,
            "cases_by_graph": by_graph,
            "error_attribution_cost": cost,
        }
        results = [_result(each) for each in cases]
        content = {"split": score.system, "sampled_graph_paths": sorted(by_graph), "results": results}
        # The system's name comes from the graph, and must not choose the folder.
        name = "".join(letter if letter.isalnum() else "_" for letter in score.system)
        yield f"{name}-{score.setting}.json", content | {"metrics": metrics}


def _result(case: Outcome) -> dict[str, Any]:
    guess = case.guess
    return case.annotation | {
        "graph_path": case.graph,
        "error_attribution_result": {
            "error_type": LABELS.get(guess.error_type or ""),
            "op_id": guess.operation,
            "reason": guess.reason,
        },
        "is_error_type_correct": case.right_type,
        "is_op_id_correct": case.right_operation,
    }
