"""Says how an operation lost a fact, and what to change."""

import json
from collections.abc import Sequence
from typing import Any

from memtrace_plugin.attribution.cut import Loss
from memtrace_plugin.attribution.diagnosis import FactPath, Fault, Origin
from memtrace_plugin.attribution.evidence import SPOKEN
from memtrace_plugin.attribution.inquiry import Inquiry
from memtrace_plugin.attribution.local.matching import without, wording
from memtrace_plugin.attribution.phrases import phrase
from memtrace_plugin.attribution.turn import WRITES, enclosing, is_window
from memtrace_plugin.graph.view import Node, Step
from memtrace_plugin.terminal import one_line

_CUTS = ("threshold", "filter", "expired", "rerank", "duplicate")
_MOST_CHARACTERS_A_TOKEN = 8
"""Twice that of English prose. A server that counts fewer tokens than this allows did not read all that was sent."""
_UNNAMED = {
    "extract": "the extraction",
    "add": "the write",
    "update": "an update",
    "delete": "a deletion",
    "summarize": "a summary step",
    "retrieve": "the search",
    "assemble": "the step that built the prompt",
}


def fault_of(
    inquiry: Inquiry,
    loss: Loss,
    lost: Sequence[FactPath],
    probability: float,
    *,
    origin: Origin | None = None,
    others_arrived: bool = False,
) -> Fault:
    """`lost` are the paths of the facts that ended in this loss."""
    step = inquiry.trace.step(loss.operation) if loss.operation else None
    path = max(lost, key=lambda each: each.probability)
    last = path.hops[-1] if path.hops else None
    before, after = (
        (last.before, last.after) if last and not last.carried else ((last and last.after) or path.said, None)
    )
    held = inquiry.trace.node(before.variable) if before else None
    match loss.error_type:
        case "extraction":
            mechanism = _extraction(inquiry, step, held, origin)
        case "update" if step and before:
            mechanism = _update(inquiry, step, path)
        case "retrieval":
            mechanism = _retrieval(inquiry, step, held, origin, others_arrived)
        case "response":
            mechanism = _response(step, origin)
        case other:
            mechanism = {"deletion": "deleted", "judge": "acceptable", "update": "overwritten"}.get(other, "never said")
    facts = tuple(each.fact for each in lost)
    fault = worded(inquiry, loss, mechanism, facts, held)
    return fault.model_copy(update={"probability": min(1.0, probability), "before": before, "after": after})


def worded(
    inquiry: Inquiry, loss: Loss, mechanism: str, facts: Sequence[str], held: Node | None = None, missing: str = ""
) -> Fault:
    step = inquiry.trace.step(loss.operation) if loss.operation else None
    values: dict[str, object] = {"fact": " and ".join(f'"{one_line(fact, 80)}"' for fact in facts), "missing": missing}
    values |= _about(inquiry, step, held) if step else {"step": "the app", "prompt": "", "limits": ""}
    explanation, advice = (phrase(loss.error_type, mechanism, part, **values) for part in ("explanation", "advice"))
    if step and _is_plain_call(inquiry, step) and mechanism in ("omitted", "overwritten", "blurred", "deleted"):
        advice = phrase(loss.error_type, "no prompt", **values)
    opens_with_name = step and step.name and explanation.startswith(step.name)
    return Fault(
        error_type=loss.error_type,
        operation=loss.operation,
        mechanism=mechanism,
        explanation=explanation if opens_with_name else explanation[0].upper() + explanation[1:],
        advice=advice,
        facts=tuple(facts),
    )


def _is_plain_call(inquiry: Inquiry, step: Step) -> bool:
    """Whether a recorded step ran with no model to decide it. An imported one may just not say."""
    inputs = inquiry.trace.inputs(step)
    deciders = [
        *enclosing(inquiry.trace, step),
        *inquiry.trace.producers(each.id for each in inputs if each.kind in ("fact", "other")).values(),
    ]
    decided = any(
        each.kind in ("extract", "generate") or {"model", "request"} & each.attributes.keys() for each in deciders
    )
    return step.run is not None and not decided and not any(each.kind == "template" for each in inputs)


