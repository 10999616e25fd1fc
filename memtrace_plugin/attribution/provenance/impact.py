"""All that one message or memory influenced."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from memtrace_plugin.attribution.provenance.rows import operation_row, variable_row
from memtrace_plugin.attribution.provenance.spread import Carrier, Spread, spread, whole
from memtrace_plugin.attribution.turn import is_window
from memtrace_plugin.graph.view import Node, Step
from memtrace_plugin.store.trace import Trace


@dataclass(frozen=True)
class Touched:
    node: Node
    step: Step
    """The operation that wrote it, or for a tool the call, or for a removed memory the removal."""
    via: Node
    """The input through which the influence came."""
    sure: bool
    """False for an answer or call that was shown the text and repeats none of it, and a memory that may reword it."""
    live: bool | None = None

    def as_json(self) -> dict[str, Any]:
        tool = {"tool": self.step.attributes["tool"]} if "tool" in self.step.attributes else {}
        found = {"operation": operation_row(self.step), "via": self.via.id, "sure": self.sure, "live": self.live}
        return {**variable_row(self.node), **tool, **found}


@dataclass(frozen=True)
class Impact:
    start: Node
    memories: tuple[Touched, ...]
    removed: tuple[Touched, ...]
    """Other memories that it caused to be deleted."""
    answers: tuple[Touched, ...]
    tool_calls: tuple[Touched, ...]
    tainted: tuple[Node, ...]
    """The memories that surely hold its words, itself among them if it is one."""
    truncated: bool

    @property
    def steps(self) -> tuple[Step, ...]:
        """The removals that it surely caused."""
        return tuple(dict.fromkeys(each.step for each in self.removed if each.sure))

    def as_json(self) -> dict[str, Any]:
        parts = {name: getattr(self, name) for name in ("memories", "removed", "answers", "tool_calls")}
        rows = {name: [each.as_json() for each in touched] for name, touched in parts.items()}
        return {"start": variable_row(self.start), **rows, "truncated": self.truncated}


def impact(trace: Trace, start: Node, *, every_version: bool = False) -> Impact:
    """Across runs and scopes, since a shared memory carries one user's words to another."""
    starts = trace.versions(start) if every_version else [start]
    found = spread(trace, map(whole, starts))
    carriers = sorted(found.carriers.values(), key=lambda carrier: carrier.node.position)
    stored = [each for each in carriers if each.node.kind == "memory" and not is_window(each.node)]
    return Impact(
        start,
        memories=tuple(_touched(trace, stored)),
        removed=tuple(_removed(trace, found)),
        answers=tuple(_touched(trace, [each for each in carriers if each.node.kind == "answer"])),
        tool_calls=tuple(_tool_calls(trace, found, carriers)),
        tainted=tuple(each.node for each in stored if each.sure),
        truncated=found.truncated,
    )


def _touched(trace: Trace, carriers: list[Carrier]) -> Iterator[Touched]:
    for each in carriers:
        if each.step and each.via:
            live = trace.ended_by(each.node) is None if each.node.kind == "memory" else None
            yield Touched(each.node, each.step, each.via, each.sure, live)


def _removed(trace: Trace, found: Spread) -> Iterator[Touched]:
    for step, read in found.readers.items():
        causes = [each for each in read if each.node.id not in step.retires and not is_window(each.node)]
        if cause := max(causes, key=lambda each: each.sure, default=None):
            news = [node for node in trace.inputs(step) if node.kind in ("message", "fact", "other")]
            sure = cause.sure and all(node.id in found.carriers or node.kind == "other" for node in news)
            for node in trace.nodes(step.retires):
                if node.kind == "memory" and node.id not in found.carriers and not is_window(node):
                    yield Touched(node, step, cause.node, sure, live=False)


def _tool_calls(trace: Trace, found: Spread, carriers: list[Carrier]) -> Iterator[Touched]:
    """Each tool that ran, and each call that a model made where the trace does not see the tool run."""
    ran = set()
    for step, read in found.readers.items():
        if read and step.attributes.get("tool"):
            call = max(read, key=lambda each: (each.node.kind == "other", each.sure))
            ran.add(call.node)
            yield Touched(call.node, step, call.via or call.node, call.sure)
    for each in carriers:
        by_model = each.node.kind == "other" and each.step and each.step.kind == "generate"
        if by_model and each.node not in ran and each.node.text.rstrip().endswith(")"):
            yield from _touched(trace, [each])
