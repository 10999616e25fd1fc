"""The demo's steps. Each verdict comes from the code that the commands use, and from the trace alone."""

from __future__ import annotations

import json
import os
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, ExitStack, contextmanager
from functools import partial
from itertools import count
from pathlib import Path
from tempfile import TemporaryDirectory

from memtrace_adapters.demo import model, story
from memtrace_adapters.demo.screen import Screen
from memtrace_plugin import plugins, settings
from memtrace_plugin.attribution import batches
from memtrace_plugin.attribution.checks.api import check
from memtrace_plugin.attribution.diagnosis import Case, Diagnosis
from memtrace_plugin.attribution.follow import Diagnoser
from memtrace_plugin.attribution.model.options import ModelOptions
from memtrace_plugin.cli import output
from memtrace_plugin.errors import InputError
from memtrace_plugin.graph.view import Selection
from memtrace_plugin.repair.optimization.levers import find_levers
from memtrace_plugin.repair.patch import Patch, Setting
from memtrace_plugin.repair.patch_text import as_toml, permanent_line
from memtrace_plugin.repair.survey import write_report
from memtrace_plugin.store.opening import Store, open_store
from memtrace_plugin.store.trace import Trace
from memtrace_plugin.testing.model_server import ModelServer

_FOLDER = Path(settings.DEFAULT_FOLDER, "demo")

Start = Callable[[Mapping[str, str]], AbstractContextManager[story.Session]]


def tour(*, as_json: bool) -> None:
    """Run the app, and show what the trace says of its wrong answers."""
    screen = Screen(output.console(stderr=as_json))
    with (
        open_store(create=True) as store,
        TemporaryDirectory(ignore_cleanup_errors=True) as memory,
        ModelServer(model.respond, model.embed) as server,
    ):
        selection = Selection(experiment=_unused_experiment(store))
        with _environment(server.url, str(selection.experiment)):
            screen.opening(story.APP)
            start = partial(story.session, server.url, Path(memory))
            cases = _converse(screen, start, store, selection)
            diagnoses = _diagnose(screen, store, selection, cases)
            _repair(screen, start, store, diagnoses)
        write_report(store, _FOLDER / "report.html", selection)
        screen.closing(_FOLDER, str(selection.experiment), diagnoses)
    if as_json:
        for diagnosis in diagnoses:
            output.emit(diagnosis.model_dump(mode="json"))


def _unused_experiment(store: Store) -> str:
    """A world of its own, so that neither the user's trace nor an earlier demo mixes with this one."""
    names = (f"demo-{number}" if number > 1 else "demo" for number in count(1))
    return next(name for name in names if not Trace(store).find_steps(Selection(experiment=name), limit=1))


@contextmanager
def _environment(model_url: str, experiment: str) -> Iterator[None]:
    before = dict(os.environ)
    bypass = ",".join(filter(None, (before.get("no_proxy") or before.get("NO_PROXY"), "127.0.0.1")))
    os.environ.update(MEMTRACE_STORE=settings.store(), MEMTRACE_EXPERIMENT=experiment, no_proxy=bypass)
    os.environ.update(MEMTRACE_MODEL="scripted", MEMTRACE_BASE_URL=model_url, MEMTRACE_API_KEY="unused")
    try:
        yield
    finally:
        os.environ.clear()
        os.environ.update(before)


def _converse(screen: Screen, start: Start, store: Store, selection: Selection) -> list[Case]:
    """Tell the app things, ask it about them, and return the answers that are wrong."""
    screen.heading("Ada talks to it, in three processes")
    with ExitStack() as running:
        # All start now, since loading AgentScope and Mem0 takes longer than the whole conversation.
        *telling, asking = (running.enter_context(start({})) for _ in range(len(story.TOLD) + 1))
        for number, (session, lines) in enumerate(zip(telling, story.TOLD, strict=True), 1):
            with screen.waiting("Running the app"):
                session.talk(lines)
            screen.told(number, lines)
        with screen.waiting("Running the app"):
            replies = asking.talk([question.text for question in story.QUESTIONS])
    screen.asked(len(story.TOLD) + 1, story.QUESTIONS, replies)

    answers = Trace(store).answers(selection)[-len(replies) :]
    if [answer.text for answer in answers] != replies:
        raise InputError("The app ran and was not traced: `memtrace doctor` says why.")
    return [
        Case(answer=answer.id, expected=question.expected, case=question.case, question=question.text)
        for question, answer in zip(story.QUESTIONS, answers, strict=True)
        if not question.is_answered_by(answer.text)
    ]


def _diagnose(screen: Screen, store: Store, selection: Selection, cases: Sequence[Case]) -> list[Diagnosis]:
    screen.heading("MemTrace names the operation behind each wrong answer")
    trace = Trace(store)
    with Diagnoser(trace, ModelOptions(probe="local", replay=True)) as diagnoser:
        diagnoses = [diagnoser.diagnose(case) for case in cases]
    batches.save(store, diagnoses)
    _FOLDER.mkdir(parents=True, exist_ok=True)
    rows = (json.dumps(case.model_dump(exclude_defaults=True)) + "\n" for case in cases)
    (_FOLDER / "cases.jsonl").write_text("".join(rows), encoding="utf-8")

    screen.verdicts(trace, diagnoses)
    screen.heading("One of them in full, with the replay that tests it")
    screen.in_full(next((each for each in diagnoses if each.case == story.ALLERGY.case), diagnoses[0]))
    for diagnosis in diagnoses:
        if masking := next((replay for replay in diagnosis.replays if replay.uncovered), None):
            screen.heading("Fixing one fault uncovers a second")
            screen.uncovered(diagnosis, masking)
    errors = [finding for finding in check(trace, selection) if finding.severity == "error"]
    plugins.publish(trace, diagnoses=diagnoses, findings=errors)
    return diagnoses


def _repair(screen: Screen, start: Start, store: Store, diagnoses: Sequence[Diagnosis]) -> None:
    """Change the setting that the recorded ranks call for, and ask the unchanged app again."""
    for lever in find_levers(Trace(store), diagnoses).settings[:1]:
        screen.heading("A patch repairs one, with no change to the app")
        change, file = Setting(lever.name, lever.candidates[0], lever.value), _FOLDER / "patch.toml"
        file.write_text(as_toml(Patch((change,))), encoding="utf-8")
        served = [each for each in diagnoses if lever.cases & {each.case, each.answer}]
        with screen.waiting("Running the app again"), start({"MEMTRACE_PATCH": str(file.absolute())}) as session:
            replies = session.talk([each.question for each in served])
        screen.patched(file, permanent_line(change), lever.value, served, replies)
