"""What the model had before it when it wrote an answer."""

from dataclasses import dataclass
from functools import cmp_to_key

from memtrace_plugin.attribution.text.sentences import contains
from memtrace_plugin.attribution.turn import Turn, is_window, read_turn
from memtrace_plugin.graph import order
from memtrace_plugin.graph.view import Node, Step
from memtrace_plugin.store.trace import Trace


@dataclass(frozen=True)
class Grounds:
    turn: Turn
    prompt: str
    recalled: tuple[Node, ...]
    """The memories gathered for the answer, or the messages where a system retrieves those. A window is not one."""
    steps: tuple[Step, ...]
    """From the searches to the generation, in order."""

    def shows(self, node: Node) -> bool:
        return contains(self.prompt, node.text)


def grounds_of(trace: Trace, answer: Node) -> Grounds:
    turn = read_turn(trace, answer)
    shown = turn.shown()
    prompts = [node for node in shown if node.kind == "prompt"] or shown
    hits = [node for step in turn.retrievals for node in trace.inputs(step) if _is_hit(turn, node)]
    stored = [node for node in turn.nodes.values() if node.kind in ("memory", "fact")]
    # A rewrite within the turn reads old versions, which are not what the model was given.
    current = [node for node in stored if (reader := turn.readers.get(node.id)) and reader.kind != "update"]
    steps = {*turn.retrievals, *filter(None, (turn.assemble, turn.generate))}
    return Grounds(
        turn,
        "\n".join(node.text for node in prompts),
        tuple(node for node in dict.fromkeys([*hits, *current]) if not is_window(node)),
        tuple(sorted(steps, key=cmp_to_key(order.compare))),
    )


def _is_hit(turn: Turn, node: Node) -> bool:
    asked = turn.question is not None and node.digest == turn.question.digest
    return node.kind in ("memory", "fact", "message", "answer") and not asked
