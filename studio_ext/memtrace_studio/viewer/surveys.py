"""The pages that look over the whole trace: the findings of `check`, and search."""

from dataclasses import dataclass

from fastapi import APIRouter, Response

from memtrace_plugin.attribution.checks.api import RULES, check
from memtrace_plugin.attribution.provenance.search import search as search_trace
from memtrace_plugin.cli.options import moment
from memtrace_plugin.errors import InputError
from memtrace_plugin.store.trace import Trace
from memtrace_studio.viewer.drawing import paged
from memtrace_studio.viewer.visit import PageNumber, Visiting

router = APIRouter()

_KINDS = ("message", "memory", "fact", "answer", "query")
_MATCHES = 200


@dataclass(frozen=True)
class _Found:
    variable: str
    excerpt: str
    live: bool | None


@router.get("/findings")
def findings(visit: Visiting, page: PageNumber = 1) -> Response:
    selection = visit.selection
    found = visit.outcome("check", "Checking the trace…", lambda trace: check(trace, selection))
    errors = sum(finding.severity == "error" for finding in found)
    return visit.draw(
        "findings.html", page=paged(found, page), rules=RULES, errors=errors, warnings=len(found) - errors
    )


@router.get("/search")
def search(visit: Visiting, page: PageNumber = 1) -> Response:
    words, kind, selection = visit.words, visit.query.get("kind"), visit.selection
    live_at = moment("Live at", visit.query.get("live"), end_of_day=True)
    if kind not in (None, *_KINDS):
        raise InputError(f"There is no kind {kind!r} to search: choose one of {', '.join(_KINDS)}.")
    if live_at and kind not in (None, "memory"):
        raise InputError("Only a memory is live or not: clear Kind or Live at.")
    # Facts and queries mostly repeat memories and messages.
    kinds = [kind] if kind else ["memory"] if live_at else ["message", "memory", "answer"]

    def look(trace: Trace) -> list[_Found]:
        matches = search_trace(trace, words, selection, kinds, live_at, _MATCHES)
        return [_Found(match.node.id, match.excerpt, match.live) for match in matches]

    shown = paged(visit.outcome("search texts", "Searching…", look) if words or live_at else [], page)
    nodes = {node.id: node for node in visit.trace.nodes(each.variable for each in shown.items)}
    return visit.draw("search.html", page=shown, nodes=nodes, kinds=_KINDS)
