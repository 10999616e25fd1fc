"""Ridge logistic and softmax regression on named measures, by Newton's method."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

Features = Mapping[str, float]
_STEPS, _SETTLED = 25, 0.003


class Observation(NamedTuple):
    measures: Features
    label: float
    """From 0 to 1."""
    weight: float = 1.0


def logistic(observations: Sequence[Observation], ridge: float) -> dict[str, float]:
    names, rows = _matrix([each.measures for each in observations])
    labels, weights = (np.array([each[at] for each in observations]) for at in (1, 2))
    penalty = np.array([ridge / 100 if name == "bias" else ridge for name in names])
    fitted = np.zeros(len(names))
    for _ in range(_STEPS):
        chances = 0.5 * (1 + np.tanh(rows @ fitted / 2))
        slope = rows.T @ (weights * (labels - chances)) - penalty * fitted
        curvature = (rows.T * (weights * chances * (1 - chances))) @ rows + np.diag(penalty)
        fitted += (step := _damped(np.linalg.solve(curvature, slope)))
        if np.abs(step).max() < _SETTLED:
            break
    return _named(names, fitted)


def softmax(choices: Sequence[Sequence[Observation]], ridge: float) -> dict[str, float]:
    """In each choice, any of the options labelled 1 is right. The first option's weight is the choice's."""
    names, rows = _matrix([option.measures for options in choices for option in options])
    right = np.array([option.label for options in choices for option in options])
    sizes = [len(options) for options in choices]
    starts, weights = np.cumsum([0, *sizes[:-1]]), np.array([options[0].weight for options in choices])
    each_weight = np.repeat(weights, sizes)

    def normalised(odds: NDArray[np.float64]) -> NDArray[np.float64]:
        return odds / np.repeat(np.add.reduceat(odds, starts), sizes)

    fitted = np.zeros(len(names))
    for _ in range(_STEPS):
        odds = np.exp(rows @ fitted)
        chances = normalised(odds)
        slope = rows.T @ (each_weight * (normalised(odds * right) - chances)) - ridge * fitted
        means = np.add.reduceat(rows * chances[:, None], starts)
        curvature = (rows.T * (each_weight * chances)) @ rows - (means.T * weights) @ means + ridge * np.eye(len(names))
        fitted += (step := _damped(np.linalg.solve(curvature, slope)))
        if np.abs(step).max() < _SETTLED:
            break
    return _named(names, fitted)


def _damped(step: NDArray[np.float64]) -> NDArray[np.float64]:
    return step * min(1.0, 3 / max(float(np.abs(step).max()), 1e-9))


def _matrix(rows: Sequence[Features]) -> tuple[list[str], NDArray[np.float64]]:
    names = sorted({name for row in rows for name in row})
    return names, np.array([[row.get(name, 0.0) for name in names] for row in rows])


def _named(names: Sequence[str], values: NDArray[np.float64]) -> dict[str, float]:
    return {name: round(float(value), 3) for name, value in zip(names, values, strict=True) if abs(value) >= 0.001}
