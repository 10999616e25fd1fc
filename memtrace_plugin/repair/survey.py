"""Gathering a report from a store: its diagnoses, verdicts, patches, mends and model calls."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import cache
from pathlib import Path

from pydantic import ValidationError

from memtrace_plugin.attribution.casefile import wording
from memtrace_plugin.attribution.diagnosis import Diagnosis
from memtrace_plugin.attribution.follow import Diagnoser
from memtrace_plugin.attribution.model.client import ModelClient
from memtrace_plugin.errors import InputError
from memtrace_plugin.files import replacing
from memtrace_plugin.graph.view import EVERYTHING, Selection, Step
from memtrace_plugin.repair.applied import applications
from memtrace_plugin.repair.mend import mends
from memtrace_plugin.repair.optimization.levers import find_levers
from memtrace_plugin.repair.patch import Prompt, Setting
from memtrace_plugin.repair.patch_text import permanent_line
from memtrace_plugin.repair.prompts import request
from memtrace_plugin.reporting import documents
from memtrace_plugin.reporting.intervals import gain, share
from memtrace_plugin.reporting.marks import Accepts, Mark, by_experiment, by_question, read_marks
from memtrace_plugin.reporting.report import Cause, PatchedRun, Report, Spending, build_report
from memtrace_plugin.store import notes
from memtrace_plugin.store.opening import Store
from memtrace_plugin.store.trace import Trace

_SUMMARISED = 8


def stored_diagnoses(store: Store, selection: Selection = EVERYTHING) -> list[Diagnosis]:
    """Each case's latest. An answer that was diagnosed under two names counts once."""
    latest = {}
    for body in notes.diagnoses(store, selection):
        try:
            latest[body.get("answer")] = Diagnosis.model_validate(body)
        except ValidationError as error:
            problem = error.errors()[0]
            raise InputError(
                f"The stored diagnosis of {body['case']!r} is incomplete ({problem['loc'][0]}: {problem['msg']}): "
                "diagnose that case again."
            ) from error
    return list(latest.values())


def write_report(
    store: Store, path: Path, selection: Selection = EVERYTHING, client: ModelClient | None = None
) -> Report:
    format_ = documents.format_of(path)
    report = survey(store, selection, client)
    with replacing(path) as file:
        file.write(documents.render(report, format_))
    return report


def survey(store: Store, selection: Selection = EVERYTHING, client: ModelClient | None = None) -> Report:
    """With a `client`, its model adds a summary."""
    trace, diagnoses = Trace(store), stored_diagnoses(store, selection)
    if not diagnoses:
        raise InputError("No diagnosis is stored for a report: run `memtrace diagnose` or `memtrace eval` first.")
    blamed = trace.steps(fault.operation for each in diagnoses for fault in each.faults if fault.operation)
    with Diagnoser(trace) as diagnoser:
        accepts = cache(diagnoser.accepts)
        marks = by_experiment(mark for mark in read_marks(trace, selection, accepts) if mark.answerable)
        patches = list(_patched_runs(trace, diagnoses, replace(selection, experiment=None), accepts))
    accuracy = {
        experiment or "": share(sum(mark.correct for mark in found.values()), len(found))
        for experiment, found in marks.items()
    }
    report = build_report(diagnoses, {step.id: step.name or step.kind for step in blamed}, accuracy)
    for cause in report.causes:
        cause.fixes += _values_to_try(trace, report, cause)
    report.patches, report.spending = patches, _spending(trace, diagnoses)
    report.mends = {each.answer: [mend.call for mend in found] for each in diagnoses if (found := mends(trace, each))}
    if client and report.causes:
        report.summary, report.summary_model = _summary(report, client), client.model
    return report


def _values_to_try(trace: Trace, report: Report, cause: Cause) -> Iterator[str]:
    """What the recorded ranks say, where the cause is a limit that was too tight."""
    if cause.error_type not in ("retrieval", "update"):
        return
    blamed = []
    for diagnosis in map(report.diagnoses.__getitem__, cause.answers):
        faults = [f for f in diagnosis.faults if (f.error_type, f.mechanism) == (cause.error_type, cause.mechanism)]
        # Two experiments may give their cases the same names.
        blamed.append(diagnosis.model_copy(update={"case": diagnosis.answer, "faults": faults}))
    for lever in find_levers(trace, blamed).settings:
        for value in sorted(lever.candidates, key=lever.serves):
            if served := lever.serves(value):
                line = permanent_line(Setting(lever.name, value))
                yield f"{line} would have let the fact through in {served} of them."


