"""One operation, laid open: what it read and wrote, what it changed, its prompt, and a retrieval's ranking."""

import json
from dataclasses import dataclass
from typing import Any

from memtrace_plugin.attribution.diagnosis import Diagnosis
from memtrace_plugin.graph.view import Node, Step
from memtrace_plugin.store.trace import Trace
from memtrace_studio.viewer.drawing import PAGE_SIZE, Page, paged
from memtrace_studio.viewer.ranking import Ranking, ranking

_SHOWN_APART = ("request", "reply", "candidates")


@dataclass(frozen=True)
class Inspection:
    step: Step
    blamed: bool
    carriers: set[str]
    """The variables that gave a fact of the diagnosis."""
    inputs: Page[Node]
    outputs: Page[Node]
    rewrites: list[tuple[Node, Node | None]]
    """Each memory that it replaced, with the new version; None if it was removed."""
    ranking: Ranking | None
    prompt: list[tuple[str, str]]
    """Each message's role and text."""
    reply: str
    attributes: dict[str, Any]


def inspect(trace: Trace, step: Step, diagnosis: Diagnosis | None = None, page: int = 1) -> Inspection:
    faults = [fault for fault in (diagnosis.faults if diagnosis else ()) if fault.operation == step.id]
    hops = [hop for path in (diagnosis.paths if diagnosis else ()) for hop in path.hops]
    gave = [*(hop.before for hop in hops), *(hop.after for hop in hops if hop.carried)]
    carriers = {excerpt.variable for excerpt in gave if excerpt}
    lost = [*(fault.before for fault in faults), *(hop.before for hop in hops if hop.operation == step.id)]
    needed = trace.nodes(excerpt.variable for excerpt in lost if excerpt)

    def listed(ids: tuple[str, ...]) -> Page[Node]:
        # An extraction may read a whole session, and the one message that matters must not be on a later page.
        shown = paged(sorted(ids, key=lambda name: name not in carriers), page)
        return Page(trace.nodes(shown.items), page, shown.more)

    return Inspection(
        step=step,
        blamed=bool(faults),
        carriers=carriers,
        inputs=listed(step.inputs),
        outputs=listed(step.outputs),
        rewrites=_rewrites(trace, step),
        ranking=ranking(trace, step, needed) if step.kind == "retrieve" else None,
        prompt=_prompt(trace, step),
        reply=_as_text(step.attributes.get("reply") or ""),
        attributes={name: value for name, value in step.attributes.items() if name not in _SHOWN_APART},
    )


def _rewrites(trace: Trace, step: Step) -> list[tuple[Node, Node | None]]:
    if step.kind not in ("update", "summarize", "delete") and not step.retires:
        return []
    written = [node for node in trace.nodes(step.outputs[:PAGE_SIZE]) if node.kind == "memory"]
    by_key = {node.key: node for node in written if node.key is not None}
    read = trace.nodes((*step.inputs, *step.retires))
    old = [node for node in read if node.kind == "memory" and (node.key in by_key or node.id in step.retires)]
    merged = written[0] if len(written) == 1 else None
    return [(node, by_key.get(node.key or "", merged)) for node in old[:PAGE_SIZE]]


def _prompt(trace: Trace, step: Step) -> list[tuple[str, str]]:
    request = step.attributes.get("request")
    messages = request.get("messages") if isinstance(request, dict) else None
    if isinstance(messages, list) and all(isinstance(message, dict) for message in messages):
        return [(str(each.get("role", "")), _as_text(each.get("content") or each)) for each in messages]
    touched = trace.nodes((*step.inputs, *step.outputs))
    return [("", node.text) for node in touched if node.kind == "prompt"]


def _as_text(content: object) -> str:
    if isinstance(content, list):
        return "\n".join(map(_as_text, content))
    if isinstance(content, dict) and content.get("type") == "text":
        return str(content.get("text"))
    return content if isinstance(content, str) else json.dumps(content, indent=2, ensure_ascii=False)
