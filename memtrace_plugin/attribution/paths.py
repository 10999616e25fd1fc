"""A fact's way through the graph, from where it was said to where it stopped, in the words that carried it."""

from collections.abc import Mapping

from memtrace_plugin.attribution.cut import Loss
from memtrace_plugin.attribution.diagnosis import Excerpt, FactPath, Hop
from memtrace_plugin.attribution.evidence import SPOKEN
from memtrace_plugin.attribution.inquiry import Inquiry
from memtrace_plugin.attribution.local.features import relevance
from memtrace_plugin.attribution.local.need import Need
from memtrace_plugin.attribution.text.sentences import best_stretch
from memtrace_plugin.attribution.turn import is_window, memory_of
from memtrace_plugin.attribution.verdict import Outlook
from memtrace_plugin.graph.view import Node, Step

_SHOWN = 400
"""Characters of one text."""


def excerpt(node: Node, text: str) -> Excerpt:
    return Excerpt(variable=node.id, kind=node.kind, text=text, key=node.key, speaker=node.speaker, time=node.time)


def bearing_on(inquiry: Inquiry, need: Need, node: Node, text: str | None = None) -> Excerpt:
    """The stretch of a variable, or of one of its passages, that bears most on a fact."""
    matcher = inquiry.probe.matcher
    return excerpt(node, best_stretch(text or node.text, lambda sentence: relevance(need, sentence, matcher), _SHOWN))


def path_of(inquiry: Inquiry, need: Need, outlook: Outlook, loss: Loss | None) -> FactPath:
    """The likeliest path on which the fact met this loss. With no loss, the answer gave it."""
    trace, turn = inquiry.trace, inquiry.turn
    followed = inquiry.response if loss is None or loss.error_type == "judge" else loss
    stop = outlook.stop(followed)
    carriers = _carriers(inquiry, need, stop.variable, outlook.belief(followed)) if stop else []
    said = (
        carriers[0] if carriers and (carriers[0].kind in SPOKEN or not trace.producer(carriers[0].variable)) else None
    )
    hops = [
        _hop(step, before, after)
        for before, after in zip([None, *carriers], carriers, strict=False)
        if after is not said and (step := trace.producer(after.variable))
    ]
    last = carriers[-1] if carriers else None
    if followed is not loss and turn.generate:
        hops.append(_hop(turn.generate, last, bearing_on(inquiry, need, turn.answer)))
        last = hops[-1].after
    if loss and loss.operation:
        step = trace.step(loss.operation)
        hops.append(_hop(step, last, _in_its_place(inquiry, need, step, loss, last), carried=False))
    return FactPath(
        fact=need.fact,
        fate=loss.error_type if loss else "answered",
        operation=loss.operation if loss else None,
        probability=min(1.0, outlook.likelihood(loss)),
        said=said,
        hops=tuple(hops),
    )


def _hop(step: Step, before: Excerpt | None, after: Excerpt | None, carried: bool = True) -> Hop:
    return Hop(
        operation=step.id, kind=step.kind, name=step.name, time=step.time, before=before, after=after, carried=carried
    )


def _carriers(inquiry: Inquiry, need: Need, last: str, belief: Mapping[str, float]) -> list[Excerpt]:
    """The variables that gave the fact on its way to `last`, earliest first."""
    lineage = inquiry.lineage

    def best(name: str) -> str:
        return max(sorted(lineage.holds[name]), key=belief.__getitem__)

    chain = [last]
    while lineage.nodes[chain[-1]].kind not in SPOKEN:
        passage = best(chain[-1])
        earlier = [
            name
            for name, heirs in lineage.heirs.items()
            if chain[-1] in heirs and lineage.holds.get(name) and name not in chain and belief[best(name)] > 0
        ]
        if not earlier:
            break
        # The same words are a surer link than likely ones, and the latest holder leaves out no step.
        chain.append(
            max(
                earlier,
                key=lambda name: (passage in lineage.holds[name], belief[best(name)], lineage.nodes[name].position),
            )
        )
    return [bearing_on(inquiry, need, lineage.nodes[name], lineage.passages[best(name)].text) for name in chain[::-1]]


def _in_its_place(inquiry: Inquiry, need: Need, step: Step, loss: Loss, before: Excerpt | None) -> Excerpt | None:
    """The output that should have given the fact."""
    trace, matcher = inquiry.trace, inquiry.probe.matcher
    outputs = [node for node in trace.outputs(step) if node.size and inquiry.turn.sees(node)]
    if loss.error_type == "deletion" or not outputs:
        return None
    lost = trace.node(before.variable) if before else None
    if lost and loss.error_type == "update":
        summaries = [node for node in outputs if node.attributes.get("role") == "summary" and is_window(lost)]
        outputs = summaries or [node for node in outputs if memory_of(node) == memory_of(lost)] or outputs
    elif loss.error_type == "extraction":
        outputs = [node for node in outputs if node.kind in ("fact", "memory")]
    excerpts = [bearing_on(inquiry, need, node) for node in outputs]
    return max(
        excerpts,
        key=lambda each: relevance(need, each.text, matcher) + matcher.cosine(need.statement, each.text),
        default=None,
    )
