"""Scores diagnoses against their labels."""

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from benchmarks.attribution.folders import Row, group_of

_BANDS = ((0.0, 0.5), (0.5, 0.7), (0.7, 0.9), (0.9, 1.01))


@dataclass(frozen=True)
class Outcome:
    """A case counts when the main fault is one of its labelled faults."""

    label: Row
    error_type: str
    operation: str | None
    confidence: float = 0.0

    @property
    def types(self) -> set[str]:
        return {fault["error_type"] for fault in self.label["faults"]}

    @property
    def right_type(self) -> bool:
        return self.error_type in self.types

    @property
    def right_operation(self) -> bool:
        """Where no operation is to blame, the type has to be right too."""
        named = self.operation in {fault["operation"] for fault in self.label["faults"]}
        return named and (self.operation is not None or self.right_type)


def percent(flags: Iterable[bool]) -> float | None:
    values = list(flags)
    return round(100 * sum(values) / len(values), 1) if values else None


def accuracy(outcomes: Sequence[Outcome]) -> Row:
    return {
        "type": percent(each.right_type for each in outcomes),
        "operation": percent(each.right_operation for each in outcomes),
    }


def breakdown(outcomes: Sequence[Outcome]) -> Row:
    surest = sorted(outcomes, key=lambda each: -each.confidence)[: len(outcomes) // 2]
    types = sorted({name for each in outcomes for name in each.types})
    groups = sorted({group_of(each.label["case"]) for each in outcomes})
    confused = Counter(
        f"{'+'.join(sorted(each.types))} as {each.error_type}" for each in outcomes if not each.right_operation
    )
    return {
        "operation in the surest half": percent(each.right_operation for each in surest),
        "operation by type": {
            name: percent(each.right_operation for each in outcomes if name in each.types) for name in types
        },
        "operation by conversation": {
            name: percent(each.right_operation for each in outcomes if group_of(each.label["case"]) == name)
            for name in groups
        },
        "confusion": dict(confused.most_common()),
        "calibration": _calibration(outcomes),
    }


def _calibration(outcomes: Sequence[Outcome]) -> list[Row]:
    bands = ([each for each in outcomes if low <= each.confidence < high] for low, high in _BANDS)
    return [
        {
            "cases": len(band),
            "confidence": round(100 * sum(each.confidence for each in band) / len(band), 1),
            "right": percent(each.right_operation for each in band),
        }
        for band in bands
        if band
    ]
