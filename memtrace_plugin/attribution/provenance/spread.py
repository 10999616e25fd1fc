"""Follows some words forward through the graph.

Edges alone would reach nearly everything: one extraction reads many messages, and each version of a window reads the
one before. So an output is followed only as far as it carries the words, copied or reworded.
"""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from heapq import heappop, heappush
from itertools import chain

from memtrace_plugin.attribution.provenance.rewording import Match, part_about, source_of, stems, survival
from memtrace_plugin.attribution.text.sentences import contains, own_lines, sentences
from memtrace_plugin.attribution.turn import is_window, memory_of
from memtrace_plugin.graph.view import Node, Step
from memtrace_plugin.store.trace import Trace

MOST_VARIABLES = 20_000
_MOST_TEMPLATE_USES = 1000
"""Every prompt of a store may read one template."""
_MOST_PASSAGES = 40


@dataclass(frozen=True)
class Carrier:
    """A variable that the words reached."""

    node: Node
    passages: tuple[str, ...]
    """The words as they stand here. Empty where a model was shown them and did not repeat them."""
    sure: bool
    """Whether the words surely got this far."""
    whole: bool = False
    """Whether all of the variable came from them."""
    step: Step | None = None
    via: Node | None = None


@dataclass
class Spread:
    carriers: dict[str, Carrier] = field(default_factory=dict)
    readers: dict[Step, list[Carrier]] = field(default_factory=dict)
    """The operations that read a carrier, with those that each read."""
    truncated: bool = False


def whole(node: Node) -> Carrier:
    """All that a variable says, less greetings and other sentences too slight to be known again."""
    telling = [sentence for sentence in sentences(node.text) if len(stems(sentence)) > 1]
    return Carrier(node, tuple(telling) or (node.text,), sure=True, whole=True)


def spread(trace: Trace, starts: Iterable[Carrier], confirms: Callable[[Carrier], bool] | None = None) -> Spread:
    """`confirms` is asked of each text that only possibly rewords a sure one."""
    found = Spread()
    # By position, which is near enough to lineage that an operation is seldom looked at twice.
    waiting: list[tuple[int, str]] = []
    queued: set[str] = set()

    def reach(carriers: list[Carrier]) -> None:
        found.carriers |= {carrier.node.id: carrier for carrier in carriers}
        nodes = [carrier.node for carrier in carriers]
        readers = list(trace.consumers_of(node.id for node in nodes if node.kind != "template").values())
        for template in (node for node in nodes if node.kind == "template"):
            readers.append(trace.some_consumers(template.id, _MOST_TEMPLATE_USES))
            found.truncated |= len(readers[-1]) == _MOST_TEMPLATE_USES
        for step in chain.from_iterable(readers):
            if step.id not in queued:
                queued.add(step.id)
                heappush(waiting, (step.position, step.id))

    def settled(carrier: Carrier) -> Carrier:
        doubted = not carrier.sure and carrier.passages and carrier.via and found.carriers[carrier.via.id].sure
        return replace(carrier, sure=True) if doubted and confirms and confirms(carrier) else carrier

    reach(list(starts))
    while waiting:
        if len(found.carriers) >= MOST_VARIABLES:
            found.truncated = True
            break
        step = trace.step(heappop(waiting)[1])
        queued.remove(step.id)
        read = found.readers[step] = [found.carriers[name] for name in step.inputs if name in found.carriers]
        if step.kind != "judge" and (sources := [each for each in read if each.passages]):
            made = filter(None, map(_Passing(trace, step, sources).to, trace.outputs(step)))
            reach([carrier for carrier in map(settled, made) if _is_news(carrier, found.carriers)])
    return found


def _is_news(carrier: Carrier, known: Mapping[str, Carrier]) -> bool:
    earlier = known.get(carrier.node.id)
    if earlier is None or earlier.step is None:
        return earlier is None
    return (carrier.sure, len(carrier.passages)) > (earlier.sure, len(earlier.passages))


