"""Passes probabilities through the graph, and finds the fewest operations that explain every lost fact.

A probe's readings are uncertain, so the cut is made in many *worlds*. In each, every passage either gives the fact or
does not. The copy that came nearest to the answer decides a world, and an operation's probability is its share.
"""

from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from enum import IntEnum
from functools import cache
from itertools import combinations

import numpy as np
from numpy.typing import NDArray

from memtrace_plugin.attribution.diagnosis import ErrorType
from memtrace_plugin.attribution.probe import Passage, Reading

WORLDS = 512
_FROM_NOWHERE = 0.2
"""Scales a rewrite's own reading in a world where none of its inputs gave the fact."""


class Stage(IntEnum):
    """How near a copy came to the answer."""

    SAID = 1
    READ = 2
    """By an operation that could have stored it."""
    EXTRACTED = 3
    STORED = 4
    LIVE = 5
    """When the answer's retrieval ran."""
    RETRIEVED = 6
    PROMPTED = 7


@dataclass(frozen=True)
class Loss:
    error_type: ErrorType
    operation: str | None


@dataclass(frozen=True)
class Copy:
    """A variable that may hold the fact, and the operation to blame if no copy came nearer to the answer."""

    variable: str
    passages: frozenset[str]
    stage: Stage
    loss: Loss
    heirs: frozenset[str] = frozenset()
    """The variables that this one went into. If one of them holds the fact, this copy was not lost."""


Fate = tuple[int, ...]
"""The copies at which a fact stopped in one world, the one to blame first. Empty if no text gave the fact."""


def sample_worlds(
    passages: Sequence[Passage], readings: Mapping[str, Reading], worlds: int = WORLDS
) -> NDArray[np.bool_]:
    """Whether each passage gives the fact, one row a world. A passage comes after its inputs."""
    gives = np.zeros((worlds, len(passages)), dtype=bool)
    column = {passage.id: at for at, passage in enumerate(passages)}
    said = 0.0
    for at, passage in enumerate(passages):
        reading = readings[passage.id]
        if passage.kind == "message":
            # Messages share one draw, so that rivals for being the source exclude each other where they can.
            gives[:, at] = (_draws(worlds, 0) - said) % 1 < reading.probability
            said += reading.probability
            continue
        chance = np.full(worlds, reading.probability * (_FROM_NOWHERE if reading.kept else 1))
        for earlier, kept in sorted(reading.kept.items(), key=lambda item: item[1]):
            chance[gives[:, column[earlier]]] = kept
        gives[:, at] = _draws(worlds, at + 1) < chance
    return gives


@cache
def _draws(worlds: int, seed: int) -> NDArray[np.float64]:
    """Evenly spread and always the same, so that a diagnosis can be repeated."""
    return (np.random.default_rng(seed).permutation(worlds) + 0.5) / worlds


def fates(copies: Sequence[Copy], passages: Sequence[Passage], gives: NDArray[np.bool_]) -> list[Fate]:
    """The fact's fate in each world. `copies` are in the order in which they are blamed when they tie."""
    if not copies:
        return [()] * len(gives)
    contents = np.array([[passage.id in copy.passages for copy in copies] for passage in passages], dtype=np.float32)
    descent = np.array([[heir.variable in copy.heirs for copy in copies] for heir in copies], dtype=np.float32)
    holds = gives.astype(np.float32) @ contents.reshape(len(passages), len(copies)) > 0
    stages = holds * np.array([copy.stage for copy in copies])
    nearest = holds & (stages == stages.max(axis=1, keepdims=True))
    stopped = nearest & ~(nearest.astype(np.float32) @ descent > 0)
    known: dict[bytes, Fate] = {}
    for world in stopped:
        if world.tobytes() not in known:
            known[world.tobytes()] = tuple(np.flatnonzero(world).tolist())
    return [known[world.tobytes()] for world in stopped]


def shares(world_fates: Sequence[Fate]) -> dict[Fate, float]:
    return {fate: count / len(world_fates) for fate, count in Counter(world_fates).most_common()}


def decisive_set(options: Sequence[Sequence[Loss]], keep: Collection[Loss] = ()) -> tuple[Loss, ...]:
    """The fewest losses that include an option of every lost fact. Correcting any one of a fact's options restores it.

    Among sets of one size it takes the one with most of `keep`, and then the one with each fact's earlier options.
    """
    forced = list(dict.fromkeys(choices[0] for choices in options if len(set(choices)) == 1))
    open_facts = [choices for choices in options if not set(choices) & set(forced)]
    candidates = list(dict.fromkeys(loss for choices in open_facts for loss in choices))

    def preference(chosen: tuple[Loss, ...]) -> tuple[int, int]:
        ranks = (min(rank for rank, loss in enumerate(choices) if loss in chosen) for choices in open_facts)
        return -sum(loss in keep for loss in chosen), sum(ranks)

    # An option that serves one fact alone is no better than that fact's first, which keeps the search small.
    firsts = {choices[0] for choices in open_facts} | set(keep)
    candidates = [loss for loss in candidates if loss in firsts or sum(loss in choices for choices in open_facts) > 1]
    for size in range(len(candidates) + 1):
        enough = [
            chosen
            for chosen in combinations(candidates, size)
            if all(any(loss in chosen for loss in choices) for choices in open_facts)
        ]
        if enough:
            return (*forced, *min(enough, key=preference))
    raise AssertionError("Every lost fact has an option.")
