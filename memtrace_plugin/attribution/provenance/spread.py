"""Follows some words forward through the graph.

Edges alone would reach nearly everything: one extraction reads many messages, and each version of a window reads the
one before. So an output is followed only as far as it carries the words, copied or reworded.
"""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from heapq import heappop, heappush

from memtrace_plugin.attribution.text.dates import without_dates
from memtrace_plugin.attribution.text.sentences import contains, own_lines, sentences
from memtrace_plugin.attribution.text.words import words
from memtrace_plugin.attribution.turn import is_window, memory_of
from memtrace_plugin.graph.view import Node, Step
from memtrace_plugin.store.trace import Trace

MOST_VARIABLES = 20_000
_MOST_PASSAGES = 40
_STEM = 5
_KEPT, _HALF_KEPT = 0.6, 0.35
"""The share of its own words that a memory's next version keeps, to say the same surely, and possibly."""
_EXPLAINED = 0.2
"""The share of a sentence's words that a source must have, to be taken for its source."""


@dataclass(frozen=True)
class Carrier:
    """A variable that the words reached."""

    node: Node
    passages: tuple[str, ...]
    """The words as they stand here. Empty where a model was shown them and did not repeat them."""
    sure: bool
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


def stems(text: str) -> set[str]:
    """Cut short, so that "allergic" is "allergy"."""
    return {word.term[:_STEM] for word in words(text)}


def whole(node: Node) -> Carrier:
    """All that a variable says, less greetings and other sentences too slight to be known again."""
    telling = [sentence for sentence in sentences(node.text) if len(stems(sentence)) > 1]
    return Carrier(node, tuple(telling) or (node.text,), sure=True, whole=True)


def spread(trace: Trace, starts: Iterable[Carrier]) -> Spread:
    found = Spread()
    # By position, which is near enough to lineage that an operation is seldom looked at twice.
    waiting: list[tuple[int, str]] = []
    queued: set[str] = set()

    def reach(carriers: list[Carrier]) -> None:
        found.carriers |= {carrier.node.id: carrier for carrier in carriers}
        for steps in trace.consumers_of(carrier.node.id for carrier in carriers).values():
            for step in steps:
                if step.id not in queued:
                    queued.add(step.id)
                    heappush(waiting, (step.position, step.id))

    reach(list(starts))
    while waiting:
        if len(found.carriers) >= MOST_VARIABLES:
            found.truncated = True
            break
        step = trace.step(heappop(waiting)[1])
        queued.remove(step.id)
        read = [found.carriers[name] for name in step.inputs if name in found.carriers]
        found.readers[step] = read
        made = (_carrier(trace, step, output, read) for output in trace.outputs(step))
        reach([carrier for carrier in made if carrier and _is_news(carrier, found.carriers)])
    return found


def _is_news(carrier: Carrier, known: Mapping[str, Carrier]) -> bool:
    earlier = known.get(carrier.node.id)
    if earlier is None or earlier.step is None:
        return earlier is None
    return (carrier.sure, len(carrier.passages)) > (earlier.sure, len(earlier.passages))


