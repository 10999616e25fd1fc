"""The jobs that run after the caller has been told of success: facts, the profile, and any that dies."""

from __future__ import annotations

from collections.abc import Sequence
from contextvars import ContextVar
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from memtrace_adapters.calls import Hook
from memtrace_adapters.everos import records

if TYPE_CHECKING:
    from memtrace_plugin.graph.kinds import OperationKind
    from memtrace_plugin.recording.handles import Operation


@dataclass(slots=True)
class _Job:
    """All the attempts of one strategy on one event. An attempt that a later one makes good is no failure."""

    strategy: str
    event: Any
    operation: Operation | None = None
    attempts: int = 0

    def attempt(self, kind: OperationKind, name: str) -> Operation:
        event = self.event
        owner = next(
            filter(None, (getattr(event, each, None) for each in ("owner_id", "agent_id", "session_id"))), None
        )
        space = records.space_of(getattr(event, "app_id", None), getattr(event, "project_id", None))
        self.operation = records.operation(kind, name, owner, space, getattr(event, "session_id", None))
        self.attempts += 1
        self.operation.attributes["attempts"] = self.attempts
        return self.operation


_job: ContextVar[_Job | None] = ContextVar("memtrace_everos_job", default=None)


def run(runner: Any, meta: Any, event: Any, **_: Any) -> Hook:
    job = _Job(meta.name, event)
    token = _job.set(job)
    try:
        yield
    finally:
        _job.reset(token)
        if job.operation and not job.operation.ended:
            job.operation.skip("the job was stopped before it had finished")
            job.operation.finish()


def give_up(runner: Any, run_id: str, error: str) -> Hook:
    if job := _job.get():
        unfinished = job.operation if job.operation and not job.operation.ended else None
        with unfinished or job.attempt("other", f"everos.{job.strategy}") as dead:
            dead.fail(error.partition("\nTraceback")[0])
        yield


def extract_facts(extractor: Any, text: str, **_: Any) -> Hook:
    if (job := _job.get()) is None:
        return
    extraction, episode = job.attempt("extract", "everos.extract_facts"), job.event.episode_entry_id
    extraction.read(episode, text.strip(), kind="fact")
    with extraction.active():
        facts = yield
    for fact in facts:
        extraction.output(
            "fact", fact.content, key=records.draft_key(episode, fact.content), time=fact.timestamp / 1000
        )
    extraction.finish()


def extract_profile(extractor: Any, memcells: Sequence[Any], *, old_profile: Any = None, **_: Any) -> Hook:
    """The profile is rewritten in place, and the operation lasts until it is."""
    if (job := _job.get()) is None:
        return
    before = records.profile_text(old_profile)
    rewrite = job.attempt("update" if before else "extract", "everos.profile")
    if before:
        rewrite.read(records.PROFILE_KEY, before)
    for cell in memcells:
        records.read_cell(rewrite, cell)
    with rewrite.active():
        yield


def write_profile(profile: Any, **_: Any) -> Hook:
    if (job := _job.get()) and (rewrite := job.operation):
        yield
        if (text := records.profile_text(profile)) or rewrite.kind == "update":
            rewrite.output("memory", text, key=records.PROFILE_KEY, attributes={"system": records.SYSTEM})
        rewrite.finish()
