"""The pages of one operation or one variable: its text, its versions and what it influenced."""

from dataclasses import dataclass

from fastapi import APIRouter, Response

from memtrace_plugin.attribution.provenance import history as versions
from memtrace_plugin.attribution.provenance import impact as influence
from memtrace_plugin.errors import InputError
from memtrace_plugin.repair.mend import Mend, retractions
from memtrace_plugin.store.trace import Trace
from memtrace_studio.viewer.drawing import PAGE_SIZE, paged
from memtrace_studio.viewer.inspection import inspect
from memtrace_studio.viewer.visit import PageNumber, Visiting

router = APIRouter()


@dataclass(frozen=True)
class _Touched:
    group: str
    variable: str
    through: str
    via: str
    live: bool | None


@dataclass(frozen=True)
class _Influence:
    """An impact by ids, so that it can outlive its connection."""

    touched: list[_Touched]
    totals: dict[str, int]
    truncated: bool
    mends: list[Mend]


@router.get("/step")
def step(visit: Visiting, id: str, page: PageNumber = 1) -> Response:
    trace = visit.trace
    found = trace.step(id)
    return visit.draw(
        "step.html",
        inspection=inspect(trace, found, page=page),
        parent=next(iter(trace.steps([found.parent] if found.parent else [])), None),
        children=paged(trace.children(found.id), page),
    )


@router.get("/variable")
def variable(visit: Visiting, id: str, page: PageNumber = 1) -> Response:
    trace = visit.trace
    node = trace.resolve(id)
    readers = paged(trace.some_consumers(node.id, page * PAGE_SIZE + 1), page)
    return visit.draw("variable.html", node=node, writer=trace.producer(node.id), page=readers)


@router.get("/history")
def history(visit: Visiting, id: str, page: PageNumber = 1) -> Response:
    node = visit.trace.resolve(id)
    if node.kind != "memory":
        raise InputError(f"Only a memory has versions, and this is a variable of the kind {node.kind}.")
    revisions = versions.history(visit.trace, node, last=page * PAGE_SIZE + 1)
    return visit.draw("history.html", node=node, page=paged(reversed(revisions), page))


@router.get("/impact")
def impact(visit: Visiting, id: str, page: PageNumber = 1) -> Response:
    trace = visit.trace
    node = trace.resolve(id)
    found = visit.outcome("impact", "Following it…", lambda own: _influence(own, node.id))
    return visit.draw("impact.html", node=node, found=found, page=paged(found.touched, page), trace=trace)


def _influence(trace: Trace, variable: str) -> _Influence:
    found = influence.impact(trace, trace.node(variable))
    groups = {
        "Memories": found.memories,
        "Answers": found.answers,
        "Tool calls": found.tool_calls,
        "Memories removed": found.removed,
    }
    touched = [
        _Touched(title, each.node.id, each.step.name or each.step.kind, each.via.id, each.live)
        for title, members in groups.items()
        for each in members
    ]
    mends = retractions(trace, found.tainted, found.steps)[:PAGE_SIZE]
    return _Influence(touched, {title: len(members) for title, members in groups.items()}, found.truncated, mends)
