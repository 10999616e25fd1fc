"""Which answers were right, from the judges in the trace, and which of them answer the same question."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass

from memtrace_plugin.attribution.casefile import wording
from memtrace_plugin.graph.view import Node, Selection, Step
from memtrace_plugin.store.trace import Trace

Accepts = Callable[[str, str, str], float]
"""From a question, an expected answer and an answer, the probability that the answer is acceptable."""

_UNANSWERABLE = ("adversarial", "abstention", "unanswerable")

Key = tuple[str, str, str | None]


@dataclass(frozen=True)
class Mark:
    """One answer, right or wrong."""

    question: str
    expected: tuple[str, ...]
    correct: bool
    answer: Node | None
    """None if the app failed, which counts as wrong."""
    scope: str | None
    experiment: str | None
    case: str | None = None
    category: str | None = None

    @property
    def name(self) -> str:
        return self.case or (self.answer.id if self.answer else self.question)

    @property
    def answerable(self) -> bool:
        return bool(self.expected) and (self.category or "").lower() not in _UNANSWERABLE


def read_marks(trace: Trace, selection: Selection, accepts: Accepts) -> list[Mark]:
    """Oldest first. An answer that has an expected one and no verdict is judged here."""
    judges = trace.find_steps(selection, ["judge"])
    trace.nodes(name for judge in judges for name in judge.inputs)
    return [mark for judge in judges if (mark := _mark(trace, judge, accepts))]


def _mark(trace: Trace, judge: Step, accepts: Accepts) -> Mark | None:
    inputs, attributes = trace.inputs(judge), judge.attributes
    answer = next((node for node in inputs if node.kind == "answer"), None)
    asked = next((node for node in inputs if node.kind in ("query", "message")), answer and trace.question(answer))
    if asked is None:
        return None
    expected = tuple(node.text for node in inputs if node.kind == "expected")
    correct = attributes.get("correct", attributes.get("abstained"))
    if correct is None and answer:
        if not expected:
            return None
        correct = any(accepts(asked.text, each, answer.text) >= 0.5 for each in expected)
    case, category = attributes.get("case"), attributes.get("category") or asked.attributes.get("category")
    return Mark(
        asked.text,
        expected,
        bool(correct),
        answer,
        (answer or judge).scope,
        judge.experiment,
        None if case is None else str(case),
        None if category is None else str(category),
    )


def by_question(groups: Sequence[Iterable[Mark]]) -> list[dict[Key, Mark]]:
    """Each group's latest mark for each question, under a key that is the same in every group.

    A question is known by its words and its expected answer, since two tools seldom give it the same id. Only where
    that is ambiguous, as when many people are asked the same, does its case or person count too.
    """
    keyed = [[((wording(mark.question), wording(" ".join(mark.expected))), mark) for mark in group] for group in groups]
    ambiguous = set()
    for group in keyed:
        owners = defaultdict(set)
        for words, mark in group:
            owners[words].add(mark.case or mark.scope)
        ambiguous |= {words for words in owners if len(owners[words]) > 1}
    return [
        {(*words, (mark.case or mark.scope) if words in ambiguous else None): mark for words, mark in group}
        for group in keyed
    ]


def by_experiment(marks: Iterable[Mark]) -> dict[str | None, dict[Key, Mark]]:
    groups = defaultdict(list)
    for mark in marks:
        groups[mark.experiment].append(mark)
    return dict(zip(groups, by_question(list(groups.values())), strict=True))
