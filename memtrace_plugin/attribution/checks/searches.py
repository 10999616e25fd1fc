"""Searches that look in the wrong place, or keep the wrong end of their ranking."""

import json
from collections.abc import Mapping
from dataclasses import dataclass
from itertools import pairwise
from typing import Any

from memtrace_plugin.attribution.checks.finding import Evidence, Flaw, cite, quote
from memtrace_plugin.attribution.checks.reading import (
    Reading,
    hits_of,
    keeps_window,
    queries_of,
    records,
    succeeded,
    title,
)
from memtrace_plugin.attribution.text.sentences import contains
from memtrace_plugin.graph.view import Node, Step
from memtrace_plugin.store.trace import Trace

_MOST_FILTERS = 50


def scope_leak(reading: Reading, step: Step) -> Flaw | None:
    trace = reading.trace
    if step.scope is None:
        return None
    read = hits_of(trace, step) if step.kind == "retrieve" else _from_other_searches(trace, step)
    others = [hit for hit in read if hit.scope not in (step.scope, None)]
    owners = {hit.scope for hit in others}
    foreign = [hit for hit in others if not _same_person(reading, step, hit, alone=len(owners) == 1)]
    if not foreign:
        return None
    # The memory is named and not quoted: a finding is shown beside this user's reply.
    evidence = [Evidence("memory", f"belongs to {hit.scope}", hit.id) for hit in foreign[:3]]
    if step.attributes.get("filter") is not None:
        evidence.append(quote("filter", _spelled(step.attributes["filter"])))
    return Flaw(
        f"{title(step)} gave {step.scope} a memory of {foreign[0].scope}'s.",
        "Filter every search by the id of the user who is being answered, and see that no cache or shared object "
        "carries results from one user to the next.",
        tuple(evidence),
    )


def _from_other_searches(trace: Trace, assemble: Step) -> list[Node]:
    """The memories in a prompt that no search of its own scope vouches for."""
    inputs = trace.inputs(assemble)
    searches = trace.producers(node.id for node in inputs if node.kind == "context" and node.scope != assemble.scope)
    hits = [hit for search in searches.values() for hit in hits_of(trace, search)]
    hits += [node for node in inputs if node.kind == "memory" and node.scope != assemble.scope]
    prompts = trace.outputs(assemble)
    return [hit for hit in hits if hit.scope and any(contains(prompt.text, hit.text) for prompt in prompts)]


def _same_person(reading: Reading, reader: Step, hit: Node, *, alone: bool) -> bool:
    writer = reading.trace.producer(hit.id)
    written = writer.attributes if writer else {}
    if reader.attributes.get("user") and written.get("user"):
        # Two users who share a session are still two.
        return bool(reader.attributes["user"] == written["user"])
    if hit.scope in reading.survey(_linked):
        return True
    # A search by an agent's id leaks nothing while that agent has one user.
    ids = written.get("filter")
    return alone and isinstance(ids, dict) and reader.scope in ids.values()


def _linked(reading: Reading) -> set[str]:
    return reading.trace.linked_scopes(reading.scope, reading.experiment)


@dataclass(frozen=True)
class _Writes:
    """Under which ids a scope was written."""

    filters: list[Mapping[str, Any]]
    """An empty one stands for a write that does not say."""
    found_something: list[tuple[str | None, object]]
    """The space and filter of each search that had a hit."""


def never_written(reading: Reading, step: Step) -> Flaw | None:
    trace = reading.trace
    if step.scope is None or not succeeded(step) or hits_of(trace, step) or step.attributes.get("candidates"):
        return None
    asked, writes = step.attributes.get("filter"), reading.survey(_writes)
    if (step.space, asked) in writes.found_something or any(_selects(asked, ids) for ids in writes.filters):
        return None
    evidence = [cite("query", query) for query in queries_of(trace, step)[:1]]
    evidence += [quote("searched under", _spelled(asked))] if asked else []
    evidence += [quote("written under", _spelled(ids)) for ids in writes.filters[:2]]
    if linked := sorted(reading.survey(_linked)):
        evidence.append(quote("shares a session or user with", ", ".join(linked)))
    where = "ids that no write used" if writes.filters else f"{step.scope}, under which nothing was ever written"
    return Flaw(
        f"{title(step)} searched {where}.",
        "Write and search with the same user, agent and session ids. `memtrace scopes` lists those that hold memories.",
        tuple(evidence),
    )


def _writes(reading: Reading) -> _Writes:
    writes = _Writes([], [])
    for trace, step in reading.every_step(("extract", "add", "update", "retrieve")):
        ids = step.attributes.get("filter")
        if step.kind == "retrieve":
            if hits_of(trace, step) and (step.space, ids) not in writes.found_something:
                writes.found_something.append((step.space, ids))
        elif not keeps_window(trace, step) and ids not in writes.filters:
            writes.filters.append(ids if isinstance(ids, dict) and len(writes.filters) < _MOST_FILTERS else {})
            if not writes.filters[-1]:
                break  # Any search may have meant this one.
    return writes


def _selects(asked: object, written: Mapping[str, Any]) -> bool:
    """Only ids are compared. A write does not record the metadata that a filter may also test."""
    if not written or not isinstance(asked, dict):
        return True
    ids = {name: value for name, value in asked.items() if name.endswith("_id") and isinstance(value, str)}
    return all(value == "*" or written.get(name) == value for name, value in ids.items())


def inverted_threshold(reading: Reading, step: Step) -> Flaw | None:
    candidates = records(step.attributes.get("candidates"))
    scores = [each["score"] for each in candidates if isinstance(each.get("score"), int | float)]
    if len(scores) < max(2, len(candidates)):
        return None
    rising = scores[0] < scores[-1] and all(one <= other for one, other in pairwise(scores))
    if not rising or candidates[0].get("cut") != "threshold" or candidates[-1].get("cut") == "threshold":
        return None
    return Flaw(
        f"{title(step)} cut its best candidate and kept its worst: the scores are distances, read as similarities.",
        "Turn the store's distances into similarities before the threshold is applied, or use a cosine index.",
        (
            quote("scores, best first", ", ".join(f"{score:.3g}" for score in scores[:10])),
            quote("threshold", step.attributes.get("threshold")),
        ),
    )


def _spelled(ids: object) -> str:
    return json.dumps(ids, ensure_ascii=False)
