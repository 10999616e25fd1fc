"""An evaluation: every conversation played to the app, and the wrong answers diagnosed."""

import json
from collections.abc import Callable, Iterable, Sequence
from functools import partial

from memtrace_plugin import settings
from memtrace_plugin.attribution.batches import diagnose_all
from memtrace_plugin.attribution.diagnosis import Case, Diagnosis
from memtrace_plugin.batch import map_scopes
from memtrace_plugin.errors import InputError
from memtrace_plugin.files import replacing
from memtrace_plugin.repair.evaluation.app import App
from memtrace_plugin.repair.evaluation.conversations import Conversation
from memtrace_plugin.repair.evaluation.playing import Run, folder_name, play
from memtrace_plugin.repair.evaluation.results import Progress, Result
from memtrace_plugin.repair.patch import Patch
from memtrace_plugin.store import notes
from memtrace_plugin.store.opening import Store
from memtrace_plugin.terminal import counted

Meter = Callable[[int, int], None]
"""Called with the events played so far, and the number of events in all."""


def prepare(store: Store, app: App, experiment: str, judge: str, patch: Patch) -> Run:
    """The run of this name, which is taken up again only if it is the same run."""
    folder = store.cache_folder / "runs" / folder_name(experiment)
    run = Run(app, experiment, judge, store.location.address, folder, folder / "snapshots", patch)
    model = settings.text("MEMTRACE_MODEL") if judge == "model" else None
    identity = {"app": app.target, "judge": model or judge, "patch": patch.digest}
    manifest = folder / "run.json"
    if any(progress.sessions or progress.results for progress in map(Progress.load, folder.glob("*/"))):
        earlier = json.loads(manifest.read_bytes())
        if differing := [name for name in identity if identity[name] != earlier[name]]:
            raise InputError(
                f"The experiment {experiment!r} was run with another {' and '.join(differing)}: "
                "name a new one with --experiment."
            )
    folder.mkdir(parents=True, exist_ok=True)
    with replacing(manifest) as file:
        json.dump(identity, file)
    return run


def answered(run: Run, conversations: Iterable[Conversation]) -> int:
    """How many of these questions an earlier run has answered."""
    return sum(
        sum(map(Progress.load(run.folder / folder_name(conversation.id)).done, conversation.questions))
        for conversation in conversations
    )


def evaluate(
    run: Run, conversations: Sequence[Conversation], scheduler: str | None = None, meter: Meter = lambda *_: None
) -> list[Result]:
    total, before, played = sum(len(conversation.events) for conversation in conversations), 0, 0

    def advance() -> None:
        nonlocal played
        played += 1
        meter(min(played, total), total)

    player = partial(play, run) if scheduler else partial(play, run, advance=advance)
    results = []
    for conversation, answers in zip(conversations, map_scopes(player, conversations, scheduler), strict=True):
        results += answers
        played = before = before + len(conversation.events)
        meter(played, total)
    return results


def diagnose_wrong(
    store: Store, results: Iterable[Result], scheduler: str | None, say: Callable[[str], None]
) -> dict[str, Diagnosis]:
    """By case, with the local probe. A diagnosis that is already stored is not made again."""
    cases = {
        result.answer: Case(
            case=result.case, answer=result.answer, question=result.question, expected=result.expected[0]
        )
        for result in results
        if result.answer and result.expected and not result.correct
    }
    found = {body["answer"]: Diagnosis.model_validate(body) for body in notes.diagnoses(store, answers=cases)}
    new = [cases[answer] for answer in cases if answer not in found]
    if new:
        say(f"Diagnosing {counted(len(new), 'wrong answer')}...")
    for outcome in diagnose_all(store, new, scheduler=scheduler):
        if isinstance(outcome, Diagnosis):
            found[outcome.answer] = outcome
        else:
            say(f"{outcome.case.case} is not diagnosed. {outcome.reason}")
    return {str(case.case): found[answer] for answer, case in cases.items() if answer in found}
