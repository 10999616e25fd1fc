"""For each variable that may hold the fact: how near the answer it came, and what is to blame if it stopped there."""

from collections.abc import Collection
from functools import cmp_to_key

from memtrace_plugin.attribution.cut import Copy, Loss, Stage
from memtrace_plugin.attribution.evidence import SPOKEN
from memtrace_plugin.attribution.lineage import Lineage
from memtrace_plugin.attribution.turn import Turn, enclosing, is_window, memory_of
from memtrace_plugin.attribution.versions import later_versions
from memtrace_plugin.graph import order
from memtrace_plugin.graph.view import Node, Step
from memtrace_plugin.store.trace import Trace

Placing = tuple[Stage, Loss]


def copies_of(trace: Trace, turn: Turn, lineage: Lineage) -> list[Copy]:
    """In the order in which they are blamed when a fact stopped at several."""
    placer = _Placer(trace, turn, lineage)
    holders = [lineage.nodes[name] for name, passages in lineage.holds.items() if passages]
    copies = []
    for node in holders:
        stage, loss = placer.place(node)
        later = {each.id for each in holders if memory_of(each) == memory_of(node) and each.position > node.position}
        heirs = lineage.heirs[node.id] | (later if lineage.is_long(node) else set())
        copies.append(Copy(node.id, lineage.holds[node.id], stage, loss, frozenset(heirs)))
    steps = trace.steps(copy.loss.operation for copy in copies if copy.loss.operation)
    ranks = {step.id: rank for rank, step in enumerate(sorted(steps, key=cmp_to_key(order.compare)))}
    # While another stored copy lived the fact was not lost, so the last loss decides. Of missed chances, the first.
    return sorted(
        copies,
        key=lambda copy: (
            ranks.get(copy.loss.operation or "", len(ranks))
            * (-1 if copy.stage in (Stage.STORED, Stage.RETRIEVED) else 1)
        ),
    )


def after_correction(turn: Turn, copy: Copy, corrected: Collection[str]) -> Copy:
    """A corrected operation passes the fact on, as does all below it but a retrieval that could pass nothing."""
    if copy.loss.operation not in corrected or turn.generate is None:
        return copy
    broken = [step for step in turn.retrievals if step.status in ("failed", "skipped") or turn.is_late(step)]
    if copy.stage < Stage.LIVE and broken == turn.retrievals != [] and broken[0].id not in corrected:
        return Copy(copy.variable, copy.passages, Stage.LIVE, Loss("retrieval", broken[0].id))
    return Copy(copy.variable, copy.passages, Stage.PROMPTED, Loss("response", turn.generate.id))


class _Placer:
    def __init__(self, trace: Trace, turn: Turn, lineage: Lineage) -> None:
        self._trace, self._turn, self._lineage = trace, turn, lineage
        self._shown_memories = {memory_of(node) for node in turn.nodes.values() if node.kind == "memory"}

    def place(self, node: Node) -> Placing:
        turn = self._turn
        if turn.generate and node.id in turn.generate.inputs:
            return Stage.PROMPTED, Loss("response", turn.generate.id)
        if node.id in turn.nodes:
            return Stage.RETRIEVED, self._on_the_way(node)
        if node.kind != "memory" or (is_window(node) and memory_of(node) not in self._shown_memories):
            return self._unstored(node)
        return self._stored(node)

    def _on_the_way(self, node: Node) -> Loss:
        turn, reader = self._turn, self._turn.readers.get(node.id)
        if reader is None or (reader.kind == "retrieve" and not reader.outputs):
            found_by = [step for step in turn.retrievals if node.id in (*step.inputs, *step.outputs)]
            late = [step for step in found_by if turn.is_late(step) or step.status in ("failed", "skipped")]
            reader = late[0] if late else turn.assemble
        if reader and reader.kind in ("update", "summarize", "delete") and node.kind in ("memory", "message"):
            return Loss("update", reader.id)
        return Loss("response" if reader and reader.kind == "generate" else "retrieval", reader.id if reader else None)

    def _unstored(self, node: Node) -> Placing:
        """A message, a fact, or the window of another conversation, which no retrieval can reach."""
        writes = [step for step in self._lineage.writes_from(node) if not self._lineage.keeps_window(step)]
        was_said = node.kind in SPOKEN or is_window(node)
        if writes:
            first = min(writes, key=lambda step: (step.kind != "extract", step.kind == "delete", step.kind == "other"))
            return Stage.READ if was_said else Stage.EXTRACTED, Loss("extraction", first.id)
        if not was_said:
            return Stage.EXTRACTED, Loss("extraction", node.producer)
        readers = [step for step in self._trace.consumers(node.id) if self._turn.follows(step)]
        around = enclosing(self._trace, next(iter(readers), None))
        span = next((step for step in around if step.attributes.get("turn")), None)
        return Stage.SAID, Loss("extraction", span.id if span else None)

    def _stored(self, node: Node) -> Placing:
        turn = self._turn
        searches = [step for step in turn.retrievals if None in (step.space, node.space) or step.space == node.space]
        searches.sort(key=lambda step: self._remoteness(step, node))
        readers = [] if is_window(node) else searches
        readers = readers or ([turn.assemble] if turn.assemble else [])
        writer, ender = self._trace.producer(node.id), self._ender(node)
        for reader in readers:
            written = writer is None or order.precedes(writer, reader) or order.overlap(writer, reader)
            ended = ender is not None and order.precedes(ender, reader) and not order.overlap(ender, reader)
            if written and not ended:
                return Stage.LIVE, Loss("retrieval", reader.id)
        if ender is None or not turn.follows(ender):
            return Stage.EXTRACTED, Loss("extraction", node.producer)
        replaced = any(memory_of(each) == memory_of(node) or node.key is None for each in self._trace.outputs(ender))
        rewrote = ender.kind == "summarize" or (replaced and ender.kind != "delete")
        return Stage.STORED, Loss("update" if rewrote else "deletion", ender.id)

    def _remoteness(self, search: Step, node: Node) -> tuple[bool, ...]:
        """Of several searches, one that broke explains most, then one that weighed this memory, and a listing least."""
        broke = search.status in ("failed", "skipped") or self._turn.is_late(search)
        weighed = any(each.get("key") == node.key for each in search.attributes.get("candidates") or ())
        return not broke, not weighed, not any(each.kind in ("query", "message") for each in self._trace.inputs(search))

    def _ender(self, node: Node) -> Step | None:
        if node.key is None:
            updates = (step for step in self._trace.consumers(node.id) if step.kind == "update" and step.outputs)
            return self._trace.ended_by(node) or next(updates, None)
        if not self._lineage.is_long(node):
            return self._trace.ended_by(node)
        retirers = [step for step in self._trace.consumers(node.id) if node.id in step.retires]
        successors = self._trace.producers(each.id for each in later_versions(self._trace, node, 1))
        return min([*retirers, *successors.values()], key=cmp_to_key(order.compare), default=None)
