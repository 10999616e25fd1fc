"""From a stored text back to the messages that it was made of, by the words that they share."""

from collections.abc import Callable, Collection, Iterable, Sequence
from dataclasses import dataclass
from datetime import datetime
from typing import Self

from pydantic import BaseModel

from memtrace_plugin.attribution.diagnosis import Excerpt
from memtrace_plugin.attribution.text.sentences import PASSAGE_SIZE, best_stretch
from memtrace_plugin.attribution.text.words import terms
from memtrace_plugin.attribution.turn import is_window
from memtrace_plugin.graph.view import Node, Step
from memtrace_plugin.store.trace import Trace

MOST_MESSAGES = 3
_QUOTE_SIZE = 240
_MOST_TRAILS = 200
_INPUTS_FOLLOWED = 3
_SPOKEN = ("message", "answer")
_DERIVED = ("fact", "memory", "context", "other")

Visible = Callable[[Node], bool]


class Link(BaseModel, frozen=True):
    """An operation, as far as a reader needs it."""

    operation: str
    kind: str
    name: str | None
    status: str
    error: str | None
    time: datetime | None

    @classmethod
    def of(cls, step: Step) -> Self:
        return cls(
            operation=step.id, kind=step.kind, name=step.name, status=step.status, error=step.error, time=step.time
        )


@dataclass(frozen=True)
class Trail:
    """A text, and the operations that led from it to where the walk began, newest first."""

    node: Node
    steps: tuple[Step, ...] = ()


def excerpt(node: Node, words: Collection[str] = ()) -> Excerpt:
    """A short text whole. Of a long one, the stretch with most of `words`."""
    size = _QUOTE_SIZE if words and node.kind in _SPOKEN else PASSAGE_SIZE
    text = best_stretch(node.text, lambda sentence: shared(sentence, words), size)
    return Excerpt(variable=node.id, kind=node.kind, text=text, key=node.key, speaker=node.speaker, time=node.time)


def shared(text: str, words: Collection[str]) -> int:
    return sum(term in words for term in set(terms(text)))


def visible_from(trace: Trace, node: Node) -> Visible:
    """Accepts the texts of this variable's person, and those that belong to nobody."""
    scopes = {None, node.scope, *trace.linked_scopes(node.scope, node.experiment)}
    return lambda other: other.scope in scopes


def messages_behind(trace: Trace, starts: Iterable[Node], words: Collection[str], visible: Visible) -> list[Trail]:
    """The few messages behind `starts` that together account for most of `words`, oldest first."""
    waiting = [Trail(node) for node in starts if visible(node)]
    seen = {trail.node for trail in waiting}
    for trail in waiting:
        if trail.node.kind not in _SPOKEN and len(waiting) < _MOST_TRAILS:
            earlier = [each for each in _one_back(trace, trail, words, visible) if each.node not in seen]
            seen.update(each.node for each in earlier)
            waiting += earlier
    said = [trail for trail in waiting if trail.node.kind in _SPOKEN]
    return sorted(_covering(said, words), key=lambda trail: trail.node.position)


def _one_back(trace: Trace, trail: Trail, words: Collection[str], visible: Visible) -> list[Trail]:
    node = trail.node
    if is_window(node):
        # Each version reads only what is new, and reading them one by one would take a query each.
        versions = [version for version in trace.versions(node) if version.position <= node.position]
        writers = list(dict.fromkeys(trace.producers(version.id for version in versions).values()))
    else:
        writers = [step for step in [trace.producer(node.id)] if step]
        words = {*terms(node.text)} if node.kind == "fact" else words
    read = {name: step for step in writers for name in step.inputs}
    inputs = [each for each in trace.nodes(read) if visible(each) and not (is_window(node) and is_window(each))]
    trails = [Trail(each, (*trail.steps, read[each.id])) for each in inputs if each.id in read]
    derived = [each for each in trails if each.node.kind in _DERIVED]
    derived.sort(key=lambda each: -shared(each.node.text, words))
    said = [each for each in trails if each.node.kind in _SPOKEN]
    # An extractor reads a whole conversation, in which many messages share a word or two with any fact.
    least = len(words) / 3 if node.kind == "fact" else 0
    return [*_covering(said, words, least), *derived[:_INPUTS_FOLLOWED]]


def _covering(trails: Sequence[Trail], words: Collection[str], least: float = 0) -> list[Trail]:
    """Greedily, each time the one that adds most. After the first, that must be two words and at least `least`."""
    left, chosen = set(words), list[Trail]()
    while trails and len(chosen) < MOST_MESSAGES:
        # An agent repeats what it was told, so of two that fit equally the person's own words are the source.
        best = max(trails, key=lambda trail: (shared(trail.node.text, left), trail.node.kind == "message"))
        if shared(best.node.text, left) < (max(2, least) if chosen else 0 if len(trails) <= 2 else 1):
            break
        chosen.append(best)
        left -= set(terms(best.node.text))
    return chosen
