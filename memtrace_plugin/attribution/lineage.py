"""Follows a fact from the messages that may have said it, and shortlists the texts made from them."""

from collections import defaultdict
from collections.abc import Iterable, Sequence

from memtrace_plugin.attribution.evidence import SPOKEN, passage_id
from memtrace_plugin.attribution.local.features import relevance
from memtrace_plugin.attribution.local.matching import Matcher, wording
from memtrace_plugin.attribution.local.need import Need
from memtrace_plugin.attribution.probe import Passage
from memtrace_plugin.attribution.text.sentences import PASSAGE_SIZE, best_stretch, contains, own_lines, squashed
from memtrace_plugin.attribution.turn import WRITES, Turn, is_window, memory_of
from memtrace_plugin.attribution.versions import is_long, last_version_that, later_versions
from memtrace_plugin.graph.view import Node, Step
from memtrace_plugin.store.trace import Trace

_MOST_NODES = 600
_OUTPUTS_FOLLOWED = 3
"""Of one operation, for each fact. An extraction writes many facts, and few bear on the question."""
_HITS_READ = 12
_DEPTH_BACK = 8
_DERIVED = ("fact", "memory", "context", "other")


class Lineage:
    """The part of the graph that one case needs."""

    def __init__(self, trace: Trace, turn: Turn, needs: Sequence[Need], matcher: Matcher) -> None:
        self._trace, self._turn, self._needs, self._matcher = trace, turn, needs, matcher
        self.nodes: dict[str, Node] = {}
        self.heirs: dict[str, set[str]] = defaultdict(set)
        self.passages: dict[str, Passage] = {}
        """Each after its inputs."""
        self.holds: dict[str, frozenset[str]] = {}
        """For each variable, the passages that stand in it word for word."""
        self.restated: dict[str, list[str]] = defaultdict(list)
        """For each message, the texts that were made from it more than from any message read with it."""
        self._own: dict[str, list[str]] = {}
        self._worth: dict[str, list[float]] = {}
        self._followed: set[tuple[str, str]] = set()

    def read_turn(self) -> list[Node]:
        """Takes in the way to the answer. Returns the memories on it that are worth following back."""
        on_the_way = [node for node in self._turn.nodes.values() if node.kind not in (*SPOKEN, "query")]
        hits = self._best([node for node in on_the_way if node.kind in ("memory", "fact")], _HITS_READ)
        rest = [node for node in on_the_way if node.kind not in ("memory", "fact") or is_window(node)]
        self.nodes |= {node.id: node for node in (*hits, *rest)}
        return hits

    def follow_back(self, starts: Iterable[Node]) -> list[Node]:
        """Takes in the texts that these were made from. Returns the message most like each one's first form."""
        messages, waiting, seen = [], [(node, 0) for node in starts], set()
        for node, depth in waiting:
            if node.id in seen or len(self.nodes) > _MOST_NODES:
                continue
            seen.add(node.id)
            self.nodes[node.id] = node
            producer = self._trace.producer(node.id)
            if producer is None or depth == _DEPTH_BACK or is_window(node) or producer.kind == "retrieve":
                continue
            inputs = [each for each in self._trace.inputs(producer) if self._turn.sees(each)]
            if said := [each for each in inputs if each.kind in SPOKEN]:
                messages += self._sources_of(node, said)
            earlier = [each for each in inputs if each.kind in _DERIVED]
            copied = [each for each in earlier if each.size and each.text in node.text]
            waiting += [(each, depth + 1) for each in (*self._best(earlier, 2), *self._best(copied, 2))]
        return messages

    def follow(self, start: Node, text: str | None = None) -> None:
        """Takes in what was made from `start`, in which `text` is the part that may give the fact."""
        waiting = [(start, text or next(iter(self._own_texts(start)), ""))]
        while waiting and len(self.nodes) <= _MOST_NODES:
            node, anchor = waiting.pop(0)
            self.nodes[node.id] = node
            mark = (node.id, anchor if self.is_long(node) else "")
            if mark in self._followed:
                continue
            self._followed.add(mark)
            for heir in self._heirs_of(node, anchor):
                self.heirs[node.id].add(heir.id)
                self.nodes[heir.id] = heir
                if contains(heir.text, anchor):
                    waiting.append((heir, anchor))
                elif (own := self._own_texts(heir)) or not self.is_long(heir):
                    waiting += [
                        (heir, text) for text in own or [""] if not self.is_long(heir) or self._has_detail(text)
                    ]

    def settle(self, messages: Sequence[tuple[Node, Passage]]) -> None:
        """Once everything is followed: makes the passages, and notes which variable holds which."""
        by_text: dict[str, str] = {}
        for node, passage in messages:
            first = by_text.setdefault(squashed(passage.text), passage.id)
            self.passages.setdefault(first, passage)
            self.holds[node.id] = self.holds.get(node.id, frozenset()) | {first}
        derived = [node for node in self._in_order() if node.id not in self.holds and node.kind not in SPOKEN]
        for node in derived:
            inputs = self._inputs(node)
            for each in inputs:
                self.heirs[each.id].add(node.id)
            for number, text in enumerate(self._own_texts(node)):
                if squashed(text) not in by_text:
                    by_text[squashed(text)] = name = passage_id(node, number)
                    self.passages[name] = self._passage(name, node, text, inputs)
            self.holds[node.id] = self._standing_in(node, self.passages)
        # Once more, for a text that reached a variable by a way that was not followed.
        self.holds |= {node.id: self._standing_in(node, self.passages) for node in derived}

    def is_long(self, node: Node) -> bool:
        return is_long(self._trace, node)

    def writes_from(self, node: Node) -> list[Step]:
        """The operations that could have stored this text. One after the answer counts only if none came before."""
        readers = [step for step in self._trace.consumers(node.id) if node.id in step.inputs and self._may_store(step)]
        timely = [step for step in readers if self._turn.follows(step)]
        if node.kind == "memory" or any(not self.keeps_window(step) for step in timely):
            return timely
        return timely + [step for step in readers if step not in timely and not self.keeps_window(step)][:2]

    def keeps_window(self, step: Step) -> bool:
        return any(map(is_window, self._trace.outputs(step)))

    def _sources_of(self, node: Node, said: list[Node]) -> list[Node]:
        """Of the messages that a variable's writer read, those that it most likely came from."""
        found = []
        for text in self._own_texts(node):
            found.append(max(said, key=lambda each: self._matcher.share(wording(text), wording(each.text))))
            self.restated[found[-1].id].append(text)
        # A text that only copies its messages, such as a chunk, leads to the one that bears most on each fact.
        return found or self._best(said, 1)

    def _may_store(self, step: Step) -> bool:
        if step.kind == "other":
            return not step.attributes.get("turn") and step not in self._turn.readers.values()
        return step.kind in WRITES

    def _heirs_of(self, node: Node, anchor: str) -> list[Node]:
        heirs = [
            heir
            for step in self.writes_from(node)
            for heir in self._best(
                [each for each in self._trace.outputs(step) if each.kind in _DERIVED], _OUTPUTS_FOLLOWED
            )
            # A memory that this person's words went into is theirs to see, under whatever scope it was written.
            if self._turn.sees(heir) or (node.scope is not None and node.scope == self._turn.answer.scope)
        ]
        if not self.is_long(node):
            return heirs
        heirs = [heir for heir in heirs if memory_of(heir) != memory_of(node)]
        shown = [each.position for each in self._turn.nodes.values() if memory_of(each) == memory_of(node)]
        end = max(shown) + 1 if shown else self._turn.answer.position
        last = last_version_that(self._trace, node, lambda version: contains(version.text, anchor), end)
        onward = [last] if last is not node else later_versions(self._trace, node, 1)
        return heirs + [version for version in onward if version.position < end]

    def _best(self, nodes: list[Node], count: int) -> list[Node]:
        if len(nodes) <= count:
            return nodes
        for node in nodes:
            if node.id not in self._worth:
                self._worth[node.id] = [self._bearing(need, node) for need in self._needs]
        ranked = (sorted(nodes, key=lambda node: -self._worth[node.id][at]) for at in range(len(self._needs)))
        return list(dict.fromkeys(node for best in ranked for node in best[:count]))

    def _bearing(self, need: Need, node: Node) -> float:
        text = best_stretch(node.text, lambda sentence: relevance(need, sentence, self._matcher))
        return relevance(need, text, self._matcher) + 2 * self._matcher.cosine(need.statement, text)

    def _has_detail(self, text: str) -> bool:
        found = wording(text)
        return any(self._matcher.share(need.detail or need.topic, found) >= 0.3 for need in self._needs)

    def _own_texts(self, node: Node) -> list[str]:
        """What a variable says beyond what it copied from its inputs: the stretch that bears most on each fact."""
        if node.id not in self._own:
            producer = self._trace.producer(node.id)
            inputs = _carried_from(node, self._trace.inputs(producer) if producer else [])
            own = "\n".join(own_lines(node.text, [each.text for each in inputs], self._has_detail))
            short = len(own) <= PASSAGE_SIZE and "\n" not in own
            texts = [own] if short else [self._stretch(need, own) for need in self._needs]
            # A prompt's instructions and a template are many, and seldom hold the fact.
            routine = node.kind not in ("fact", "memory") or is_window(node)
            self._own[node.id] = [
                text for text in dict.fromkeys(texts) if text and (not routine or self._has_detail(text))
            ]
        return self._own[node.id]

    def _stretch(self, need: Need, text: str) -> str:
        size = min(PASSAGE_SIZE, len(text) - 1)
        return best_stretch(text, lambda sentence: relevance(need, sentence, self._matcher), max(size, 2))

    def _inputs(self, node: Node) -> list[Node]:
        producer = self._trace.producer(node.id)
        return [self.nodes[name] for name in producer.inputs if name in self.nodes] if producer else []

    def _in_order(self) -> list[Node]:
        ordered: dict[str, Node] = {}
        entered: set[str] = set()
        stack = sorted(self.nodes.values(), key=lambda node: -node.position)
        while stack:
            entered.add(stack[-1].id)
            if earlier := [each for each in self._inputs(stack[-1]) if each.id not in entered]:
                stack += earlier
            else:
                node = stack.pop()
                ordered.setdefault(node.id, node)
        return list(ordered.values())

    def _passage(self, name: str, node: Node, text: str, inputs: list[Node]) -> Passage:
        producer = self._trace.producer(node.id)
        # What also stands in the output word for word was copied, and is not what this text rewrites.
        behind = [
            earlier
            for each in _carried_from(node, inputs)
            for earlier in sorted(self.holds.get(each.id, ()))
            if contains(text, self.passages[earlier].text) or not contains(node.text, self.passages[earlier].text)
        ]
        others = [
            each.text[:PASSAGE_SIZE]
            for each in (self._trace.inputs(producer)[:8] if producer else [])
            if each.kind in ("fact", "memory", "message") and self._turn.sees(each)
        ]
        sources = tuple(dict.fromkeys(behind))
        return Passage(
            name,
            node.kind,
            text,
            time=node.time,
            inputs=sources,
            beside=tuple(others),
            traced=bool(producer and producer.inputs),
        )

    def _standing_in(self, node: Node, passages: dict[str, Passage]) -> frozenset[str]:
        own = {squashed(text) for text in self._own_texts(node)}
        return frozenset(
            name
            for name, passage in passages.items()
            if squashed(passage.text) in own or contains(node.text, passage.text)
        )


def _carried_from(node: Node, inputs: list[Node]) -> list[Node]:
    """A raw reply or a tool call is not read for the fact, so what a memory takes from one is first written there."""
    if node.kind in ("fact", "memory") and not is_window(node):
        return [each for each in inputs if each.kind != "other"]
    return inputs
