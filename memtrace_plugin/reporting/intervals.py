"""Shares and gains with 95% intervals. Both take questions to be independent."""

from collections.abc import Mapping
from dataclasses import dataclass
from math import sqrt
from statistics import NormalDist

_Z = NormalDist().inv_cdf(0.975)


@dataclass(frozen=True)
class Share:
    """`count` of `total`, in percent, with Wilson's interval. With no cases it is 0, between 0 and 100."""

    count: int
    total: int
    percent: float
    low: float
    high: float

    def __str__(self) -> str:
        if not self.total:
            return "no cases"
        return f"{self.percent:.1f}% ({self.count}/{self.total}; {self.low:.1f} to {self.high:.1f})"


@dataclass(frozen=True)
class Gain:
    """The change in accuracy on the same questions, in points, with Agresti and Min's interval for paired data."""

    fixed: tuple[str, ...]
    broken: tuple[str, ...]
    total: int
    points: float
    low: float
    high: float

    def __str__(self) -> str:
        return (
            f"{self.points:+.1f} points ({self.low:+.1f} to {self.high:+.1f}; "
            f"fixed {len(self.fixed)}, broke {len(self.broken)} of {self.total})"
        )


def share(count: int, total: int) -> Share:
    if not total:
        return Share(0, 0, 0.0, 0.0, 100.0)
    centre = (count + _Z**2 / 2) / (total + _Z**2)
    spread = _Z * sqrt(count * (total - count) / total + _Z**2 / 4) / (total + _Z**2)
    return Share(count, total, *_percents(count / total, max(0.0, centre - spread), min(1.0, centre + spread)))


def gain(before: Mapping[str, bool], after: Mapping[str, bool]) -> Gain:
    """Over the cases that both have, each mapped to whether it was answered rightly."""
    cases = [case for case in before if case in after]
    fixed = tuple(case for case in cases if after[case] and not before[case])
    broken = tuple(case for case in cases if before[case] and not after[case])
    net, padded = len(fixed) - len(broken), len(cases) + 2
    spread = _Z * sqrt(len(fixed) + len(broken) + 1 - net**2 / padded) / padded
    low, high = max(-1.0, net / padded - spread), min(1.0, net / padded + spread)
    return Gain(fixed, broken, len(cases), *_percents(net / len(cases) if cases else 0.0, low, high))


def _percents(value: float, low: float, high: float) -> tuple[float, float, float]:
    return round(100 * value, 2), round(100 * low, 2), round(100 * high, 2)
