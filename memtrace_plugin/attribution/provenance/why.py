"""What one answer was built from, back to the messages."""

from collections.abc import Collection, Sequence
from functools import cmp_to_key

from pydantic import BaseModel

from memtrace_plugin.attribution.diagnosis import Excerpt
from memtrace_plugin.attribution.provenance.grounds import Grounds, grounds_of
from memtrace_plugin.attribution.provenance.sources import Link, excerpt, messages_behind, shared, visible_from
from memtrace_plugin.attribution.text.words import abstains, terms
from memtrace_plugin.attribution.turn import is_window
from memtrace_plugin.graph import order
from memtrace_plugin.graph.view import Node, Step
from memtrace_plugin.store.trace import Trace


class Search(BaseModel, frozen=True):
    step: Link
    query: str
    hits: int


class Source(BaseModel, frozen=True):
    """A memory, a window or a message that was gathered for the answer."""

    excerpt: Excerpt
    role: str | None
    in_prompt: bool
    echoed: bool
    """Whether the answer's words, beyond the question's, are chiefly found in it."""
    steps: tuple[Link, ...]
    """The operations that made it, newest first."""
    messages: tuple[Excerpt, ...]


class Why(BaseModel, frozen=True):
    answer: Excerpt
    question: Excerpt | None
    scope: str | None
    experiment: str | None
    model: str | None
    step: Link | None
    """The operation that wrote the answer."""
    searches: tuple[Search, ...]
    sources: tuple[Source, ...]


def why(trace: Trace, answer: Node) -> Why:
    grounds = grounds_of(trace, answer)
    turn = grounds.turn
    claimed = set(terms(answer.text)) - set(terms(turn.question.text if turn.question else ""))
    if abstains(answer.text):
        claimed = set()
    gathered = _gathered(grounds)
    echoes = {node: shared(node.text, claimed) for node in gathered if _in_prompt(grounds, node)}
    loudest = max(echoes.values(), default=0)
    model = turn.generate.attributes.get("model") if turn.generate else None
    return Why(
        answer=excerpt(answer).model_copy(update={"text": answer.text}),
        question=excerpt(turn.question) if turn.question else None,
        scope=answer.scope,
        experiment=answer.experiment,
        model=str(model) if model else None,
        step=Link.of(turn.generate) if turn.generate else None,
        searches=tuple(_search(trace, step, grounds.recalled) for step in turn.retrievals),
        sources=tuple(
            _source(trace, answer, node, claimed, in_prompt=node in echoes, echoed=2 * echoes.get(node, 0) > loudest)
            for node in gathered
        ),
    )


def _gathered(grounds: Grounds) -> list[Node]:
    turn = grounds.turn
    asked = turn.question.digest if turn.question else None
    windows = {node.key: node for node in sorted(filter(is_window, turn.nodes.values()), key=lambda n: n.position)}
    # A window that holds only the question is no source.
    history = [node for node in windows.values() if "\n" in node.text.strip()]
    said = [node for node in turn.nodes.values() if node.kind in ("message", "answer") and node.digest != asked]
    return list(dict.fromkeys([*grounds.recalled, *history, *said]))


def _in_prompt(grounds: Grounds, node: Node) -> bool:
    # A prompt sets a conversation out in its own way, so there the graph says more than the text does.
    return grounds.shows(node) or (is_window(node) and node.id in grounds.turn.readers)


def _search(trace: Trace, step: Step, recalled: Sequence[Node]) -> Search:
    inputs = trace.inputs(step)
    query = next((node.text for node in inputs if node not in recalled), "")
    return Search(step=Link.of(step), query=query, hits=sum(node in recalled for node in inputs))


def _source(
    trace: Trace, answer: Node, node: Node, claimed: Collection[str], *, in_prompt: bool, echoed: bool
) -> Source:
    visible = visible_from(trace, answer)
    # A window holds the whole conversation, of which only what the answer repeats is worth showing.
    words = {term for term in terms(node.text) if term in claimed or not is_window(node)}
    trails = [trail for trail in messages_behind(trace, [node], words, visible) if trail.node is not node]
    if is_window(node):
        trails = [trail for trail in trails if shared(trail.node.text, words)]
    steps = {step for trail in trails for step in trail.steps} or set(filter(None, [trace.producer(node.id)]))
    role = node.attributes.get("role")
    return Source(
        excerpt=excerpt(node, claimed),
        role=str(role) if role else None,
        in_prompt=in_prompt,
        echoed=echoed,
        steps=tuple(map(Link.of, sorted(steps, key=cmp_to_key(order.compare), reverse=True))),
        messages=tuple(excerpt(trail.node, words) for trail in trails),
    )