def _extraction(inquiry: Inquiry, step: Step | None, held: Node | None, origin: Origin | None) -> str:
    if step is None or step.status == "skipped" or step.attributes.get("turn"):
        return "never ran"
    if _error(inquiry, step):
        return "hidden error"
    if not inquiry.turn.follows(step) or (held and held.kind == "memory" and held.producer == step.id):
        return "late write"
    if origin and origin.operation == step.id and origin.mechanism in ("invented", "misattributed"):
        return origin.mechanism
    if held and held.kind not in SPOKEN and not is_window(held):
        return "not stored"
    wrote = any(node.kind in ("fact", "memory") for node in inquiry.trace.outputs(step))
    return "omitted" if wrote else "nothing extracted"


def _update(inquiry: Inquiry, step: Step, path: FactPath) -> str:
    before, after = path.hops[-1].before, path.hops[-1].after
    if step.kind == "summarize":
        names = {path.said.variable, path.said.key} if path.said else set()
        removed, covered = (step.attributes.get(name) for name in ("removed", "covered"))
        unseen = (
            isinstance(removed, list)
            and isinstance(covered, list)
            and any(name in removed and name not in covered for name in names)
        )
        return "uncovered" if unseen else "summarized"
    if before is None or after is None:
        return "overwritten"
    held = inquiry.trace.node(before.variable)
    if is_window(held) or held.kind in SPOKEN or (inquiry.lineage.is_long(held) and "\n" in held.text):
        return "evicted"
    old, new = wording(before.text), wording(after.text)
    brought = without(new, old)
    is_news = any(word.exact for word in brought.values()) or len(brought) > len(new) / 2
    return "overwritten" if is_news else "blurred"


def _retrieval(
    inquiry: Inquiry, step: Step | None, held: Node | None, origin: Origin | None, others_arrived: bool
) -> str:
    turn = inquiry.turn
    if step is None:
        return "never searched"
    if step.status == "failed":
        return "hidden error"
    if step.kind != "retrieve":
        if held and (is_window(held) or held.kind in SPOKEN):
            return "truncated"
        return "dropped" if held and held.id in turn.nodes else "never searched"
    if step.status == "skipped" or turn.is_late(step):
        return "late"
    cut = _candidate(step, held)[1].get("cut")
    if held and held.id in turn.nodes:
        return str(cut) if cut in _CUTS else "dropped"
    if held and held.scope not in (None, step.scope):
        return "scope"
    if cut in _CUTS:
        return str(cut)
    if not cut and held and _other_ids(inquiry, step, held):
        return "scope"
    if not cut and _had_room(inquiry, step):
        return "filter" if step.attributes.get("filter") else "unreturned"
    if origin and origin.mechanism == "stale":
        return "stale"
    return "partial" if others_arrived else "rank"


def _other_ids(inquiry: Inquiry, search: Step, held: Node) -> dict[str, Any]:
    """The filter under which a memory was written, if the search asked for a value that it lacks."""
    around = enclosing(inquiry.trace, inquiry.trace.producer(held.id))
    written = next((each.attributes["filter"] for each in around if "filter" in each.attributes), None)
    asked = search.attributes.get("filter")
    if not (isinstance(written, dict) and isinstance(asked, dict)):
        return {}
    return (
        written if any(isinstance(value, str) and written.get(name) != value for name, value in asked.items()) else {}
    )


def _had_room(inquiry: Inquiry, search: Step) -> bool:
    """Whether a search returned fewer hits than it may, so that rank cannot be why it missed one."""
    hits = [node for node in inquiry.trace.inputs(search) if node.kind != "query"]
    return len(hits) < (search.attributes.get("top_k") or 1)


