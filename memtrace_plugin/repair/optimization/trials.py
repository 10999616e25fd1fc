"""Running the app under candidate patches, within a budget, and never twice for the same patch and question."""

from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, field, replace

from memtrace_plugin.repair.evaluation.conversations import Conversation
from memtrace_plugin.repair.evaluation.playing import Run
from memtrace_plugin.repair.evaluation.results import Result
from memtrace_plugin.repair.evaluation.running import write_patch
from memtrace_plugin.repair.patch import Patch

Evaluate = Callable[[Run, Sequence[Conversation]], list[Result]]


@dataclass
class Trials:
    """`budget` counts answers. One from an interrupted run counts again, so that a resumed search takes the same path."""

    baseline: Run
    base: Patch
    reading: Collection[str]
    """The settings and prompts that play no part in building a memory."""
    evaluate: Evaluate
    budget: int
    _asked: set[tuple[str, str]] = field(default_factory=set)

    @property
    def spent(self) -> int:
        return len(self._asked)

    def affords(self, answers: int) -> bool:
        return self.spent + answers <= self.budget

    def results(self, patch: Patch, conversations: Sequence[Conversation]) -> dict[str, Result]:
        if patch.digest == self.base.digest:
            return {result.case: result for result in self.evaluate(self.baseline, conversations)}
        results = self.evaluate(self.run(patch), conversations)
        self._asked.update((patch.digest, result.case) for result in results)
        return {result.case: result for result in results}

    def run(self, patch: Patch) -> Run:
        """Trials are traced into a store of their own, so that the user's is not filled with discarded attempts."""
        trials = self.baseline.folder / "trials"
        writing = Patch(tuple(c for c in patch.changes if c.name not in self.reading and c not in self.base.changes))
        run = replace(
            self.baseline,
            experiment=f"{self.baseline.experiment}-{patch.digest}",
            store=str(trials / "trace.db"),
            folder=trials / patch.digest,
            snapshots=trials / f"snapshots-{writing.digest}" if writing.changes else self.baseline.snapshots,
            patched=True,
            reuse=True,
        )
        write_patch(run, patch)
        return run