def _spending(trace: Trace, diagnoses: Sequence[Diagnosis]) -> list[Spending]:
    """The model calls that the app made for the people in the report."""
    totals: dict[str, Counter[str]] = defaultdict(Counter)
    for scope, experiment in dict.fromkeys((each.scope, each.experiment) for each in diagnoses):
        for step in trace.find_steps(Selection(scope, experiment), shared=scope is None):
            if step.experiment == experiment and (usage := step.attributes.get("usage")):
                tokens = {name: usage.get(name) or 0 for name in ("input_tokens", "output_tokens")}
                totals[step.kind].update({"calls": 1, **tokens})
    return [Spending(kind=kind, **counts) for kind, counts in totals.items()]


def _summary(report: Report, client: ModelClient) -> str:
    causes = [
        {
            "cause": f"{cause.error_type}: {cause.mechanism}, in {cause.operation}",
            "fix": cause.fixes,
            "example": cause.example[:400],
        }
        for cause in report.causes[:_SUMMARISED]
    ]
    return client.chat(request("summary", causes=causes), max_tokens=300).text.strip()


def _patched_runs(
    trace: Trace, diagnoses: Sequence[Diagnosis], selection: Selection, accepts: Accepts
) -> Iterator[PatchedRun]:
    """Each patch that the trace records, against the answers to the same questions that were given without one."""
    applied: dict[tuple[str | None, str], list[Step]] = defaultdict(list)
    for step in applications(trace):
        applied[step.experiment, str(step.attributes["patch"].get("digest"))].append(step)
    if not applied:
        return
    patch_of_run = {step.run: patch for patch, steps in applied.items() for step in steps}
    patch_of_experiment = {patch[0]: patch for patch in applied if patch[0]}
    plain, patched = defaultdict(list), defaultdict(list)
    for mark in _marks_with_diagnosed(trace, diagnoses, selection, accepts):
        maker = trace.producer(mark.answer.id) if mark.answer else None
        # An answer that `eval` had to record itself has no run.
        if (
            patch := patch_of_run.get(maker.run)
            if maker and maker.run
            else patch_of_experiment.get(mark.experiment or "")
        ):
            patched[patch].append(mark)
        else:
            plain[mark.experiment].append(mark)
    diagnosed = {diagnosis.answer for diagnosis in diagnoses}
    for baseline in dict.fromkeys(diagnosis.experiment for diagnosis in diagnoses):
        for patch, marks in patched.items():
            before, after = by_question([plain[baseline], marks])
            pairs = {before[key].name: (before[key], after[key]) for key in before if key in after}
            if pairs:
                yield PatchedRun(
                    experiment=patch[0],
                    baseline=baseline,
                    lines=list(dict.fromkeys(_line(step) for step in applied[patch])),
                    gain=gain(*({name: pair[side].correct for name, pair in pairs.items()} for side in (0, 1))),
                    fixed={
                        old.answer.id: new.answer.text
                        for old, new in pairs.values()
                        if old.answer and new.answer and new.correct and old.answer.id in diagnosed
                    },
                )


def _marks_with_diagnosed(
    trace: Trace, diagnoses: Sequence[Diagnosis], selection: Selection, accepts: Accepts
) -> list[Mark]:
    """The judged answers, after the unjudged ones to a diagnosed question, whose diagnosis says what was expected."""
    marks = [mark for mark in read_marks(trace, selection, accepts) if mark.answerable]
    judged = {mark.answer.id for mark in marks if mark.answer}
    known = {(each.scope, wording(each.question)): each for each in diagnoses}
    unjudged = []
    for scope in dict.fromkeys(scope for scope, _ in known):
        for answer in trace.answers(replace(selection, scope=scope)):
            asked = None if answer.id in judged else trace.question(answer)
            diagnosis = known.get((answer.scope, wording(asked.text))) if asked else None
            # An earlier answer may have been right when it was given.
            if diagnosis and all(answer.position >= node.position for node in trace.nodes([diagnosis.answer])):
                question, expected = diagnosis.question, diagnosis.expected
                correct = answer.id != diagnosis.answer and accepts(question, expected, answer.text) >= 0.5
                unjudged.append(Mark(question, (expected,), correct, answer, answer.scope, answer.experiment))
    return unjudged + marks


def _line(step: Step) -> str:
    change = step.attributes["patch"]
    name = str(change.get("name"))
    return permanent_line(Prompt(name, change["text"], "") if "text" in change else Setting(name, change.get("value")))
