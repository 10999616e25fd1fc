"""Whether what a search found got as far as the model."""

from collections.abc import Iterator
from functools import lru_cache

from memtrace_plugin.attribution.checks.finding import Flaw, cite, quote
from memtrace_plugin.attribution.checks.reading import (
    Reading,
    hits_of,
    keeps_window,
    onward,
    queries_of,
    stored_by,
    succeeded,
    title,
    turn_of,
    within,
)
from memtrace_plugin.attribution.text.sentences import contains, sentences
from memtrace_plugin.attribution.text.words import terms
from memtrace_plugin.attribution.turn import enclosing
from memtrace_plugin.graph import order
from memtrace_plugin.graph.kinds import WRITE_KINDS
from memtrace_plugin.graph.view import Node, Step
from memtrace_plugin.store.trace import Trace

_DEPTH = 5
"""From a search to a model call: a tool's result, the window, the prompt, and room for two more."""
_ONE_WORD_IN = 12
"""Of a hit's words, that a new layout may leave out. In a short hit, the one missing word is the answer."""
_TELLING_SENTENCE = 4
"""Terms. A shorter sentence, such as a heading, may stand in a prompt by chance."""
_WAIT = "Wait for the search before the first model call. A reply of one step is over before a background search is."


def not_in_prompt(reading: Reading, step: Step) -> Flaw | None:
    hits, missing, calls = _delivery(reading.trace, step)
    if not missing or len(missing) < len(hits):
        return None
    found = "1 memory, and it" if len(hits) == 1 else f"{len(hits)} memories, and none"
    evidence = [cite("retrieved", hit) for hit in hits if hit.scope in (step.scope, None)][:2]
    if not any(order.precedes(step, call) and not order.overlap(step, call) for call in calls):
        return Flaw(f"{title(step)} found {found} came too late for the prompt.", _WAIT, tuple(evidence), "late")
    evidence += [cite("prompt", prompt) for prompt in _shown(reading.trace, calls[-1])[:1]]
    return Flaw(
        f"{title(step)} found {found} {'never reached' if len(hits) == 1 else 'reached'} the prompt.",
        "Put the search's result into the request: see that the prompt's template has a place for it, and that "
        "nothing cuts it out before the call.",
        tuple(evidence),
    )


def cut_from_prompt(reading: Reading, step: Step) -> Flaw | None:
    hits, missing, _ = _delivery(reading.trace, step)
    if not 0 < len(missing) < len(hits):
        return None
    return Flaw(
        f"{title(step)} found {len(hits)} memories, and {len(missing)} of them did not reach the prompt.",
        "If the app keeps only the best hits on purpose, ask the search for that many. If not, give memories more "
        "room in the prompt.",
        tuple(cite(f"hit {hits.index(hit) + 1}", hit) for hit in missing if hit.scope in (step.scope, None))[:2],
    )


def late_search(reading: Reading, step: Step) -> Flaw | None:
    trace = reading.trace
    if step.status != "skipped" or not _for_a_reply(trace, step):
        return None
    if not reading.survey(_first_write) < step.position:
        return None
    asked = (cite("query", query) for query in queries_of(trace, step)[:1])
    return Flaw(
        f"{title(step)} had not finished when the reply was given, so the reply had no memories.",
        _WAIT,
        (quote("reason", step.error or "none was recorded"), *asked),
    )


def _first_write(reading: Reading) -> float:
    """The position from which a search had something to find."""
    writes = (step.position for trace, step in reading.every_step(WRITE_KINDS) if stored_by(trace, step))
    return next(writes, float("inf"))


@lru_cache(maxsize=1)
def _delivery(trace: Trace, step: Step) -> tuple[list[Node], list[Node], list[Step]]:
    """A search's hits, those that no model call was shown, and the calls. With no call, none is missing."""
    hits = [hit for hit in hits_of(trace, step) if hit.size] if succeeded(step) else []
    if not hits or not _for_a_reply(trace, step):
        return hits, [], []
    results = trace.outputs(step)
    if any(reader.kind == "retrieve" for result in results for reader in trace.consumers(result.id)):
        return hits, [], []  # A later search chooses among these, and is judged in its place.
    missing, calls = hits, []
    for call in _calls(trace, step):
        calls.append(call)
        for shown in _shown(trace, call):
            if shown in results or any(_stands_for(result, hits, shown) for result in results):
                return hits, [], calls
            missing = [hit for hit in missing if not contains(shown.text, hit.text)]
        if not missing:
            return hits, [], calls
    for shown in (node for call in calls for node in _shown(trace, call)):
        wording = set(terms(shown.text))
        missing = [hit for hit in missing if not _laid_out_anew(hit, shown, wording)]
    return hits, missing if calls and not _digested(trace, results) else [], calls


def _for_a_reply(trace: Trace, step: Step) -> bool:
    """Not a search that a write or a wider search makes for itself, nor one in a reply that failed."""
    return not any(
        each.kind in WRITE_KINDS or each.kind == "retrieve" or each.status == "failed"
        for each in enclosing(trace, step)[1:]
    )


def _calls(trace: Trace, step: Step) -> Iterator[Step]:
    """The model calls that a search was made for: those that its result or its query leads to, and its turn's."""

    def leads_on(each: Step) -> bool:
        return each.kind != "generate" and (each.kind not in WRITE_KINDS or keeps_window(trace, each))

    def candidates() -> Iterator[Step]:
        yield from onward(trace, trace.outputs(step), _DEPTH, leads_on)
        if span := turn_of(trace, step):
            yield from within(trace, span)
        else:
            queries = [query for query in queries_of(trace, step) if query.kind == "query"]
            yield from onward(trace, queries, 2, lambda each: each.kind == "assemble")

    seen = set()
    for each in candidates():
        if each.kind == "generate" and each not in seen and _shown(trace, each):
            seen.add(each)
            yield each


def _shown(trace: Trace, call: Step) -> list[Node]:
    inputs = [node for node in trace.inputs(call) if node.kind != "template"]
    return [node for node in inputs if node.kind == "prompt"] or inputs


def _stands_for(result: Node, hits: list[Node], shown: Node) -> bool:
    """Whether the search's own rendering of its hits is in the prompt, whole."""
    return contains(shown.text, result.text) and (len(hits) == 1 or not _lists_some(result, hits))


def _lists_some(result: Node, hits: list[Node]) -> bool:
    return 0 < sum(contains(result.text, hit.text) for hit in hits) < len(hits)


def _laid_out_anew(hit: Node, shown: Node, wording: set[str]) -> bool:
    """Whether a hit is in the prompt in part, or with its fields in another order."""
    own = set(terms(hit.text))
    if len(own - wording) <= len(own) // _ONE_WORD_IN:
        return True
    telling = (sentence for sentence in sentences(hit.text) if len(terms(sentence)) >= _TELLING_SENTENCE)
    return any(contains(shown.text, sentence) for sentence in telling)


def _digested(trace: Trace, results: list[Node]) -> bool:
    """Whether a model rewrote the hits on their way, so that their words are not to be expected."""
    readers = (reader for result in results for reader in trace.consumers(result.id))
    return any(each.kind == "summarize" or (each.kind == "other" and "model" in each.attributes) for each in readers)
