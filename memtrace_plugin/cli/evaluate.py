"""`memtrace eval`, and the options that `optimize` shares with it."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence
from enum import StrEnum
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from memtrace_plugin import settings
from memtrace_plugin.cli import options
from memtrace_plugin.errors import InputError

if TYPE_CHECKING:
    from memtrace_plugin.attribution.diagnosis import Diagnosis
    from memtrace_plugin.repair.evaluation.app import App
    from memtrace_plugin.repair.evaluation.conversations import Conversation
    from memtrace_plugin.repair.evaluation.playing import Run
    from memtrace_plugin.repair.evaluation.results import Result
    from memtrace_plugin.repair.patch import Patch


class JudgeName(StrEnum):
    local = "local"
    f1 = "f1"
    contains = "contains"
    model = "model"


Data = Annotated[
    Path,
    typer.Argument(
        metavar="DATA", help="A file or folder: LoCoMo, LongMemEval, RealMem, MemoryAgentBench, or our own layout."
    ),
]
Function = Annotated[
    str | None, typer.Option(metavar="FILE.py:NAME", help="The app, as a function that takes each event.")
]
Command = Annotated[
    str | None, typer.Option(metavar="'PROGRAM ...'", help="The app, as a command that reads one event on stdin.")
]
Judge = Annotated[JudgeName, typer.Option(help="What decides whether an answer is right.")]
Name = Annotated[
    str | None,
    typer.Option("--experiment", metavar="NAME", help="The run's name, by which it resumes. Default: baseline."),
]
PatchFile = Annotated[
    Path | None, typer.Option("--patch", metavar="FILE", envvar="MEMTRACE_PATCH", help="Run the app under this patch.")
]
Timeout = Annotated[float, typer.Option(min=0.1, metavar="SECONDS", help="For each session and each question.")]
Seed = Annotated[int, typer.Option(metavar="N", help="For samples and splits.")]

_FAILURES_SHOWN = 5


def evaluate(
    data: Data,
    function: Function = None,
    command: Command = None,
    judge: Judge = JudgeName.local,
    experiment: Name = None,
    patch: PatchFile = None,
    conversations: Annotated[str | None, typer.Option(metavar="ID,...", help="Only these conversations.")] = None,
    sample: Annotated[int | None, typer.Option(min=1, metavar="N", help="Only N questions, drawn at random.")] = None,
    seed: Seed = 0,
    timeout: Timeout = 300,
    scheduler: options.Scheduler = None,
    json: options.Json = False,
) -> None:
    """Play conversations to your app under tracing, judge its answers and diagnose the wrong ones."""
    from memtrace_plugin.cli import output
    from memtrace_plugin.repair.evaluation import running
    from memtrace_plugin.repair.evaluation.conversations import named, sampled
    from memtrace_plugin.repair.evaluation.dataset import read_dataset
    from memtrace_plugin.store.opening import open_store

    app, changes, chosen = app_of(function, command, timeout), patch_of(patch), read_dataset(data)
    chosen = sampled(named(chosen, listed(conversations)) if conversations else chosen, sample, seed)
    with open_store(create=True) as store:
        run = running.prepare(store, app, name_of(experiment, patch), judge.value, changes)
        if earlier := running.answered(run, chosen):
            output.note(f"Keeping {output.counted(earlier, 'answer')} from before: a new --experiment asks them again.")
        results = with_progress(run, chosen, scheduler)
        diagnoses = running.diagnose_wrong(store, results, scheduler, output.note)
    if json:
        for result in results:
            found = diagnoses.get(result.case)
            blame = {"error_type": found and found.error_type, "operation": found and found.operation}
            output.emit({**result.model_dump(), "experiment": run.experiment, **blame})
    else:
        _summarise(results, diagnoses)
        output.note(f"\nNext: memtrace report --experiment {run.experiment} --out report.html")
    failed = [result for result in results if result.error]
    for result in failed[:_FAILURES_SHOWN]:
        output.note(f"{result.case} failed: {output.one_line(result.error, 200)}")
    if failed:
        output.note(
            f"{output.counted(len(failed), 'case')} failed, and a rerun asks again. Logs are under {run.folder}"
        )
    if failed or len(diagnoses) < sum(bool(result.expected) and not result.correct for result in results):
        raise typer.Exit(3)


def app_of(function: str | None, command: str | None, timeout: float) -> App:
    from memtrace_plugin.repair.evaluation.app import App

    if bool(function) == bool(command and command.strip()):
        raise InputError("Name the app once: --function app.py:respond, or --command 'python app.py'.")
    if function and not function.rpartition(":")[0]:
        raise InputError(f"--function needs the function's name too, as in {function}:respond.")
    return App("function" if function else "command", function or str(command), timeout)


def patch_of(path: Path | None) -> Patch:
    from memtrace_plugin.repair.patch import Patch, read_patch

    return read_patch(path) if path else Patch()


def name_of(experiment: str | None, patch: Path | None) -> str:
    return experiment or settings.experiment() or (patch.stem if patch else "baseline")


def listed(names: str | None) -> list[str]:
    return [name.strip() for name in (names or "").split(",") if name.strip()]


def with_progress(run: Run, conversations: Sequence[Conversation], scheduler: str | None) -> list[Result]:
    """A bar on a terminal, and a line at each tenth in a log."""
    from rich.progress import BarColumn, MofNCompleteColumn, Progress, TextColumn, TimeRemainingColumn

    from memtrace_plugin.cli import output
    from memtrace_plugin.repair.evaluation import running

    console, label, tenths = output.console(stderr=True), output.plain(run.experiment), 0
    columns = TextColumn("{task.description}", markup=False), BarColumn(), MofNCompleteColumn(), TimeRemainingColumn()
    with Progress(*columns, console=console, transient=True, disable=not console.is_terminal) as progress:
        task = progress.add_task(label, total=None)

        def meter(played: int, total: int) -> None:
            nonlocal tenths
            progress.update(task, completed=played, total=total)
            if not console.is_terminal and total >= 100 and 10 * played // total > tenths:
                tenths = 10 * played // total
                output.note(f"{label}: {played} of {total} sessions and questions")

        return running.evaluate(run, conversations, scheduler, meter)


def _summarise(results: Sequence[Result], diagnoses: dict[str, Diagnosis]) -> None:
    from memtrace_plugin.cli import output
    from memtrace_plugin.reporting.intervals import share

    answerable = [result for result in results if result.expected]
    groups = {
        category: [result for result in answerable if result.category == category]
        for category in sorted({result.category for result in answerable if result.category})
    }
    groups |= {"all": answerable, "unanswerable (apart)": [result for result in results if not result.expected]}
    rows = []
    for name, group in groups.items():
        errors = Counter(
            "app failed" if result.error else diagnoses[result.case].error_type
            for result in group
            if result.error or result.case in diagnoses
        )
        right = share(sum(result.correct for result in group), len(group))
        if group:
            rows.append((name, right, ", ".join(f"{count} {error}" for error, count in errors.most_common())))
    output.console().print(output.table(["questions", "right (95% interval)", "wrong"], rows))
