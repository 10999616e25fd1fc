"""One pass over one scope's operations, and the short walks that several rules take from them."""

from collections import deque
from collections.abc import Callable, Collection, Iterator
from dataclasses import dataclass
from typing import Any, TypeVar, cast

from memtrace_plugin.attribution.turn import enclosing, is_window
from memtrace_plugin.graph.kinds import WRITE_KINDS
from memtrace_plugin.graph.view import Node, Selection, Step
from memtrace_plugin.store.opening import Store
from memtrace_plugin.store.trace import Trace

Survey = TypeVar("Survey")

_PAGE = 500
_RECALLS_KEPT = 4
_WIDEST = 200
"""Variables or operations at one depth of a walk."""


@dataclass(frozen=True)
class Recall:
    """What a search found."""

    queries: tuple[Node, ...]
    hits: tuple[Node, ...]


class Reading:
    """Each page of operations gets a new `trace`, so that a scope of any size is read in the same memory."""

    def __init__(self, store: Store, scope: str | None, experiment: str | None) -> None:
        self.scope, self.experiment = scope, experiment
        self.trace = Trace(store)
        self.recalls: deque[Recall] = deque(maxlen=_RECALLS_KEPT)
        """The latest searches before the operation in hand."""
        self._surveys: dict[object, Any] = {}

    def scan(self, selection: Selection) -> Iterator[Step]:
        within = Selection(self.scope, self.experiment, selection.since, selection.until)
        after = 0
        while True:
            self.trace = Trace(self.trace.store)
            page = self.trace.find_steps(within, shared=self.scope is None, after=after, limit=_PAGE)
            # In two batches, for the rules would ask for these one by one.
            written = self.trace.nodes(name for step in page for name in step.outputs)
            self.trace.consumers_of(node.id for node in written if node.kind in ("context", "prompt"))
            for step in page:
                if step.experiment != self.experiment:
                    continue
                yield step
                if step.kind == "retrieve" and (hits := hits_of(self.trace, step)):
                    self.recalls.append(Recall(tuple(queries_of(self.trace, step)), tuple(hits)))
            if len(page) < _PAGE:
                return
            after = page[-1].position

    def survey(self, take: "Callable[[Reading], Survey]") -> Survey:
        """What `take` learns from the whole scope, worked out on first use."""
        if take not in self._surveys:
            self._surveys[take] = take(self)
        return cast(Survey, self._surveys[take])

    def steps(self, kinds: Collection[str], **paging: Any) -> list[Step]:
        """This scope's operations at any time, paged as by `Trace.find_steps`."""
        found = self.trace.find_steps(self._whole, kinds, shared=self.scope is None, **paging)
        return [step for step in found if step.experiment == self.experiment]

    def nodes(self, kinds: Collection[str], **paging: Any) -> list[Node]:
        found = self.trace.find_nodes(self._whole, kinds, shared=self.scope is None, **paging)
        return [node for node in found if node.experiment == self.experiment]

    def every_step(self, kinds: Collection[str]) -> Iterator[tuple[Trace, Step]]:
        """All of this scope's operations of these kinds, each with the trace that has loaded it."""
        after = 0
        while True:
            trace = Trace(self.trace.store) if after else self.trace
            page = trace.find_steps(self._whole, kinds, shared=self.scope is None, after=after, limit=_PAGE)
            trace.nodes(name for step in page for name in step.outputs)
            yield from ((trace, step) for step in page if step.experiment == self.experiment)
            if len(page) < _PAGE:
                return
            after = page[-1].position

    @property
    def _whole(self) -> Selection:
        return Selection(self.scope, self.experiment)


def title(step: Step) -> str:
    return step.name or f"The {step.kind} operation"


def role(node: Node) -> str:
    return "assistant" if node.kind == "answer" else str(node.attributes.get("role") or "user")


