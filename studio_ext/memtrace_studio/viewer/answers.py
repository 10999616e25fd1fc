"""The list of answers, with its filters and its search."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass

from fastapi import APIRouter, Response

from memtrace_plugin.attribution.provenance.search import search
from memtrace_plugin.errors import InputError
from memtrace_plugin.graph.view import Node, Selection, Step
from memtrace_plugin.store import notes
from memtrace_plugin.store.location import locate
from memtrace_plugin.store.trace import Trace
from memtrace_studio import queries, story
from memtrace_studio.viewer.drawing import PAGE_SIZE, Page, paged
from memtrace_studio.viewer.visit import PageNumber, Visit, Visiting

router = APIRouter()

_VERDICTS = ("diagnosed", "labelled", *story.HEADLINES)
_MATCHES = 200
_BATCH = 100
_STEPS_TO_AN_ANSWER = 4
_READERS = 8


@dataclass(frozen=True)
class Row:
    answer: Node
    question: str
    verdict: str | None
    labelled: bool
    judged_wrong: bool


@router.get("/")
def index(visit: Visiting, page: PageNumber = 1) -> Response:
    if not visit.has_store or not visit.trace.answers(limit=1):
        return visit.draw("welcome.html", location=locate(visit.site.store), pulse=visit.pulse)
    listed = rows(visit.trace, _chosen(visit, page))
    return visit.draw("answers.html", page=listed, verdicts=_VERDICTS, pulse=visit.pulse)


@router.get("/pulse")
def pulse(visit: Visiting) -> dict[str, str]:
    return {"pulse": visit.pulse}


def rows(trace: Trace, page: Page[Node]) -> Page[Row]:
    ids = [answer.id for answer in page.items]
    trace.producers(ids)
    readers = trace.consumers_of(ids)
    diagnoses = queries.latest_diagnoses(trace.store, ids)
    labelled = {label.answer for label in notes.labels(trace.store, answers=ids)}

    def row(answer: Node) -> Row:
        diagnosis, asked = diagnoses.get(answer.id), trace.question(answer)
        question = asked.text if asked else diagnosis.question if diagnosis else ""
        wrong = any(_rejects(step) for step in readers[answer.id])
        return Row(answer, question, diagnosis.error_type if diagnosis else None, answer.id in labelled, wrong)

    return Page([row(answer) for answer in page.items], page.number, page.more)


def _rejects(step: Step) -> bool:
    return step.kind == "judge" and step.attributes.get("correct") is False


def _chosen(visit: Visit, page: int) -> Page[Node]:
    trace, selection, words, verdict = visit.trace, visit.selection, visit.words, visit.query.get("verdict")
    if verdict not in (None, *_VERDICTS):
        raise InputError(f"There is no verdict {verdict!r}: choose one of {', '.join(_VERDICTS)}.")
    ids = None
    if words:
        ids = visit.outcome("search answers", "Searching…", lambda own: _matching(own, words, selection))
    if verdict:
        noted = queries.noted_answers(trace.store, "label" if verdict == "labelled" else "diagnosis", selection)
        ids = noted if ids is None else sorted(set(ids).intersection(noted), key=ids.index)
    if ids is None:
        found = trace.answers(selection, newest=True, limit=PAGE_SIZE + 1, offset=(page - 1) * PAGE_SIZE)
        return paged(found, page, skipped=True)
    shown = paged(_of_type(trace, ids, verdict) if verdict in story.HEADLINES else ids, page)
    return Page(trace.nodes(shown.items), page, shown.more)


def _of_type(trace: Trace, ids: Sequence[str], error_type: str | None) -> Iterator[str]:
    for start in range(0, len(ids), _BATCH):
        batch = ids[start : start + _BATCH]
        found = queries.latest_diagnoses(trace.store, batch)
        yield from (name for name in batch if name in found and found[name].error_type == error_type)


def _matching(trace: Trace, words: str, selection: Selection) -> list[str]:
    """The answers that hold these words, or whose questions do, best first."""
    matches = search(trace, words, selection, kinds=("answer", "message", "query"), limit=_MATCHES)
    found = (answer for match in matches for answer in answers_to(trace, match.node))
    return list(dict.fromkeys(answer.id for answer in found))


def answers_to(trace: Trace, node: Node) -> Iterable[Node]:
    """An answer itself, or the answers to a question."""
    if node.kind == "answer":
        return [node]
    frontier = [node]
    for _ in range(_STEPS_TO_AN_ANSWER):
        steps = [step for each in frontier[:_READERS] for step in trace.some_consumers(each.id, _READERS)]
        frontier = trace.nodes(name for step in steps if step.kind != "extract" for name in step.outputs)
        answers = [each for each in frontier if each.kind == "answer"]
        if found := [each for each in answers if (asked := trace.question(each)) and asked.digest == node.digest]:
            return found
        frontier = [each for each in frontier if each.kind != "answer"]
    return []
