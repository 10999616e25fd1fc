"""The panel: the proxy, and the two views by which the dock follows Studio's run and reply."""

from collections.abc import Iterable
from typing import Annotated

from fastapi import APIRouter, Query, Response
from fastapi.responses import RedirectResponse
from starlette.applications import Starlette

from memtrace_plugin.errors import InputError
from memtrace_plugin.graph.view import Node
from memtrace_plugin.store.location import locate
from memtrace_plugin.store.trace import Trace
from memtrace_studio import queries, runs
from memtrace_studio.client import Reply, Studio, StudioError
from memtrace_studio.panel.proxy import create_proxy
from memtrace_studio.viewer.answers import answers_to, rows
from memtrace_studio.viewer.app import create_viewer
from memtrace_studio.viewer.drawing import paged, to
from memtrace_studio.viewer.visit import PageNumber, Visit, Visiting

_router = APIRouter()


def create_panel(store: str, studio: str) -> Starlette:
    viewer = create_viewer(store, studio)
    viewer.include_router(_router)
    return create_proxy(studio, viewer)


@_router.get("/run")
def run(visit: Visiting, id: str, open: str | None = None, page: PageNumber = 1) -> Response:
    """The run's answers, newest first. With `open`, its latest verdict if it has one."""
    spoken = _spoken(visit.trace, id, reversed(_replies(visit, id).values())) if visit.has_store else []
    answers = [node for node in spoken if node.kind == "answer"]
    if open and answers:
        diagnosed = queries.latest_diagnoses(visit.trace.store, [answer.id for answer in answers])
        if latest := next((answer for answer in answers if answer.id in diagnosed), None):
            return RedirectResponse(to("answer", id=latest.id), 303)
    listed = rows(visit.trace, paged(answers, page)) if answers else paged([], page)
    site = {"location": locate(visit.site.store), "studio": visit.site.studio}
    return visit.draw("run.html", page=listed, pulse=visit.pulse, **site)


@_router.get("/reply")
def reply(visit: Visiting, run: str, reply: Annotated[list[str], Query()]) -> dict[str, str | None]:
    """The page for a clicked question or answer, whose id is one of `reply`."""
    clicked = [found for name, found in _replies(visit, run).items() if name in reply]
    answers = (answer for node in _spoken(visit.trace, run, clicked) for answer in answers_to(visit.trace, node))
    return {"page": next((to("answer", id=answer.id) for answer in answers), None)}


def _replies(visit: Visit, run: str) -> dict[str, Reply]:
    try:
        transcript = Studio(visit.site.studio or "").transcript(run)
    except StudioError as error:
        raise InputError(f"{error}.") from None
    return transcript.replies if transcript else {}


def _spoken(trace: Trace, run: str, replies: Iterable[Reply]) -> list[Node]:
    """A message that we pushed names its variable. The id of one that the host pushed is its variable's key."""
    named = {message: runs.variable_of(run, message) for reply in replies for message in reversed(reply.messages)}
    trace.nodes(filter(None, named.values()))
    found = (
        trace.nodes([variable]) if variable else trace.find_nodes(kinds=["answer", "message"], key=message, limit=1)
        for message, variable in named.items()
    )
    return [node for nodes in found for node in nodes]
