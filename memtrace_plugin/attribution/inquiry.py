"""Gathers all that one case needs read: its facts, the shortlist, and the copies in the graph."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from memtrace_plugin.attribution.copies import copies_of
from memtrace_plugin.attribution.cut import Copy, Loss
from memtrace_plugin.attribution.diagnosis import Case
from memtrace_plugin.attribution.evidence import SPOKEN, Evidence
from memtrace_plugin.attribution.index import WordIndex
from memtrace_plugin.attribution.lineage import Lineage
from memtrace_plugin.attribution.local.need import Need
from memtrace_plugin.attribution.local.probe import LocalProbe
from memtrace_plugin.attribution.probe import Passage, Shortlist
from memtrace_plugin.attribution.text.parts import split_facts
from memtrace_plugin.attribution.turn import Turn
from memtrace_plugin.errors import InputError
from memtrace_plugin.graph.view import Node
from memtrace_plugin.store.trace import Trace

MESSAGES_READ = 8
"""For each fact."""
_ALWAYS_READ = 5
_WORTH_FOLLOWING = 0.001

Message = tuple[Node, Passage]


@dataclass(frozen=True)
class Inquiry:
    trace: Trace
    index: WordIndex
    turn: Turn
    probe: LocalProbe
    needs: list[Need]
    shortlist: Shortlist
    lineage: Lineage
    copies: list[Copy]
    candidates: list[Passage]
    """Every message that was weighed as a source, of which the shortlist keeps the best."""

    @property
    def given(self) -> str:
        return self.shortlist.passages[-1].text

    @property
    def response(self) -> Loss:
        return Loss("response", self.turn.generate.id if self.turn.generate else None)


def gather(trace: Trace, index: WordIndex, turn: Turn, probe: LocalProbe, case: Case, given: str) -> Inquiry:
    question, facts = case.question or "", split_facts(case.expected)
    needs = probe.needs(question, case.expected, facts, given)
    evidence, lineage = Evidence(trace, index, turn, probe.matcher), Lineage(trace, turn, needs, probe.matcher)
    memories = [*lineage.read_turn(), *(node for need in needs for node in evidence.memories(need))]
    behind = evidence.earlier(lineage.follow_back(memories))
    in_turn = [node for node in turn.nodes.values() if node.kind in SPOKEN][-MESSAGES_READ:]
    named = _named(trace, turn, case.evidence)
    found = named or [*(node for need in needs for node in evidence.messages(need)), *behind, *in_turn]

    def weigh(nodes: Iterable[Node]) -> tuple[list[Message], list[Message]]:
        read = [
            (node, passage)
            for node in dict.fromkeys(nodes)
            for passage in evidence.passages(node, needs, lineage.restated.get(node.id, ()))
        ]
        chosen = _likeliest([probe.sources(need, [passage for _, passage in read]) for need in needs])
        return read, sorted((pair for pair in read if pair[1].id in chosen), key=lambda pair: -chosen[pair[1].id])

    candidates, messages = weigh(found)
    if not named:
        candidates, messages = weigh([*found, *evidence.beside(node for node, _ in messages[: 3 * len(needs)])])
    for node, passage in messages:
        lineage.follow(node, passage.text)
    for node in list(lineage.nodes.values()):
        if node.kind in ("fact", "memory") and not lineage.is_long(node):
            lineage.follow(node)
    lineage.settle(messages)
    answer = Passage(turn.answer.id, "answer", given, time=turn.answer.time)
    shortlist = Shortlist(question, case.expected, facts, (*lineage.passages.values(), answer))
    copies = copies_of(trace, turn, lineage)
    return Inquiry(trace, index, turn, probe, needs, shortlist, lineage, copies, [passage for _, passage in candidates])


def _likeliest(sources: Sequence[dict[str, float]]) -> dict[str, float]:
    chosen: dict[str, float] = {}
    for probabilities in sources:
        for rank, name in enumerate(sorted(probabilities, key=lambda name: -probabilities[name])[:MESSAGES_READ]):
            if rank < _ALWAYS_READ or probabilities[name] >= _WORTH_FOLLOWING:
                chosen[name] = max(chosen.get(name, 0), probabilities[name])
    return chosen


def _named(trace: Trace, turn: Turn, ids: Sequence[str]) -> list[Node]:
    nodes = [trace.node(name) for name in ids]
    for node in nodes:
        if node.kind not in SPOKEN or not turn.sees(node):
            raise InputError(f"The evidence {node.id!r} is not a message of this answer's user: give a message's id.")
    return nodes
