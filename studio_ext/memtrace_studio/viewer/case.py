"""One answer: mark it wrong, and read its diagnosis."""

from typing import Any

from fastapi import APIRouter, Response
from fastapi.responses import RedirectResponse

from memtrace_plugin.attribution.diagnosis import Case, Diagnosis
from memtrace_plugin.attribution.provenance.why import why
from memtrace_plugin.errors import InputError
from memtrace_plugin.graph.view import Node
from memtrace_plugin.repair.mend import mends
from memtrace_plugin.store import notes
from memtrace_plugin.store.trace import Trace
from memtrace_studio import queries, story
from memtrace_studio.viewer.drawing import to
from memtrace_studio.viewer.inspection import inspect
from memtrace_studio.viewer.visit import Form, Visiting

router = APIRouter()


@router.get("/answer")
def answer(visit: Visiting, id: str, step: str | None = None, variable: str | None = None) -> Response:
    trace = visit.trace
    node = trace.answer(id)
    # Asked before the store is, so that a job that ends in between is not taken for one that stored nothing.
    job = visit.site.jobs.get(_job_name(node))
    running = _job_name(node) if job and not job.future.done() else None
    failure = job.future.exception() if job and not running else None
    diagnosis = queries.latest_diagnoses(trace.store, [node.id]).get(node.id)
    asked = trace.question(node)
    return visit.draw(
        "answer.html",
        answer=node,
        question=diagnosis.question if diagnosis else asked.text if asked else "",
        expected=diagnosis.expected if diagnosis else _recorded_expectation(trace, node),
        running=running,
        pulse=visit.pulse,
        failure=failure and (str(failure) if isinstance(failure, InputError) else "The server's log says why."),
        diagnosis=None if running else diagnosis,
        **_verdict(trace, diagnosis),
        **_detail(trace, node, diagnosis, step, variable),
    )


@router.post("/diagnose")
def diagnose(visit: Visiting, id: str, form: Form) -> Response:
    node, studio = visit.trace.answer(id), visit.site.studio
    if "expected" not in form:
        raise InputError("Type what the answer should have been.")
    earlier = queries.latest_diagnoses(visit.trace.store, [node.id]).get(node.id)
    case = Case(
        answer=node.id,
        expected=form["expected"],
        case=earlier.case if earlier else None,
        question=form.get("question") or (earlier.question if earlier else None),
    )
    visit.site.start(_job_name(node), lambda trace: _diagnose(trace, case, studio))
    return RedirectResponse(to("answer", id=node.id), 303)


@router.get("/job")
def job(visit: Visiting, name: str) -> dict[str, bool]:
    found = visit.site.jobs.get(name)
    return {"running": bool(found and not found.future.done())}


def _job_name(answer: Node) -> str:
    return f"diagnose {answer.id}"


def _diagnose(trace: Trace, case: Case, studio: str | None) -> None:
    # These take a second to import, which a reader of stored diagnoses need not wait for.
    from memtrace_plugin.attribution.batches import diagnose_all
    from memtrace_plugin.attribution.model.options import ModelOptions
    from memtrace_studio.publish import post

    (result,) = diagnose_all(trace.store, [case], ModelOptions())
    if not isinstance(result, Diagnosis):
        raise InputError(result.reason)
    if studio:
        post(studio, trace, [result])


def _recorded_expectation(trace: Trace, answer: Node) -> str:
    judges = [step for step in trace.consumers(answer.id) if step.kind == "judge"]
    return next((node.text for step in reversed(judges) for node in trace.inputs(step) if node.kind == "expected"), "")


def _verdict(trace: Trace, diagnosis: Diagnosis | None) -> dict[str, Any]:
    if diagnosis is None:
        return {}
    labels = [each for each in notes.labels(trace.store, answers=[diagnosis.answer]) if each.case == diagnosis.case]
    on_paths = [stage.operation for path in diagnosis.paths for stage in story.stages(diagnosis, path)]
    suspects = [*(fault.operation for fault in (*diagnosis.faults, *diagnosis.alternatives)), *on_paths]
    return {
        "label": labels[-1] if labels else None,
        "suspects": trace.steps(filter(None, suspects)),
        "mends": mends(trace, diagnosis),
    }


def _detail(
    trace: Trace, answer: Node, diagnosis: Diagnosis | None, step: str | None, variable: str | None
) -> dict[str, Any]:
    """What stands under the path: the chosen step or text, else the faulty step, else the answer's sources."""
    shown: dict[str, Any] = {"inspection": None, "variable": None, "selected": None}
    if variable and variable != answer.id:
        chosen = {"variable": trace.node(variable), "writer": trace.producer(variable)}
        return shown | chosen | {"selected": {"variable": variable}}
    blamed = trace.steps([diagnosis.operation]) if diagnosis and diagnosis.operation and not variable else []
    if inspected := trace.step(step) if step else next(iter(blamed), None):
        return shown | {"inspection": inspect(trace, inspected, diagnosis), "selected": {"step": inspected.id}}
    return shown | {"why": why(trace, answer), "selected": {"variable": variable}}
