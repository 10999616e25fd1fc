"""Experiments side by side, on the questions that all of them were asked."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import get_args

from memtrace_plugin.attribution.casefile import wording
from memtrace_plugin.attribution.diagnosis import Diagnosis, ErrorType
from memtrace_plugin.errors import InputError
from memtrace_plugin.reporting.intervals import Gain, Share, gain, share
from memtrace_plugin.reporting.marks import Key, Mark, by_experiment

ERRORS = (*get_args(ErrorType), "undiagnosed", "failed")
ALL, UNANSWERABLE = "all", "unanswerable"
NO_EXPERIMENT = "(none)"


@dataclass(frozen=True)
class Row:
    """One experiment on one category of question."""

    category: str
    experiment: str
    right: Share
    errors: Mapping[str, int]
    """The wrong answers by their main fault. `failed` is an app that gave none."""
    gain: Gain | None
    """Against the first experiment, for which it is None."""


@dataclass(frozen=True)
class Change:
    """A question that is right in one of two experiments."""

    before: Mark
    after: Mark
    error: str


@dataclass(frozen=True)
class Comparison:
    marks: Mapping[str, Mapping[Key, Mark]]
    """By experiment, for the questions that all share. The first experiment is the baseline."""
    left_out: Mapping[str, int]
    diagnoses: Mapping[str, Diagnosis]
    """By the answer's id."""

    @property
    def baseline(self) -> str:
        return next(iter(self.marks))

    def rows(self) -> Iterator[Row]:
        """Each category, then all of them, then the unanswerable questions, which count in no other row."""
        first = self.marks[self.baseline]
        answerable = [key for key, mark in first.items() if mark.answerable]
        categories = {
            key: next(filter(None, (each[key].category for each in self.marks.values())), None) for key in first
        }
        named = sorted({category for key in answerable if (category := categories[key])})
        groups = [(name, [key for key in answerable if categories[key] == name]) for name in named]
        if named:
            groups.append(("no category", [key for key in answerable if not categories[key]]))
        groups += [(ALL, answerable), (UNANSWERABLE, [key for key, mark in first.items() if not mark.answerable])]
        for category, keys in groups:
            for experiment, marks in self.marks.items() if keys else ():
                errors = Counter(
                    self.error(marks[key]) for key in keys if not marks[key].correct and marks[key].answerable
                )
                before, after = ({str(key): each[key].correct for key in keys} for each in (first, marks))
                yield Row(
                    category,
                    experiment,
                    share(sum(after.values()), len(keys)),
                    {error: errors[error] for error in ERRORS if errors[error]},
                    None if marks is first else gain(before, after),
                )

    def changes(self, experiment: str) -> list[Change]:
        pairs = ((before, self.marks[experiment][key]) for key, before in self.marks[self.baseline].items())
        return [
            Change(before, after, self.error(before if after.correct else after))
            for before, after in pairs
            if before.answerable and before.correct != after.correct
        ]

    def error(self, wrong: Mark) -> str:
        if wrong.answer is None:
            return "failed"
        return self.diagnoses[wrong.answer.id].error_type if wrong.answer.id in self.diagnoses else "undiagnosed"

    def pair(self, case: str) -> tuple[Mark, Mark]:
        """A right and a wrong answer to the question that has this case name, answer id or wording."""
        keys = {
            key
            for marks in self.marks.values()
            for key, mark in marks.items()
            if case in (mark.case, mark.answer and mark.answer.id) or wording(case) == key[0]
        }
        if len(keys) != 1:
            problem = f"fits {len(keys)} questions" if keys else "is no question that these experiments share"
            raise InputError(f"{case!r} {problem}: give a case that `memtrace compare` lists as fixed or broken.")
        answers = [marks[key] for marks in self.marks.values() for key in keys]
        right, wrong = (
            next((m for m in answers if m.answer and m.correct is wanted), None) for wanted in (True, False)
        )
        if right is None or wrong is None or not wrong.answerable:
            raise InputError(f"{case!r} has no right and wrong answer to set side by side: pick one that was fixed.")
        return right, wrong


def compare(marks: Sequence[Mark], names: Sequence[str], diagnoses: Sequence[Diagnosis]) -> Comparison:
    """With no `names`, every experiment that has a judged answer, oldest first."""
    judged = {experiment or NO_EXPERIMENT: found for experiment, found in by_experiment(marks).items()}
    known = f"the trace has verdicts for {', '.join(judged)}" if judged else "record some with `memtrace eval`"
    if unknown := next((name for name in names if name not in judged), None):
        raise InputError(f"No experiment called {unknown!r} has a judged answer: {known}.")
    chosen = {name: judged[name] for name in names or judged}
    if len(chosen) < 2:
        raise InputError(f"Comparing takes two experiments with judged answers: {known}.")
    shared = [key for key in next(iter(chosen.values())) if all(key in found for found in chosen.values())]
    if not shared:
        raise InputError(f"No question is common to {', '.join(chosen)}: name experiments that ran on the same data.")
    return Comparison(
        {name: {key: found[key] for key in shared} for name, found in chosen.items()},
        {name: len(found) - len(shared) for name, found in chosen.items() if len(found) > len(shared)},
        {diagnosis.answer: diagnosis for diagnosis in diagnoses},
    )
