"""`memtrace diagnose`: the operation behind a wrong answer."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from memtrace_plugin import plugins
from memtrace_plugin.cli import options
from memtrace_plugin.errors import InputError

if TYPE_CHECKING:
    from memtrace_plugin.attribution.diagnosis import Case, Diagnosis
    from memtrace_plugin.attribution.model.options import ModelOptions
    from memtrace_plugin.store.trace import Trace

_SOME_NOT_DIAGNOSED = 3


def _option(metavar: str, text: str) -> Any:
    return typer.Option(metavar=metavar, help=text, show_default=False)


def diagnose(
    answer: Annotated[
        str | None, typer.Argument(metavar="[ANSWER]", help="An id, a unique prefix, the host's reply id, or `last`.")
    ] = None,
    expected: Annotated[str | None, _option("TEXT", "What ANSWER should have said.")] = None,
    question: Annotated[str | None, _option("TEXT", "What was asked, if the recorded question is unclear.")] = None,
    evidence: Annotated[list[str] | None, _option("ID", "A message known to state it. May be repeated.")] = None,
    cases: Annotated[Path | None, _option("FILE", "JSON Lines or CSV: case, answer, question, expected.")] = None,
    failed: Annotated[bool, typer.Option("--failed", help="Every answer that a recorded judge marked wrong.")] = False,
    replay: Annotated[bool, typer.Option("--replay", help="Test the verdict by replay. Needs a model.")] = False,
    samples: Annotated[int, typer.Option(metavar="N", help="Runs of a replay, and of its control.")] = 3,
    method: Annotated[
        str, typer.Option(metavar="NAME", help="follow; with a model, also explore or search.")
    ] = "follow",
    probe: Annotated[
        str, typer.Option(metavar="NAME", help="Who reads the shortlist: model (if one is set) or local.")
    ] = "model",
    budget: Annotated[
        int | None, _option("TOKENS", "For one case. Default: 8,000; to explore or search, 60,000.")
    ] = None,
    system: Annotated[str, _option("TEXT", "A description of the memory system, for exploring or searching.")] = "",
    scope: options.Scope = None,
    experiment: options.Experiment = None,
    since: options.Since = None,
    until: options.Until = None,
    scheduler: options.Scheduler = None,
    json: options.Json = False,
) -> None:
    """Name the operation behind a wrong answer."""
    _refuse_mixed(answer, expected, cases, failed, for_one=bool(question or evidence))

    from memtrace_plugin.attribution import batches
    from memtrace_plugin.attribution.diagnosis import Case
    from memtrace_plugin.attribution.follow import Diagnoser
    from memtrace_plugin.attribution.model.options import ModelOptions
    from memtrace_plugin.cli import output
    from memtrace_plugin.store.opening import open_store
    from memtrace_plugin.store.trace import Trace

    selection = options.selection(scope, experiment, since, until)
    typed: dict[str, Any] = {"method": method.lower(), "probe": probe.lower()}
    wanted = ModelOptions(**typed, replay=replay, samples=samples, budget=budget, system=system)
    with open_store() as store:
        trace = Trace(store)
        trace.refuse_empty()
        wanted.client(None)  # Options that need a model are refused even if there turns out to be no case.
        problems: list[str] = []
        if answer is not None and expected is not None:
            case = Case(answer=answer, expected=expected, question=question, evidence=tuple(evidence or ()))
            with Diagnoser(trace, wanted) as diagnoser:
                diagnoses = [diagnoser.diagnose(case, selection)]
            _show(trace, diagnoses[0], json)
            batches.save(store, diagnoses)
        else:
            if cases:
                from memtrace_plugin.attribution.casefile import read_cases

                file = read_cases(cases, trace, selection)
                found, problems = file.cases, file.problems
            elif not (found := batches.failed_cases(trace, selection)):
                output.note("No recorded judge marked an answer wrong. `memtrace answers` lists the answers.")
            diagnoses, reasons = _diagnose_many(trace, found, wanted, scheduler, json)
            problems += reasons
        plugins.publish(trace, diagnoses=diagnoses)
    for problem in problems:
        output.note(problem)
    if problems:
        raise typer.Exit(_SOME_NOT_DIAGNOSED)


def _refuse_mixed(answer: str | None, expected: str | None, cases: Path | None, failed: bool, for_one: bool) -> None:
    if (answer is not None) + (cases is not None) + failed != 1:
        raise InputError(
            'Give one of ANSWER, --cases and --failed, as in `memtrace diagnose last --expected "Berlin"`.'
        )
    if answer is not None and expected is None:
        raise InputError(
            "Say what the answer should have been with --expected, or see its sources with `memtrace why`."
        )
    if answer is None and (expected is not None or for_one):
        raise InputError("--expected, --question and --evidence go with one ANSWER: leave them out.")


def _diagnose_many(
    trace: Trace, cases: Sequence[Case], wanted: ModelOptions, scheduler: str | None, json: bool
) -> tuple[list[Diagnosis], list[str]]:
    from rich.progress import track

    from memtrace_plugin.attribution.batches import Undiagnosed, diagnose_all
    from memtrace_plugin.cli import output
    from memtrace_plugin.reporting import diagnosis_terminal

    diagnoses, problems, progress = [], [], output.console(stderr=True)
    results = diagnose_all(trace.store, cases, wanted, scheduler)
    # A bar takes over stdout while it runs, so rows that go to the same terminal are their own progress.
    if progress.is_terminal and not json:
        results = iter(track(results, "Diagnosing", total=len(cases), console=progress, transient=True))
    for done, result in enumerate(results, 1):
        if isinstance(result, Undiagnosed):
            problems.append(f"The case {result.case.case or result.case.answer!r} was not diagnosed: {result.reason}")
            continue
        diagnoses.append(result)
        if json or len(cases) == 1:
            _show(trace, result, json)
        if json and done % 50 == 0:
            output.note(f"Diagnosed {done:,} of {len(cases):,}.")
    if diagnoses and not json and len(cases) > 1:
        output.console().print(diagnosis_terminal.summary(diagnoses))
        output.note('\nOne in full: memtrace diagnose ANSWER --expected "..."   All: memtrace report --out report.html')
    if any(diagnosis.probe == "words" for diagnosis in diagnoses):
        output.note("No embedding model was used, so these were read by words alone.")
    return diagnoses, problems


def _show(trace: Trace, diagnosis: Diagnosis, json: bool) -> None:
    from memtrace_plugin.cli import output
    from memtrace_plugin.repair.mend import mends
    from memtrace_plugin.reporting import diagnosis_terminal

    calls = mends(trace, diagnosis)
    if json:
        output.emit(diagnosis.model_dump(mode="json") | {"mends": [asdict(mend) for mend in calls]})
    else:
        output.console().print(diagnosis_terminal.render(diagnosis, calls), crop=False)
