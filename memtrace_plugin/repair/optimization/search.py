"""Trying the levers in turn, and keeping a change only if it wins on the validation cases."""

import random
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import chain, zip_longest

from memtrace_plugin.attribution.diagnosis import Diagnosis
from memtrace_plugin.attribution.model.client import ModelClient
from memtrace_plugin.repair.evaluation.conversations import cases_of
from memtrace_plugin.repair.optimization.levers import Levers
from memtrace_plugin.repair.optimization.split import Split
from memtrace_plugin.repair.optimization.trials import Trials
from memtrace_plugin.repair.patch import Patch, Setting
from memtrace_plugin.repair.patch_text import in_short
from memtrace_plugin.reporting.intervals import Gain

_FINALISTS = 2
# A third of fewer validation cases than this tells too little to drop a candidate on.
_HEAT_FROM = 30


@dataclass(frozen=True)
class Attempt:
    change: str
    gain: Gain
    """On the validation cases that it was given, against the best patch before it."""
    kept: bool


@dataclass
class Search:
    parts: Split
    trials: Trials
    client: ModelClient | None
    seed: int
    say: Callable[[str], None]
    attempts: list[Attempt] = field(default_factory=list)

    def best(self, levers: Levers, diagnoses: Mapping[str, Diagnosis]) -> Patch:
        """Settings first, since they need no model. With no diagnoses, prompts are rewritten in turn."""
        patch, budget = self.trials.baseline.patch, self.trials.budget
        rewriting = bool(self.client and levers.prompts)
        if rewriting:
            self.trials.budget = budget * 2 // 3
        for name in dict.fromkeys(lever.name for lever in levers.settings):
            # One setting may be too low for some cases and too high for others: the budget goes to both in turn.
            ways = [
                [patch.plus(Setting(name, value, lever.value)) for value in lever.candidates]
                for lever in levers.settings
                if lever.name == name
            ]
            candidates = list(dict.fromkeys(filter(None, chain.from_iterable(zip_longest(*ways)))))
            patch = self._winner(patch, self._heat(patch, candidates))
        self.trials.budget = budget
        if self.client and rewriting:
            from memtrace_plugin.repair.optimization.rewriting import rewrite_prompts

            rewritten = rewrite_prompts(
                patch, levers.prompts, diagnoses, self.parts, self.trials, self.client, seed=self.seed, say=self.say
            )
            patch = self._winner(patch, rewritten)
        return patch

    def _heat(self, holder: Patch, candidates: Sequence[Patch]) -> Sequence[Patch]:
        """The few that do best on a third of the validation cases, with enough budget left for one to finish."""
        cases = cases_of(self.parts.validation)
        if len(candidates) <= _FINALISTS or len(cases) < _HEAT_FROM:
            return candidates
        third = random.Random(self.seed).sample(cases, len(cases) // 3)
        gains = {
            patch: self.trials.gain(holder, patch, third) for patch in candidates if self.trials.affords(len(cases))
        }
        ranked = sorted(gains, key=lambda patch: -gains[patch].points)
        for patch in ranked[_FINALISTS:]:
            self._note(holder, patch, gains[patch], kept=False)
        return ranked[:_FINALISTS] or candidates[:1]

    def _winner(self, holder: Patch, candidates: Sequence[Patch]) -> Patch:
        cases, gains = cases_of(self.parts.validation), {}
        for patch in candidates:
            if not self.trials.affords(self.trials.cost(patch, cases)):
                self.say(f"The budget does not reach to validating {_difference(holder, patch)}.")
                continue
            gain = self.trials.gain(holder, patch, cases)
            if all(self.trials.took_effect(patch, new.name) for new in patch.changes if new not in holder.changes):
                gains[patch] = gain
            else:
                self.say(f"A patch cannot apply {_difference(holder, patch)} to this app: try it by hand with `eval`.")

        def merit(patch: Patch) -> tuple[float, int]:
            return gains[patch].points, -sum(r.prompt_tokens or 0 for r in self.trials.results(patch, cases).values())

        winner = max((patch for patch in gains if gains[patch].points > 0), key=merit, default=holder)
        for patch, gain in gains.items():
            self._note(holder, patch, gain, kept=patch == winner)
        return winner

    def _note(self, holder: Patch, patch: Patch, gain: Gain, *, kept: bool) -> None:
        attempt = Attempt(_difference(holder, patch), gain, kept)
        self.attempts.append(attempt)
        self.say(f"{'Kept' if kept else 'Dropped'} {attempt.change}: {gain} on validation.")


def _difference(holder: Patch, patch: Patch) -> str:
    return ", ".join(in_short(change) for change in patch.changes if change not in holder.changes)
