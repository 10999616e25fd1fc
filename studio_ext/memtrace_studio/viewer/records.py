"""The pages of one operation or one variable: its text, its versions and what it influenced."""

from fastapi import APIRouter, Response

from memtrace_plugin.attribution.provenance import history as versions
from memtrace_plugin.attribution.provenance import impact as influence
from memtrace_plugin.errors import InputError
from memtrace_plugin.repair.mend import retractions
from memtrace_studio.viewer.drawing import PAGE_SIZE, paged
from memtrace_studio.viewer.inspection import inspect
from memtrace_studio.viewer.visit import PageNumber, Visiting

router = APIRouter()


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
    found = influence.impact(trace, node)
    groups = {
        "Memories": found.memories,
        "Answers": found.answers,
        "Tool calls": found.tool_calls,
        "Memories removed": found.removed,
    }
    return visit.draw(
        "impact.html",
        node=node,
        totals={title: len(touched) for title, touched in groups.items()},
        page=paged(((title, each) for title, touched in groups.items() for each in touched), page),
        truncated=found.truncated,
        mends=retractions(trace, found.tainted, found.steps)[:PAGE_SIZE],
    )