def _response(step: Step | None, origin: Origin | None) -> str:
    if step and step.status == "failed":
        return "hidden error"
    counted, sent = _sizes(step) if step else (0, 0)
    if counted and sent > 1000 and sent > counted * _MOST_CHARACTERS_A_TOKEN:
        return "input cut"
    return origin.mechanism if origin and origin.mechanism in ("stale", "repeated") else "ignored"


def _error(inquiry: Inquiry, step: Step) -> str:
    """Why a write failed, be it the step itself, one inside it or the write that it is a part of."""
    around = [each for each in enclosing(inquiry.trace, step) if each is step or each.kind in WRITES]
    inside = [] if step.outputs else inquiry.trace.children(step.id)
    failed = [each for each in (*around, *inside) if each.status == "failed"]
    return one_line(failed[0].error or "no reason was recorded.", 200) if failed else ""


def _sizes(step: Step) -> tuple[int, int]:
    """The tokens that the server counted, and the characters of text in the request."""
    usage, request = step.attributes.get("usage") or {}, step.attributes.get("request") or {}
    sent = 0
    for message in request.get("messages") or ():
        content = message.get("content") if isinstance(message, dict) else None
        blocks = content if isinstance(content, list) else [{"text": content}]
        sent += sum(
            len(block["text"]) for block in blocks if isinstance(block, dict) and isinstance(block.get("text"), str)
        )
    return usage.get("input_tokens") or 0, sent


def _candidate(step: Step, held: Node | None) -> tuple[int, dict[str, Any]]:
    """A memory's rank in a search and what the search recorded of it, or 0 and nothing."""
    names = (held.key or held.id,) if held and step.kind == "retrieve" else ()
    ranked = enumerate(step.attributes.get("candidates") or () if names else (), 1)
    return next(((rank, each) for rank, each in ranked if each.get("key") in names), (0, {}))


def _about(inquiry: Inquiry, step: Step, held: Node | None) -> dict[str, object]:
    """What the sentences may say of an operation."""
    attributes, (rank, candidate) = step.attributes, _candidate(step, held)
    settings = attributes["settings"] if isinstance(attributes.get("settings"), dict) else {}
    top_k, threshold = attributes.get("top_k"), attributes.get("threshold")
    notes = []
    if rank:
        score = candidate.get("score")
        notes.append(f"It ranked {rank}" + (f" with a score of {score:.2f}" if isinstance(score, float) else ""))
    if candidate.get("cut") == "threshold" and threshold is not None:
        notes.append(f"the threshold is {threshold}")
    elif top_k:
        notes.append(f"{'the' if rank else 'The'} search keeps the top {top_k}")
    templates = [
        node.attributes.get("setting")
        for each in enclosing(inquiry.trace, step)[:2]
        for node in inquiry.trace.inputs(each)
        if node.kind == "template" and node.attributes.get("setting")
    ]
    counted, sent = _sizes(step)
    other_ids = _other_ids(inquiry, step, held) if held else {}
    return {
        "step": step.name or _UNNAMED.get(step.kind, "the next step"),
        "error": _error(inquiry, step),
        "prompt": f" That prompt is set by {templates[0]}." if templates else "",
        "limits": f" See {', '.join(map(str, settings.values()))}." if settings else "",
        "rank": f" {'; '.join(notes)}." if notes else "",
        "raise_top_k": f"Raise {settings.get('top_k', 'top_k')}" + (f" to {rank} or more" if rank else ""),
        "threshold": settings.get("threshold", "the threshold"),
        "filter": f" The filter was {_json(attributes['filter'])}." if "filter" in attributes else "",
        "written": _json(other_ids or (held and held.scope)),
        "searched": _json(attributes["filter"] if other_ids else step.scope),
        "counted": f"{counted:,}",
        "sent": f"{sent:,}",
    }


def _json(value: object) -> str:
    return json.dumps(value, ensure_ascii=False)
