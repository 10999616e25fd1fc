"""A person's verdicts on diagnoses, and their export as cases."""

import json
from datetime import UTC, datetime
from typing import Any
from uuid import uuid4

from fastapi import APIRouter, Response
from fastapi.responses import RedirectResponse

from memtrace_plugin.errors import InputError
from memtrace_plugin.graph.schema import Label
from memtrace_plugin.graph.view import EVERYTHING
from memtrace_plugin.store import notes
from memtrace_plugin.store.trace import Trace
from memtrace_studio import queries, story
from memtrace_studio.viewer.drawing import Page, paged, to
from memtrace_studio.viewer.visit import Form, PageNumber, Visiting

router = APIRouter()


@router.post("/label")
def label(visit: Visiting, id: str, form: Form) -> Response:
    trace = visit.trace
    answer = trace.answer(id)
    diagnosis = queries.latest_diagnoses(trace.store, [answer.id]).get(answer.id)
    if diagnosis is None:
        raise InputError("This answer has no verdict yet: diagnose it first.")
    if form.get("error_type") not in story.HEADLINES:
        raise InputError(f"Choose an error type: {', '.join(story.HEADLINES)}.")
    given = Label(
        id=f"label-{uuid4().hex}",
        case=diagnosis.case,
        answer=answer.id,
        scope=answer.scope,
        experiment=answer.experiment,
        created=datetime.now(UTC),
        expected=diagnosis.expected,
        error_type=form["error_type"],
        operation=trace.step(form["operation"]).id if "operation" in form else None,
        note=form.get("note"),
    )
    notes.save(trace.store, [given])
    return RedirectResponse(f"{to('answer', id=answer.id)}#label", 303)


@router.get("/labels")
def labels(visit: Visiting, page: PageNumber = 1) -> Response:
    answers = paged(queries.noted_answers(visit.trace.store, "label", EVERYTHING), page)
    return visit.draw("labels.html", page=Page(_cases(visit.trace, answers.items), page, answers.more))


@router.get("/cases.jsonl")
def export(visit: Visiting) -> Response:
    cases = _cases(visit.trace, queries.noted_answers(visit.trace.store, "label", EVERYTHING))
    lines = "".join(f"{json.dumps(case)}\n" for case in reversed(cases))
    return Response(lines, media_type="application/jsonl", headers={"content-disposition": "attachment"})


def _cases(trace: Trace, answers: list[str]) -> list[dict[str, Any]]:
    """Rows for `memtrace diagnose --cases`, with the verdicts beside them, in the order of `answers`."""
    diagnoses = queries.latest_diagnoses(trace.store, answers)
    places = {name: place for place, name in enumerate(answers)}
    fields = {"case", "answer", "expected", "error_type", "operation", "note", "scope", "experiment"}
    rows = [each.model_dump(include=fields) for each in notes.labels(trace.store, answers=answers)]
    for row in rows:
        row["question"] = diagnoses[row["answer"]].question if row["answer"] in diagnoses else None
    return sorted(rows, key=lambda row: places[row["answer"]])
