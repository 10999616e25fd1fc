"""From the readings of every fact to one ranked list of what may be to blame."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace

from memtrace_plugin.attribution import cut
from memtrace_plugin.attribution.cut import Copy, Loss, Stage
from memtrace_plugin.attribution.probe import Reading, Shortlist

JUDGE, UNSAID = Loss("judge", None), Loss("annotation", None)
_SECOND_CHOICE = 0.9
"""The credit of a loss that would restore the fact too, but is not the one that the graph blames first."""


@dataclass(frozen=True)
class Outlook:
    """What may have become of one fact."""

    answered: float
    stops: Mapping[tuple[Copy, ...], float]
    """If it was not answered: the probability of each set of copies at which it stopped. Empty: nobody said it."""
    readings: Mapping[str, Reading]
    belief: Callable[[Loss], Mapping[str, float]]
    """For each passage, the probability that it gives the fact, if the fact met this loss."""

    def likelihood(self, loss: Loss | None) -> float:
        """That this is what became of the fact. None stands for its being answered."""
        if loss is None or loss.error_type == "judge":
            return self.answered
        return self.unsaid if loss.error_type in ("annotation", "unknown") else self.chance(loss)

    def chance(self, loss: Loss) -> float:
        return (1 - self.answered) * sum(
            share * (1 if copies[0].loss == loss else _SECOND_CHOICE)
            for copies, share in self.stops.items()
            if any(copy.loss == loss for copy in copies)
        )

    @property
    def reached(self) -> float:
        shown = sum(share for copies, share in self.stops.items() if copies and copies[0].stage == Stage.PROMPTED)
        return self.answered + (1 - self.answered) * shown

    @property
    def unsaid(self) -> float:
        return (1 - self.answered) * self.stops.get((), 0.0)

    def stop(self, loss: Loss) -> Copy | None:
        """The copy that was most likely lost there."""
        shares: dict[Copy, float] = {}
        for copies, share in self.stops.items():
            for copy in copies:
                if copy.loss == loss:
                    shares[copy] = shares.get(copy, 0) + share
        return max(shares, key=shares.__getitem__, default=None)

    def options(self, including: Loss | None = None) -> tuple[Loss, ...]:
        """The likeliest set of losses, any one of which would restore the fact."""
        shares: dict[tuple[Loss, ...], float] = {}
        for copies, share in self.stops.items():
            losses = tuple(dict.fromkeys(copy.loss for copy in copies)) or (UNSAID,)
            if including is None or including in losses:
                shares[losses] = shares.get(losses, 0) + share
        return max(shares, key=shares.__getitem__)


@dataclass(frozen=True)
class Verdict:
    outlooks: list[Outlook]
    scores: dict[Loss, float]
    """The probability that each is in the decisive set, likeliest first."""
    decisive: tuple[Loss, ...]
    """The main fault first."""
    fates: list[Loss | None]
    """For each fact. None: the answer gave it."""


def weigh(
    shortlist: Shortlist, copies: Sequence[Copy], readings: Mapping[tuple[int, str], Reading], response: Loss
) -> Verdict:
    """`response` is the loss to blame if every fact reached the prompt."""
    by_fact = [
        {passage.id: readings[number, passage.id] for passage in shortlist.passages}
        for number in range(len(shortlist.facts))
    ]
    return decide([_outlook(shortlist, copies, each) for each in by_fact], response)


def confidence_measures(verdict: Verdict) -> dict[str, float]:
    """What the confidence is calibrated on."""
    main = verdict.decisive[0]
    score = min(max(verdict.scores[main], 0.01), 0.995)
    return {"bias": 1.0, "log odds": math.log(score / (1 - score)), f"is {main.error_type}": 1.0}


def _outlook(shortlist: Shortlist, copies: Sequence[Copy], readings: Mapping[str, Reading]) -> Outlook:
    *passages, answer = shortlist.passages
    gives = cut.sample_worlds(passages, readings)
    fates = cut.fates(copies, passages, gives)

    def belief(loss: Loss) -> dict[str, float]:
        worlds = gives[[any(copies[at].loss == loss for at in fate) for fate in fates]]
        shares = worlds.sum(axis=0) / max(1, len(worlds))
        return {passage.id: float(share) for passage, share in zip(passages, shares, strict=True)}

    stops = {tuple(copies[at] for at in fate): share for fate, share in cut.shares(fates).items()}
    return Outlook(readings[answer.id].probability, stops, readings, belief)


def decide(outlooks: Sequence[Outlook], response: Loss) -> Verdict:
    # An answer is as acceptable as its weakest part. If it is not acceptable, that part is the one it lacks.
    as_read, weakest = list(outlooks), min(outlooks, key=lambda each: each.answered)
    wrong = 1 - weakest.answered
    outlooks = [replace(each, answered=0.0) if each is weakest else each for each in outlooks]
    losses = dict.fromkeys(
        copy.loss for each in outlooks for copies in each.stops for copy in copies if copy.stage != Stage.PROMPTED
    )
    scores = {loss: wrong * (1 - math.prod(1 - each.chance(loss) for each in outlooks)) for loss in losses}
    reached = math.prod(each.reached for each in outlooks)
    scores[response] = wrong * reached
    scores[UNSAID] = wrong * (math.prod(each.reached + each.unsaid for each in outlooks) - reached)
    scores[JUDGE] = 1 - wrong
    scores = dict(sorted(scores.items(), key=lambda item: -item[1]))
    main = next(iter(scores))
    if main == JUDGE:
        return Verdict(as_read, scores, (JUDGE,), [JUDGE] * len(outlooks))
    options = _options(outlooks, main, response)
    lost = [choices for choices in options if choices and choices != (response,)]
    decisive = cut.decisive_set(lost, keep=[main]) or (response,)
    fates = [next((loss for loss in choices if loss in decisive), next(iter(choices), None)) for choices in options]
    return Verdict(outlooks, scores, tuple(sorted(decisive, key=lambda loss: -scores[loss])), fates)


def _options(outlooks: Sequence[Outlook], main: Loss, response: Loss) -> list[tuple[Loss, ...]]:
    """Each fact's likeliest fate that agrees with the main fault. Empty for a fact that the answer gave."""
    explained = max(outlooks, key=lambda each: each.unsaid if main == UNSAID else each.chance(main))
    options: list[tuple[Loss, ...]] = []
    for each in outlooks:
        if each is explained and main != response:
            options.append(each.options(including=main))
        elif each.answered > 0.5:
            options.append(())
        elif main == response:
            options.append((response,))
        elif main == UNSAID:
            options.append((UNSAID,) if each.unsaid > each.reached else (response,))
        else:
            options.append(each.options())
    return options