def _carrier(trace: Trace, step: Step, output: Node, read: list[Carrier]) -> Carrier | None:
    sources = [source for source in read if source.passages]
    if not sources or step.kind == "judge" or output.kind == "template":
        return None
    passages: dict[str, Carrier] = {}
    # The unsure first, so that a sure source of the same words takes their place.
    for source in sorted(sources, key=lambda source: source.sure):
        passages |= dict.fromkeys(source.passages, source)
    inputs = [node for node in trace.inputs(step) if node.kind != "template"]
    others = [node for node in inputs if not any(source.whole and source.node is node for source in sources)]

    def carrier(texts: Sequence[str], source: Carrier, *, sure: bool = True) -> Carrier:
        kept = tuple(dict.fromkeys(texts))
        entire = bool(kept) and len(output.text) <= sum(map(len, kept)) + 2 * len(kept)
        return Carrier(
            output, kept if entire else kept[-_MOST_PASSAGES:], sure and source.sure, entire, step, source.node
        )

    copied = [passage for passage in passages if contains(output.text, passage)]
    copier = max((passages[passage] for passage in copied), key=lambda source: source.sure, default=None)
    if output.kind in ("context", "prompt") or (is_window(output) and step.kind != "summarize"):
        # These only gather texts. Whatever a search found is in its result, in whichever layout.
        if copier is None and step.kind == "retrieve" and output.size:
            hits = [source for source in sources if source.node.kind in ("memory", "fact")]
            return carrier(list(passages), hits[0]) if hits else None
        return copier and carrier(copied, copier)
    if step.kind == "generate":
        question = trace.question(output) if output.kind == "answer" else None
        others = [question] if question and not any(contains(question.text, each) for each in passages) else []
    elif not others and step.kind in ("extract", "add") and not any(_succeeds(output, each) for each in sources):
        return carrier(whole(output).passages, max(sources, key=lambda source: source.sure))

    beside = [stems(_without(node.text, passages)) for node in others]
    own = own_lines(output.text, [node.text for node in others], lambda rest: False) if others else [output.text]
    reworded = _Rewording(passages, beside, output)
    verdicts = [
        (sentence, *verdict)
        for line in own
        for sentence in sentences(line)
        if not any(contains(sentence, passage) for passage in copied) and (verdict := reworded.source(sentence))
    ]
    if sure := [(sentence, source) for sentence, source, is_sure in verdicts if is_sure]:
        return carrier([*copied, *(sentence for sentence, _ in sure)], copier or sure[0][1])
    if copier:
        return carrier(copied, copier)
    if step.kind == "generate" or (output.kind == "other" and any(each.node.kind != "memory" for each in sources)):
        # A decision that quotes nothing, such as to delete, is surely theirs only if nothing else was news.
        alone = step.kind != "generate" and all(node.kind == "memory" for node in others)
        return carrier([], sources[-1], sure=alone)
    return carrier([verdict[0] for verdict in verdicts], verdicts[0][1], sure=False) if verdicts else None


def _succeeds(output: Node, source: Carrier) -> bool:
    return output.kind == "memory" and source.node.kind == "memory" and not is_window(source.node)


def _without(text: str, passages: Iterable[str]) -> str:
    for passage in passages:
        text = text.replace(passage, " ")
    return text


@dataclass(frozen=True)
class _Rewording:
    passages: Mapping[str, Carrier]
    beside: list[set[str]]
    """The words of each other input."""
    output: Node

    def source(self, sentence: str) -> tuple[Carrier, bool] | None:
        """Which carrier a new sentence rewords, and whether surely."""
        said = stems(without_dates(sentence))
        if not said:
            return None
        passage = max(self.passages, key=lambda each: len(said & stems(each)))
        source = self.passages[passage]
        if _succeeds(self.output, source):
            return self._survival(passage, source)
        ours = {stem for each, carrier in self.passages.items() if carrier is source for stem in stems(each)} & said
        theirs = max((len(said & other) for other in self.beside), default=0)
        only_ours = ours.difference(*self.beside)
        if len(ours) >= _EXPLAINED * len(said) and only_ours and (len(ours) > theirs or len(only_ours) > 1):
            return source, True
        if only_ours & _names(passage) or len(only_ours) >= max(2, _KEPT * len(stems(passage))):
            return source, True
        # No input explains it, as in a translation, or another explains it as well.
        unexplained = theirs < _EXPLAINED * len(said) and source.whole and source.node.kind != "memory"
        return (source, False) if unexplained or (ours and len(ours) >= max(theirs, _EXPLAINED * len(said))) else None

    def _survival(self, passage: str, source: Carrier) -> tuple[Carrier, bool] | None:
        """An update keeps a memory's topic even as it overwrites it, so the details decide."""
        now = stems(self.output.text)
        before = stems(without_dates(passage))
        own = before.difference(*self.beside) or before
        if (names := _names(without_dates(passage)) & own) and not names & now:
            return None
        kept = len(own & now) / len(own) if own else 0
        swapped = memory_of(self.output) == memory_of(source.node) and 0 < len(own - now) >= len(own) / 3 > 0
        return (source, kept >= _KEPT and not (swapped and len(own) <= 3)) if kept >= _HALF_KEPT else None


def _names(text: str) -> set[str]:
    return {word.term[:_STEM] for word in words(text) if word.exact}
