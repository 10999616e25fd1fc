"""Every version of one memory, with what changed and why."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Literal

from pydantic import BaseModel

from memtrace_plugin.attribution.diagnosis import Excerpt
from memtrace_plugin.attribution.diffs import Span, diff
from memtrace_plugin.attribution.provenance.sources import Link, Visible, excerpt, messages_behind, visible_from
from memtrace_plugin.attribution.text.words import terms
from memtrace_plugin.attribution.turn import WRITES, enclosing, memory_of
from memtrace_plugin.graph.times import in_utc
from memtrace_plugin.graph.view import EVERYTHING, Node, Selection, Step
from memtrace_plugin.store.trace import Trace

Change = Literal["added", "updated", "removed", "failed", "found"]
"""`failed` is a change that was tried and not made. `found` is a version whose write is not in the trace."""


class Revision(BaseModel, frozen=True):
    key: str | None
    change: Change
    version: Excerpt
    """The version that was written, or the one that was removed or left as it was."""
    step: Link | None
    diff: tuple[Span, ...]
    causes: tuple[Excerpt, ...]
    """The messages behind the change."""
    live: bool


@dataclass(frozen=True)
class _Event:
    change: Change
    version: Node
    step: Step | None
    previous: Node | None = None


def history(trace: Trace, memory: Node, *, last: int | None = None, period: Selection = EVERYTHING) -> list[Revision]:
    """Oldest first: the changes within `period`, or the `last` few of them."""
    events = list(_events(trace, memory))
    latest = next(event for event in reversed(events) if event.change != "failed")
    wanted = [event for event in events if _within(event, period)]
    visible = visible_from(trace, memory)
    return [
        _revision(trace, event, visible, live=event is latest and event.change != "removed")
        for event in (wanted[-last:] if last else wanted)
    ]


def _events(trace: Trace, memory: Node) -> Iterator[_Event]:
    versions = trace.versions(memory) or [memory]
    writers = trace.producers(version.id for version in versions)
    readers = trace.consumers_of(version.id for version in versions)
    rewrites = set(writers.values())
    previous = None
    for version in versions:
        writer = writers.get(version.id)
        yield _Event("found" if writer is None else "updated" if previous else "added", version, writer, previous)
        previous = version
        for step in readers[version.id]:
            if step.status in ("failed", "skipped") and step.kind in ("update", "delete", "summarize"):
                yield _Event("failed", version, step)
            elif version.id in step.retires and step not in rewrites:
                yield _Event("removed", version, step)
                previous = None


def _within(event: _Event, period: Selection) -> bool:
    time = event.step.time if event.step else event.version.time
    if time is None:
        return period.since is None and period.until is None
    started = period.since is None or in_utc(period.since) <= in_utc(time)
    return started and (period.until is None or in_utc(time) <= in_utc(period.until))


def _revision(trace: Trace, event: _Event, visible: Visible, *, live: bool) -> Revision:
    version = event.version
    spans: tuple[Span, ...] = ()
    if event.change == "removed":
        spans = diff(version.text, "")
    elif event.change != "failed":
        spans = diff(event.previous.text if event.previous else "", version.text)
    words = set(terms(" ".join(span.text for span in spans if span.change == "added") or version.text))
    trails = messages_behind(trace, _reasons(trace, event), words, visible)
    return Revision(
        key=version.key,
        change=event.change,
        version=excerpt(version, words),
        step=Link.of(event.step) if event.step else None,
        diff=spans,
        causes=tuple(excerpt(trail.node, words) for trail in trails),
        live=live,
    )


def _reasons(trace: Trace, event: _Event) -> list[Node]:
    """What the operation read besides this memory. If that is nothing, what the write around it read."""
    for step in enclosing(trace, event.step):
        read = [node for node in trace.inputs(step) if memory_of(node) != memory_of(event.version)]
        read = [node for node in read if node.kind not in ("template", "prompt", "query")]
        if read and (step is event.step or step.kind in (*WRITES, "other")):
            return read
    return []
