"""Running the app under candidate patches, within a budget, and never twice for the same patch and question."""

from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, field, replace

from memtrace_plugin.repair.applied import applications
from memtrace_plugin.repair.evaluation.conversations import Conversation, asking
from memtrace_plugin.repair.evaluation.playing import Run
from memtrace_plugin.repair.evaluation.results import Result
from memtrace_plugin.repair.patch import Patch
from memtrace_plugin.reporting.intervals import Gain, gain
from memtrace_plugin.store.opening import open_store
from memtrace_plugin.store.trace import Trace

Evaluate = Callable[[Run, Sequence[Conversation]], list[Result]]


@dataclass
class Trials:
    """`budget` counts answers. One from an interrupted run counts again, so a resumed search takes the same path."""

    baseline: Run
    conversations: Sequence[Conversation]
    reading: Collection[str]
    """The settings and prompts that play no part in building a memory."""
    evaluate: Evaluate
    budget: int
    _known: dict[tuple[str, str], Result] = field(default_factory=dict)

    @property
    def spent(self) -> int:
        return sum(digest != self.baseline.patch.digest for digest, _ in self._known)

    def affords(self, answers: int) -> bool:
        return self.spent + answers <= self.budget

    def cost(self, patch: Patch, cases: Collection[str]) -> int:
        return sum((patch.digest, case) not in self._known for case in cases)

    def results(self, patch: Patch, cases: Collection[str]) -> dict[str, Result]:
        digest = patch.digest
        if new := {case for case in cases if (digest, case) not in self._known}:
            for result in self.evaluate(self._run(patch), asking(self.conversations, new)):
                self._known[digest, result.case] = result
        return {case: self._known[digest, case] for case in cases}

    def gain(self, before: Patch, after: Patch, cases: Collection[str]) -> Gain:
        old, new = self.results(before, cases), self.results(after, cases)
        return gain({case: old[case].correct for case in cases}, {case: new[case].correct for case in cases})

    def took_effect(self, patch: Patch, name: str) -> bool:
        """Whether a hook made this change in the app. If none did, any gain is the model's own noise."""
        run = self._run(patch)
        with open_store(run.store) as store:
            steps = applications(Trace(store))
            return any(step.experiment == run.experiment and step.attributes["patch"]["name"] == name for step in steps)

    def _run(self, patch: Patch) -> Run:
        """Trials are traced into a store of their own, so that the user's is not filled with discarded attempts."""
        baseline = self.baseline
        if patch.digest == baseline.patch.digest:
            return baseline
        trials = baseline.folder / "trials"
        changed = (change for change in patch.changes if change not in baseline.patch.changes)
        writing = Patch(tuple(change for change in changed if change.name not in self.reading))
        return replace(
            baseline,
            experiment=f"{baseline.experiment}-{patch.digest}",
            store=str(trials / "trace.db"),
            folder=trials / patch.digest,
            snapshots=trials / f"snapshots-{writing.digest}" if writing.changes else baseline.snapshots,
            patch=patch,
            reuse=True,
        )
