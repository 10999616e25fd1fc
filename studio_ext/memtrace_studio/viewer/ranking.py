"""A retrieval's candidates in rank order, on either side of its cut-off."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import chain, repeat

from pydantic import ValidationError

from memtrace_plugin.graph.schema import Candidate, Retrieval
from memtrace_plugin.graph.view import Node, Step
from memtrace_plugin.store.trace import Trace

_MOST_RETURNED = 50
_MOST_CUT = 10


@dataclass(frozen=True)
class Place:
    rank: int | None
    """None for a needed memory that the search did not list."""
    score: float | None
    key: str | None
    memory: Node | None
    cut: str | None
    needed: bool


@dataclass(frozen=True)
class Ranking:
    query: str
    limits: list[str]
    returned: list[Place]
    cut: list[Place]
    unlisted: int
    best: float


def ranking(trace: Trace, step: Step, needed: Sequence[Node]) -> Ranking:
    """`needed` are the memories that it should have returned. They are listed however low they ranked."""
    inputs = trace.inputs(step)
    hits = [node for node in inputs if node.kind not in ("query", "template")]
    needed = [node for node in needed if node.kind != "query"]
    known = {node.key or node.id: node for node in (*needed, *hits)}
    wanted = {node.key or node.id for node in needed}
    recorded = _recorded(step)
    candidates = recorded.candidates or _only(hits, step.attributes.get("scores"))

    returned: list[Place] = []
    cut: list[Place] = []
    for rank, each in enumerate(candidates, start=1):
        side, most = (cut, _MOST_CUT) if each.cut else (returned, _MOST_RETURNED)
        if len(side) < most or each.key in wanted:
            memory = known.get(each.key or "") or _version_then(trace, step, each.key)
            side.append(Place(rank, each.score, each.key, memory, each.cut, each.key in wanted))
    unlisted = len(candidates) - len(returned) - len(cut)
    absent = wanted - {each.key for each in candidates}
    cut += [Place(None, None, key, known[key], "not listed", True) for key in sorted(absent)]

    limits = {"top": recorded.top_k, "threshold": recorded.threshold}
    return Ranking(
        query=next((node.text for node in inputs if node.kind == "query"), ""),
        limits=[f"{name} {value:g}" for name, value in limits.items() if value is not None],
        returned=returned,
        cut=cut,
        unlisted=unlisted,
        best=max([1.0, *(each.score or 0 for each in candidates)]),
    )


def _recorded(step: Step) -> Retrieval:
    # The recorder takes any attributes from an app's own code.
    try:
        return Retrieval.model_validate(step.attributes)
    except ValidationError:
        return Retrieval()


def _only(hits: list[Node], scores: object) -> list[Candidate]:
    """For a search that lists no candidates. A trace file may still give its hits' scores."""
    given = scores if isinstance(scores, list) and all(isinstance(score, int | float) for score in scores) else []
    return [
        Candidate(key=hit.key or hit.id, score=score)
        for hit, score in zip(hits, chain(given, repeat(None)), strict=False)
    ]


def _version_then(trace: Trace, step: Step, key: str | None) -> Node | None:
    """Only the searcher's own memories and shared ones: a filter may have cut another person's."""
    for scope in (step.scope, None) if key else ():
        same = [node for node in trace.family(key or "", scope) if node.experiment == step.experiment]
        for version in reversed(trace.versions(same[0]) if same else []):
            if trace.liveness(version, step) != "unwritten":
                return version
    return None
