"""Playing one conversation to an app, from wherever the last attempt stopped."""

import hashlib
import re
import shutil
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from itertools import count
from pathlib import Path

from memtrace_plugin.errors import InputError
from memtrace_plugin.files import replacing
from memtrace_plugin.graph.view import Selection
from memtrace_plugin.repair.evaluation.app import App, AppFailed, AppProcess
from memtrace_plugin.repair.evaluation.conversations import Conversation, Question, Session
from memtrace_plugin.repair.evaluation.judges import Judge, open_judge
from memtrace_plugin.repair.evaluation.results import Progress, Result
from memtrace_plugin.repair.evaluation.verdicts import bookmark, record_verdict
from memtrace_plugin.repair.patch import Patch
from memtrace_plugin.repair.patch_text import as_toml
from memtrace_plugin.store.opening import Store, open_store
from memtrace_plugin.store.redaction import redact
from memtrace_plugin.store.trace import Trace


@dataclass(frozen=True)
class Run:
    """One app under one patch. It is pickled for a cluster, so it names the store and holds no connection."""

    app: App
    experiment: str
    judge: str
    store: str
    folder: Path
    snapshots: Path
    """Where each conversation's memory is copied once it is built, for runs that only read it differently."""
    patch: Patch
    reuse: bool = False


def folder_name(name: str) -> str:
    """Safe on any file system, and distinct where names differ only in case or marks."""
    return f"{re.sub(r'[^A-Za-z0-9-]+', '-', name)[:24]}-{hashlib.sha256(name.encode()).hexdigest()[:6]}"


def play(run: Run, conversation: Conversation, advance: Callable[[], None] = lambda: None) -> list[Result]:
    """Each question's result. `advance` is called once for each event."""
    folder = run.folder / folder_name(conversation.id)
    folder.mkdir(parents=True, exist_ok=True)
    progress = Progress.load(folder)
    if progress.story not in (None, conversation.story):
        raise InputError(
            f"The experiment {run.experiment!r} heard other sessions in {conversation.id}: "
            "name a new one with --experiment."
        )
    progress.story = conversation.story
    if not all(map(progress.done, conversation.questions)):
        with open_store(run.store, create=True) as store, open_judge(run.judge, store) as judge:
            player = _Player(run, conversation, store, judge, folder, progress)
            try:
                player.play(advance)
            except BaseException:
                player.app.stop(patience=2)
                raise
            player.app.stop()
    return [progress.results[question.id] for question in conversation.questions]


class _Player:
    def __init__(
        self, run: Run, conversation: Conversation, store: Store, judge: Judge, folder: Path, progress: Progress
    ) -> None:
        self.run, self.conversation, self.store, self.folder, self.progress = run, conversation, store, folder, progress
        self.memory = folder / "memory"
        self.snapshot = run.snapshots / folder.name
        self.sessions = [event for event in conversation.events if isinstance(event, Session)]
        self.judge = judge
        with replacing(folder / "patch.toml") as file:
            file.write(as_toml(run.patch))
        environment = {
            "MEMTRACE": "1",
            "MEMTRACE_STORE": run.store,
            "MEMTRACE_EXPERIMENT": run.experiment,
            "MEMTRACE_PATCH": str(folder / "patch.toml") if run.patch.changes else "",
            "MEMTRACE_SAMPLE": "1",
            "PYTHONIOENCODING": "utf-8",
        }
        self.app = AppProcess(run.app, environment, folder / "app.log")

    def play(self, advance: Callable[[], None]) -> None:
        due, failure = 0, None
        for event in self.conversation.events:
            if isinstance(event, Session):
                due += 1
                continue
            if not self.progress.done(event):
                # With a session missing, the answers would say nothing about the memory.
                failure = failure or self._hear(due, advance)
                self._ask(event, failure)
            advance()

    def _hear(self, due: int, advance: Callable[[], None]) -> str | None:
        """Bring the app's memory to just after `due` sessions. Returns what went wrong, if anything did."""
        progress = self.progress
        # Memory that is not in the folder may have died with the process.
        lost = not self.app.running and progress.sessions > 0 and not self._has_files()
        if progress.user is None or lost or progress.sessions > due:
            self._start_afresh(due)
        while progress.sessions < due:
            try:
                self._send("session", self.sessions[progress.sessions].model_dump(mode="json"))
            except AppFailed as error:
                return f"session {progress.sessions + 1} failed: {error}"
            progress.sessions += 1
            progress.save(self.folder)
            advance()
            if progress.sessions == len(self.sessions):
                self._take_snapshot()
        return None

    def _start_afresh(self, due: int) -> None:
        self.app.stop()
        shutil.rmtree(self.memory, ignore_errors=True)
        progress, kept = self.progress, Progress.load(self.snapshot)
        if self.run.reuse and kept.user and kept.sessions == due:
            shutil.copytree(self.snapshot / "memory", self.memory)
            progress.user, progress.sessions = kept.user, kept.sessions
            return
        self.memory.mkdir(exist_ok=True)
        # A new user each time, so that neither a memory server nor the trace mixes two builds.
        name = "_".join(f"{self.conversation.id}@{self.run.experiment}".split())
        names = (f"{name}~{build}" if build > 1 else name for build in count(1))
        progress.user = next(each for each in names if not Trace(self.store).find_nodes(Selection(each), limit=1))
        progress.sessions = 0
        progress.save(self.folder)

    def _take_snapshot(self) -> None:
        # An app that searches or replies while it hears the sessions builds its memory with its reading settings too.
        steps = Trace(self.store).find_steps(Selection(self.progress.user), ["retrieve", "generate"])
        if self._has_files() and not any(step.kind == "generate" or "settings" in step.attributes for step in steps):
            # Where the app's files are locked there is no snapshot, and a trial builds the memory again.
            with suppress(OSError):
                shutil.rmtree(self.snapshot, ignore_errors=True)
                shutil.copytree(self.memory, self.snapshot / "memory")
                Progress(user=self.progress.user, sessions=self.progress.sessions).save(self.snapshot)

    def _has_files(self) -> bool:
        return any(path.is_file() for path in self.memory.rglob("*"))

    def _ask(self, asked: Question, failure: str | None) -> None:
        after, given = bookmark(self.store), ""
        if failure is None:
            try:
                given = self._send("question", asked.model_dump(mode="json", include={"question", "time"}))
            except AppFailed as error:
                failure = str(error)
        result = Result(
            case=asked.id,
            conversation=self.conversation.id,
            category=asked.category,
            question=asked.question,
            expected=asked.expected,
            given=given,
            correct=failure is None and self.judge(asked, given),
            error=failure and redact(failure),
        )
        where = Selection(self.progress.user, self.run.experiment)
        self.progress.results[asked.id] = record_verdict(self.store, where, after, asked, result, self.run.judge)
        self.progress.save(self.folder)

    def _send(self, kind: str, fields: dict[str, object]) -> str:
        return self.app.send({"type": kind, "user": self.progress.user, "folder": str(self.memory), **fields})