class _Passing:
    """One operation that read the words, and what it passed on to each of its outputs."""

    def __init__(self, trace: Trace, step: Step, sources: list[Carrier]) -> None:
        self._trace, self._step = trace, step
        self._sources = sorted(sources, key=lambda source: not source.sure)
        self._inputs = [node for node in trace.inputs(step) if node.kind != "template"]
        self._others = [node for node in self._inputs if not any(s.whole and s.node is node for s in sources)]

    def to(self, output: Node) -> Carrier | None:
        step = self._step
        copies = [
            (passage, source)
            for source in self._sources
            for passage in source.passages
            if contains(output.text, passage)
        ]
        if output.kind in ("context", "prompt") or (is_window(output) and step.kind != "summarize"):
            return self._carrier(output, copies or self._laid_out(output))
        if step.kind in ("extract", "add") and not self._others and not any(map(_is_stored, self._sources)):
            return self._carrier(output, [(passage, self._sources[0]) for passage in whole(output).passages])
        reworded = self._reworded(output, [passage for passage, _ in copies])
        if kept := copies + [(sentence, source) for sentence, source, match in reworded if match == "surely"]:
            return self._carrier(output, kept)
        if step.kind == "generate":
            return Carrier(output, (), False, False, step, self._sources[0].node)
        if output.kind == "other" and (news := [each for each in self._sources if each.node.kind != "memory"]):
            # A decision that quotes nothing, such as to delete, is surely theirs only if nothing else was news.
            alone = news[0].sure and all(node.kind == "memory" for node in self._others)
            return Carrier(output, (), alone, False, step, news[0].node)
        return self._carrier(output, [(sentence, source) for sentence, source, _ in reworded], sure=False)

    def _laid_out(self, output: Node) -> list[tuple[str, Carrier]]:
        """Whatever a search found is in its result, in whichever layout."""
        hit = next(filter(_is_stored, self._sources), None)
        if hit is None or self._step.kind != "retrieve":
            return []
        lines = (line for line in sentences(output.text) if stems(line))
        return [(line, hit) for line in lines if any(survival(each, line, []) == "surely" for each in hit.passages)]

    def _reworded(self, output: Node, copied: list[str]) -> list[tuple[str, Carrier, Match]]:
        """The sentences of an output that say, in other words, what a source said."""
        others = self._others
        if self._step.kind == "generate":
            question = self._trace.question(output) if output.kind == "answer" else None
            others = [question] if question else []
        passages = [passage for source in self._sources for passage in source.passages]
        beside = [_without(node.text, passages) for node in others]
        speakers = {node.speaker or "" for node in self._inputs}
        earlier = [node.text for node in others if memory_of(node) == memory_of(output) and not is_window(node)]
        known = "\n".join([self._step.scope or "", *speakers, *earlier])
        own = own_lines(output.text, [node.text for node in others], lambda rest: False)
        new = [each for line in own for each in sentences(line) if not any(contains(each, old) for old in copied)]
        found: list[tuple[str, Carrier, Match]] = []
        for source in self._sources if new else ():
            if output.kind == "memory" and _is_stored(source):
                for passage in source.passages:
                    if passage not in copied and (match := survival(passage, " ".join(new), beside)):
                        nearest = max(new, key=lambda each: len(stems(each) & stems(passage)))
                        found.append((part_about(nearest, passage), source, match))
            else:
                said = " ".join(source.passages)
                for sentence in new:
                    if match := source_of(sentence, said, beside, known):
                        found.append((sentence if source.whole else part_about(sentence, said), source, match))
        return found

    def _carrier(self, output: Node, held: Sequence[tuple[str, Carrier]], *, sure: bool = True) -> Carrier | None:
        if not held:
            return None
        best = max((source for _, source in held), key=lambda source: source.sure)
        kept = tuple(dict.fromkeys(passage for passage, source in held if source.sure == best.sure))
        entire = len(output.text) <= sum(len(passage) + 1 for passage in kept)
        passages = kept if entire else kept[-_MOST_PASSAGES:]
        return Carrier(output, passages, sure and best.sure, entire, self._step, best.node)


def _is_stored(source: Carrier) -> bool:
    return source.node.kind == "memory" and not is_window(source.node)


def _without(text: str, passages: Iterable[str]) -> str:
    for passage in passages:
        text = text.replace(passage, " ")
    return text
