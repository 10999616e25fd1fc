"""What a diagnosis has to beat: a constant guess, and plain word overlap."""

from collections import Counter
from collections.abc import Sequence

from benchmarks.attribution.folders import Row, fault
from memtrace_plugin.attribution.diagnosis import Case
from memtrace_plugin.attribution.text.words import terms
from memtrace_plugin.attribution.turn import read_turn
from memtrace_plugin.graph.view import Node, Selection
from memtrace_plugin.store.trace import Trace

_ENOUGH = 0.6
"""The share of the expected answer's words that a text needs to count as giving it."""


def commonest_type(labels: Sequence[Row]) -> Row:
    counts = Counter(name for label in labels for name in {each["error_type"] for each in label["faults"]})
    return fault(counts.most_common(1)[0][0], "")


class WordOverlap:
    """Looks for the expected answer's stems in the prompt, then in the memories, then in the messages."""

    def __init__(self, trace: Trace) -> None:
        self._trace = trace
        self._terms: dict[bytes, set[str]] = {}
        self._scopes: dict[Selection, list[Node]] = {}

    def diagnose(self, case: Case) -> Row:
        trace, answer = self._trace, self._trace.answer(case.answer)
        turn, here = read_turn(trace, answer), Selection(answer.scope, answer.experiment)
        wanted, asked = set(terms(case.expected)), set(terms(case.question or ""))
        if here not in self._scopes:
            self._scopes[here] = trace.find_nodes(here, ["message", "memory"])

        def gives(node: Node) -> bool:
            return len(wanted & self._terms_of(node)) >= _ENOUGH * len(wanted)

        def likeness(node: Node) -> tuple[int, int]:
            return len((wanted | asked) & self._terms_of(node)), node.position

        if turn.generate and any(map(gives, turn.shown())):
            return fault("response", turn.generate.id)
        if memories := [node for node in self._scopes[here] if node.kind == "memory" and gives(node)]:
            if (ender := trace.ended_by(max(memories, key=likeness))) is None:
                return fault("retrieval", next((step.id for step in turn.retrievals), None))
            return fault("deletion" if ender.kind == "delete" else "update", ender.id)
        said = max((node for node in self._scopes[here] if node.kind == "message"), key=likeness, default=None)
        return fault("extraction", next((step.id for step in trace.consumers(said.id)), None) if said else None)

    def _terms_of(self, node: Node) -> set[str]:
        if node.digest not in self._terms:
            self._terms[node.digest] = set(terms(node.text))
        return self._terms[node.digest]
