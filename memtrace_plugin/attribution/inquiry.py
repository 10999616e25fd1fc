"""Gathers all that one case needs read: its facts, the shortlist, and the copies in the graph."""

from collections.abc import Sequence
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
_WORTH_FOLLOWING = 0.002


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

    @property
    def passages(self) -> list[Passage]:
        """The shortlist without the answer."""
        return list(self.lineage.passages.values())


def gather(trace: Trace, index: WordIndex, turn: Turn, probe: LocalProbe, case: Case, given: str) -> Inquiry:
    question, facts = case.question or "", split_facts(case.expected)
    needs = probe.needs(question, case.expected, facts, given)
    evidence, lineage = Evidence(trace, index, turn, probe.matcher), Lineage(trace, turn, needs, probe.matcher)
    memories = [*lineage.read_turn(), *(node for need in needs for node in evidence.memories(need))]
    behind = evidence.earlier(lineage.follow_back(memories))
    in_turn = [node for node in turn.nodes.values() if node.kind in SPOKEN][-MESSAGES_READ:]
    found = _named(trace, turn, case.evidence) or [
        *(node for need in needs for node in evidence.messages(need)),
        *behind,
        *in_turn,
    ]
    candidates = [(node, passage) for node in dict.fromkeys(found) for passage in evidence.passages(node, needs)]
    chosen = _likeliest(probe.sources(needs, [passage for _, passage in candidates]))
    messages = sorted((pair for pair in candidates if pair[1].id in chosen), key=lambda pair: -chosen[pair[1].id])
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
        total = sum(probabilities.values()) or 1
        for rank, name in enumerate(sorted(probabilities, key=lambda name: -probabilities[name])[:MESSAGES_READ]):
            if rank < 3 or probabilities[name] / total >= _WORTH_FOLLOWING:
                chosen[name] = max(chosen.get(name, 0), probabilities[name] / total)
    return chosen


def _named(trace: Trace, turn: Turn, ids: Sequence[str]) -> list[Node]:
    nodes = [trace.node(name) for name in ids]
    for node in nodes:
        if node.kind not in SPOKEN or not turn.sees(node):
            raise InputError(f"The evidence {node.id!r} is not a message of this answer's user: give a message's id.")
    return nodes
