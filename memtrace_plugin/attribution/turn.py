"""What one answer was built from: its prompt, its retrievals and the steps between them."""

from dataclasses import dataclass, field
from functools import cmp_to_key

from memtrace_plugin.graph import order
from memtrace_plugin.graph.view import Node, Step
from memtrace_plugin.store.trace import Trace

WRITES = ("extract", "add", "update", "summarize", "delete")
_MOST_STEPS = 400


def is_window(node: Node) -> bool:
    return node.kind == "memory" and node.attributes.get("role") == "window"


def memory_of(node: Node) -> tuple[str | None, ...]:
    """Equal for the versions of one memory."""
    return (node.key, node.scope, node.space, node.kind) if node.key is not None else (node.id,)


@dataclass
class Turn:
    answer: Node
    question: Node | None
    generate: Step | None
    span: Step | None
    """The operation that encloses the whole reply, if the host has one."""
    scopes: list[str | None]
    """Whose texts the diagnosis may read: the answer's scope, those linked to it, and the shared one."""
    nodes: dict[str, Node] = field(default_factory=dict)
    """Every variable on the way from memory to the answer."""
    readers: dict[str, Step] = field(default_factory=dict)
    """For each of those, the step nearest the answer that read it."""
    retrievals: list[Step] = field(default_factory=list)
    assemble: Step | None = None
    """The step that built the last prompt, or else the generation."""

    def shown(self) -> list[Node]:
        """What the model was given."""
        return [self.nodes[name] for name in self.generate.inputs if name in self.nodes] if self.generate else []

    def sees(self, node: Node) -> bool:
        return node.id in self.nodes or (node.scope in self.scopes and node.experiment == self.answer.experiment)

    def follows(self, step: Step) -> bool:
        """Whether the step had ended when the answer was given."""
        return self.generate is None or order.precedes(step, self.generate)

    def is_late(self, retrieval: Step) -> bool:
        return self.assemble is not None and not order.precedes(retrieval, self.assemble) and not self._used(retrieval)

    def _used(self, retrieval: Step) -> bool:
        return any(name in self.readers for name in retrieval.outputs)


def read_turn(trace: Trace, answer: Node) -> Turn:
    generate = trace.producer(answer.id)
    span = next((step for step in enclosing(trace, generate) if step.attributes.get("turn")), None)
    linked = sorted(trace.linked_scopes(answer.scope, answer.experiment))
    turn = Turn(answer, trace.question(answer), generate, span, list(dict.fromkeys([answer.scope, *linked, None])))
    if generate is None:
        return turn
    prompts = trace.producers(node.id for node in trace.inputs(generate) if node.kind == "prompt")
    turn.assemble = next(iter(prompts.values()), generate)
    steps = _walk_back(trace, turn, generate)
    steps += _inside(trace, span) if span else trace.consumers(turn.question.id) if turn.question else []
    searches = {step.id: step for step in steps if step.kind == "retrieve" and _for_the_answer(trace, step, generate)}
    turn.retrievals = sorted(searches.values(), key=cmp_to_key(order.compare))
    for retrieval in turn.retrievals:
        turn.nodes |= {node.id: node for node in trace.nodes((*retrieval.inputs, *retrieval.outputs))}
    return turn


def enclosing(trace: Trace, step: Step | None) -> list[Step]:
    """The step and the operations that it ran inside, innermost first."""
    found: list[Step] = []
    while step is not None and step not in found:
        found.append(step)
        step = next(iter(trace.steps([step.parent])), None) if step.parent else None
    return found


def _walk_back(trace: Trace, turn: Turn, generate: Step) -> list[Step]:
    steps = [generate]
    for step in steps:
        inputs = trace.inputs(step)
        producers = trace.producers(node.id for node in inputs if node.kind not in ("answer", "fact"))
        for node in inputs:
            turn.nodes[node.id] = node
            if node.id not in turn.readers or order.precedes(turn.readers[node.id], step):
                turn.readers[node.id] = step
            producer = producers.get(node.id)
            if producer and producer not in steps and len(steps) < _MOST_STEPS and _in_turn(trace, turn, node, step):
                steps.append(producer)
    return steps


def _in_turn(trace: Trace, turn: Turn, node: Node, reader: Step) -> bool:
    """Whether the step that wrote this variable belongs to the reply, and not to the history before it."""
    if node.kind == "memory" and not is_window(node):
        return False
    if turn.span and turn.span in (around := enclosing(trace, trace.producer(node.id))):
        return around[0] is not turn.span
    if node.kind == "memory":
        return turn.span is None and reader.kind not in WRITES
    return node.kind != "message" or (turn.span is None and node.attributes.get("role") == "tool")


def _inside(trace: Trace, span: Step) -> list[Step]:
    steps = [span]
    for step in steps:
        if step.kind not in WRITES and len(steps) < _MOST_STEPS:
            steps += trace.children(step.id)
    return steps


def _for_the_answer(trace: Trace, retrieval: Step, generate: Step) -> bool:
    """A write also searches, for the memories that it may change."""
    if any(step.kind in WRITES for step in enclosing(trace, retrieval)):
        return False
    if retrieval.started and generate.ended and retrieval.writer == generate.writer:
        return retrieval.started <= generate.ended
    return retrieval.status == "skipped" or order.precedes(retrieval, generate) or order.overlap(retrieval, generate)
