"""From a baseline to a patch, and the patch's gain on cases that had no part in choosing it."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from statistics import fmean

from memtrace_plugin.attribution.diagnosis import Diagnosis
from memtrace_plugin.attribution.model.client import ModelClient, estimate_tokens
from memtrace_plugin.errors import InputError
from memtrace_plugin.repair.evaluation.playing import Run
from memtrace_plugin.repair.evaluation.results import Result
from memtrace_plugin.repair.evaluation.running import diagnose_wrong, prepare
from memtrace_plugin.repair.optimization.levers import Levers, every_lever, find_levers
from memtrace_plugin.repair.optimization.search import Attempt, Search
from memtrace_plugin.repair.optimization.split import Split
from memtrace_plugin.repair.optimization.trials import Evaluate, Trials
from memtrace_plugin.repair.patch import Patch, Prompt, Setting
from memtrace_plugin.reporting.intervals import Gain, Share, gain, share
from memtrace_plugin.store.opening import Store
from memtrace_plugin.store.trace import Trace
from memtrace_plugin.terminal import counted


@dataclass(frozen=True)
class HeldOut:
    """One patch against the baseline, on the test cases."""

    experiment: str
    before: Share
    after: Share
    gain: Gain
    answer_tokens: float | None
    """The mean change in an answer's prompt tokens. None if the trace shows no prompt."""


@dataclass(frozen=True)
class Outcome:
    method: str
    patch: Patch
    attempts: Sequence[Attempt]
    spent: int
    held_out: HeldOut | None
    """None if no change was kept, in which case no test case was asked."""
    prompt_tokens: Mapping[str, int]
    """By each rewritten prompt's name, about how many tokens it adds to a call."""


@dataclass(frozen=True)
class Optimizer:
    store: Store
    baseline: Run
    parts: Split
    evaluate: Evaluate
    client: ModelClient | None
    seed: int
    say: Callable[[str], None]

    def guided(self, budget: int) -> Outcome:
        """Change what the diagnoses of the training cases blame."""
        results = self._train()
        diagnoses = diagnose_wrong(self.store, results, None, self.say)
        levers = find_levers(Trace(self.store), diagnoses.values())
        self.say(f"Training: {_accuracy(results)} right, and {counted(len(diagnoses), 'wrong answer')} diagnosed.")
        for setting in levers.settings:
            values = ", ".join(f"{value:g}" for value in setting.candidates)
            self.say(f"  {len(setting.cases)} blame {setting.name} {setting.value:g}: {setting.reason}. Try {values}.")
        for prompt in levers.prompts:
            advice = "" if self.client else " Set MEMTRACE_MODEL to have it rewritten."
            self.say(f"  {len(prompt.cases)} blame the prompt {prompt.name}.{advice}")
        reached = {case for setting in levers.settings for case in setting.cases}
        reached |= {case for prompt in levers.prompts for case in prompt.cases}
        if beyond := len(diagnoses) - len(reached):
            self.say(f"  {beyond} blame nothing that a patch can change: `memtrace report` gives their fixes.")
        return self._searched("attribution", levers, diagnoses, budget)

    def rivals(self, budget: int) -> list[Outcome]:
        """What one would do without diagnoses: double top-k, or spend `budget` on every lever in turn."""
        trace = Trace(self.store)
        answers = trace.nodes(result.answer for result in self._train() if result.answer)
        scopes = dict.fromkeys(answer.scope for answer in answers if answer.scope)
        levers = every_lever(trace, self.baseline.experiment, scopes)
        doubled = [Setting(each.name, 2 * each.value, each.value) for each in levers.settings if each.limit == "top_k"]
        patch = self.baseline.patch.plus(*doubled)
        self.say("The same budget, without attribution:")
        blind = self._searched("no attribution", levers, {}, budget)
        return [*([Outcome("top-k doubled", patch, (), 0, self._held_out(patch), {})] if doubled else []), blind]

    def _train(self) -> list[Result]:
        results = self.evaluate(self.baseline, self.parts.train)
        if all(result.error for result in results):
            raise InputError(
                f"The app failed on every training case ({results[0].error}): try it with `memtrace eval`."
            )
        return results

    def _searched(self, method: str, levers: Levers, diagnoses: Mapping[str, Diagnosis], budget: int) -> Outcome:
        seen = [*self.parts.train, *self.parts.validation]
        trials = Trials(self.baseline, seen, levers.reading, self.evaluate, budget)
        search = Search(self.parts, trials, self.client, self.seed, self.say)
        patch = search.best(levers, diagnoses)
        added = {
            change.name: estimate_tokens(change.text) - estimate_tokens(lever.text)
            for change in patch.changes
            for lever in levers.prompts
            if isinstance(change, Prompt)
            and change in self.baseline.patch.plus(Prompt(lever.name, change.text, lever.replaces)).changes
        }
        held_out = self._held_out(patch) if patch != self.baseline.patch else None
        return Outcome(method, patch, search.attempts, trials.spent, held_out, added)

    def _held_out(self, patch: Patch) -> HeldOut:
        """The whole app runs again, into the user's store, so that `compare` and `report` can show both sides."""
        base = self.baseline
        run = prepare(self.store, base.app, f"{base.experiment}-{patch.digest[:6]}", base.judge, patch)
        before, after = (self.evaluate(each, self.parts.test) for each in (base, run))
        added = [
            new.prompt_tokens - old.prompt_tokens
            for old, new in zip(before, after, strict=True)
            if old.prompt_tokens and new.prompt_tokens
        ]
        change = gain(*({result.case: result.correct for result in results} for results in (before, after)))
        tokens = round(fmean(added), 1) if added else None
        return HeldOut(run.experiment, _accuracy(before), _accuracy(after), change, tokens)


def _accuracy(results: Sequence[Result]) -> Share:
    return share(sum(result.correct for result in results), len(results))
