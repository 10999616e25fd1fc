"""Work that failed or never ran, while the app went on as if it had been done."""

import re
from datetime import timedelta

from memtrace_plugin.attribution.checks.finding import Evidence, Flaw, cite, quote
from memtrace_plugin.attribution.checks.reading import Reading, keeps_window, succeeded, title
from memtrace_plugin.attribution.turn import enclosing
from memtrace_plugin.graph import order
from memtrace_plugin.graph.kinds import WRITE_KINDS
from memtrace_plugin.graph.view import Node, Step
from memtrace_plugin.store.trace import Trace

_MEMORY_KINDS = WRITE_KINDS | {"retrieve"}
_RETRIES_WITHIN = 20
"""Later operations of the scope."""
_SEARCH_RETRIED_WITHIN = timedelta(minutes=1)
_PARTICULARS = re.compile(r"(?<!\w)'[^']*'|\"[^\"]*\"|[\w-]*\d[\w-]*")


def hidden_failure(reading: Reading, step: Step) -> Flaw | None:
    if step.status != "failed":
        return None
    trace = reading.trace
    if not _serves_memory(trace, step) or _reply_failed(trace, step) or _made_good(reading, step):
        return None
    if any(child.status == "failed" and _serves_memory(trace, child) for child in trace.children(step.id)):
        return None  # The error began further in, and is reported there.
    evidence = [quote("error", step.error or "none was recorded"), *_given(trace, step)]
    if (reply := step.attributes.get("reply")) is not None:
        evidence.append(quote("model's reply", reply))
    if step.kind == "retrieve":
        outcome, mistaken_for = "so nothing was recalled", "a search that found nothing"
    elif step.kind in WRITE_KINDS:
        outcome, mistaken_for = "and no later write made up for it", "a message with nothing to remember"
    else:
        outcome, mistaken_for = "and the work went on without it", "success"
    return Flaw(
        f"{title(step)} failed, {outcome}.",
        f"Fix the error's cause. Retry or raise it where it is caught, so that it cannot pass for {mistaken_for}.",
        tuple(evidence),
        _kind_of(step.error),
    )


def write_never_ran(reading: Reading, step: Step) -> Flaw | None:
    trace = reading.trace
    if step.status != "skipped" or _reply_failed(trace, step) or _made_good(reading, step):
        return None
    return Flaw(
        f"{title(step)} was due and never ran to its end, so this was not stored.",
        "Remove that reason, and store the message again. The usual two are a streamed reply that is not read to its "
        "very end, and a background write that nobody waits for.",
        (quote("reason", step.error or "none was recorded"), *_given(trace, step)),
        _kind_of(step.error),
    )


def _serves_memory(trace: Trace, step: Step) -> bool:
    """A reply's own model call and its tools fail in plain view, unless a memory operation ran them."""
    if step.kind in _MEMORY_KINDS:
        return True
    if step.kind in ("generate", "judge") or step.attributes.get("turn") or step.attributes.get("tool"):
        holder = next((each for each in enclosing(trace, step) if each.kind in _MEMORY_KINDS), None)
        # One that went on to give its result has recovered, and one that failed speaks for itself.
        return holder is not None and holder.status == "empty"
    return True


def _reply_failed(trace: Trace, step: Step) -> bool:
    """Then the app saw an error. An agent that a write runs inside itself is not the app's reply."""
    outermost = enclosing(trace, step)[-1]
    return outermost is not step and outermost.status == "failed" and bool(outermost.attributes.get("turn"))


def _made_good(reading: Reading, step: Step) -> bool:
    """Whether a later attempt was given all that this one was, and succeeded."""
    trace = reading.trace
    given = {node.digest for node in _material(trace, step)}
    kinds = {"extract", "add"} if step.kind in ("extract", "add") else {step.kind}
    for later in reading.steps(kinds, after=step.position, limit=_RETRIES_WITHIN):
        if not succeeded(later) or later.space != step.space or keeps_window(trace, later) != keeps_window(trace, step):
            continue
        same_work = given <= {node.digest for node in _material(trace, later)} and bool(given)
        if same_work and (step.kind in WRITE_KINDS or _in_time(trace, step, later)):
            return True
    return False


def _in_time(trace: Trace, failed: Step, retry: Step) -> bool:
    """The same question on another day is no retry, and neither is a search after the answer."""
    if retry.parent != failed.parent or retry.name != failed.name:
        return False
    if not (failed.ended and retry.started) or retry.started - failed.ended > _SEARCH_RETRIED_WITHIN:
        return False
    return all(order.precedes(retry, user) for users in trace.consumers_of(failed.outputs).values() for user in users)


def _material(trace: Trace, step: Step) -> list[Node]:
    kinds = ("query", "message") if step.kind == "retrieve" else ("message", "fact", "other", "memory")
    return [node for node in trace.inputs(step) if node.kind in kinds]


def _given(trace: Trace, step: Step) -> list[Evidence]:
    said = [node for node in _material(trace, step) if node.kind != "memory" and node.scope in (step.scope, None)]
    return [cite(node.kind if node.kind != "other" else "input", node) for node in said[-2:]]


def _kind_of(error: str | None) -> str:
    """An error less its ids, numbers and quotations, which differ from one time to the next."""
    return _PARTICULARS.sub("#", (error or "")[:1000])[:120]