def records(value: object) -> list[dict[str, Any]]:
    """The objects in an attribute that should be a list of them. Recording does not check its shape."""
    return [each for each in value if isinstance(each, dict)] if isinstance(value, list) else []


def sent_texts(step: Step, without_roles: Collection[str] = ()) -> list[str]:
    """The words of the chat request that an operation made."""
    request = step.attributes.get("request")
    texts = []
    for message in records(request.get("messages") if isinstance(request, dict) else None):
        if message.get("role") not in without_roles:
            texts += [message.get("content"), *(part.get("text") for part in records(message.get("content")))]
    return [text for text in texts if isinstance(text, str)]


def succeeded(step: Step) -> bool:
    return step.status in ("ok", "empty")


def hits_of(trace: Trace, retrieval: Step) -> list[Node]:
    """A message is a hit if it has a key and follows a query; otherwise it is what the search was for."""
    inputs = trace.inputs(retrieval)
    asked = any(node.kind == "query" for node in inputs)
    return [
        node
        for node in inputs
        if node.kind in ("memory", "fact") or (node.kind == "message" and asked and role(node) == "document")
    ]


def queries_of(trace: Trace, retrieval: Step) -> list[Node]:
    return [node for node in trace.inputs(retrieval) if node.kind in ("query", "message") and role(node) != "document"]


def stored_by(trace: Trace, step: Step) -> list[Node]:
    """The long-term memories that it wrote."""
    return [node for node in trace.outputs(step) if node.kind == "memory" and not is_window(node)]


def keeps_window(trace: Trace, step: Step) -> bool:
    return any(map(is_window, trace.outputs(step)))


def turn_of(trace: Trace, step: Step) -> Step | None:
    return next((each for each in enclosing(trace, step) if each.attributes.get("turn")), None)


def within(trace: Trace, span: Step) -> list[Step]:
    """What ran in a reply, less the insides of its writes."""
    steps = [span]
    for step in steps:
        if step.kind not in WRITE_KINDS and len(steps) < 10 * _WIDEST:
            steps += trace.children(step.id)
    return steps[1:]


def behind(trace: Trace, step: Step, depth: int = 4) -> list[Node]:
    """What a write was made from, back to what was said or recalled. Stored memories are not looked into."""
    found: dict[str, Node] = {}
    steps = [step]
    for _ in range(depth):
        inputs = [node for each in steps for node in trace.inputs(each) if node.id not in found][:_WIDEST]
        found |= {node.id: node for node in inputs}
        steps = list(trace.producers(node.id for node in inputs if node.kind in ("fact", "other")).values())
        steps = [each for each in dict.fromkeys(steps) if each.kind != "generate"]
    return list(found.values())


def onward(trace: Trace, starts: Collection[Node], depth: int, follow: Callable[[Step], bool]) -> Iterator[Step]:
    """The operations that read `starts` or what came of them, nearest first, past those that `follow` accepts."""
    seen: set[str] = set()
    names = [node.id for node in starts]
    for _ in range(depth):
        readers = (step for steps in trace.consumers_of(names[:_WIDEST]).values() for step in steps)
        steps = [step for step in dict.fromkeys(readers) if step.id not in seen]
        seen.update(step.id for step in steps)
        yield from steps
        names = [name for step in steps if follow(step) for name in step.outputs]


def answer_of(trace: Trace, step: Step) -> Node | None:
    """The reply that an operation served, or that it was to store."""
    span = turn_of(trace, step)
    steps = [step, *reversed(within(trace, span))] if span else [step]
    if not span and step.kind not in WRITE_KINDS:
        asked = [node for node in trace.inputs(step) if node.kind == "query" and step.kind == "retrieve"]
        steps += onward(trace, [*trace.outputs(step), *asked], 3, lambda each: each.kind != "generate")
    written = (node for each in steps for node in trace.outputs(each))
    read = (node for node in reversed(behind(trace, step)))
    return next((node for nodes in (written, read) for node in nodes if node.kind == "answer"), None)
