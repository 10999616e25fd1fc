"""An operation as Studio and OpenTelemetry are told of it, whether it is live or read from the store."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from memtrace_plugin.graph.view import Node, Step
    from memtrace_plugin.recording.handles import Operation, Variable
    from memtrace_plugin.store.trace import Trace


@dataclass(frozen=True)
class Address:
    """Names an operation's span: the outermost operation that it ran inside, and its own id."""

    root: str
    operation: str


@dataclass(frozen=True)
class Activity:
    chain: Sequence[Operation | Step]
    """The operation, then each one that it ran inside."""
    inputs: Sequence[Variable | Node]
    outputs: Sequence[Variable | Node]
    sources: Sequence[Address] = ()
    """The operations that wrote its inputs."""

    @property
    def operation(self) -> Operation | Step:
        return self.chain[0]

    @property
    def address(self) -> Address:
        return Address(self.chain[-1].id, self.operation.id)

    def inherited(self, attribute: str) -> str | None:
        """An attribute of the outermost operation that has it."""
        values = (operation.attributes.get(attribute) for operation in reversed(self.chain))
        return next((str(value) for value in values if value not in (None, "")), None)


@dataclass(frozen=True)
class Mark:
    """What a diagnosis or a finding says of an operation."""

    title: str
    error: str | None
    details: Mapping[str, Any] = field(default_factory=dict)


def live(operation: Operation) -> Activity:
    chain = [operation]
    while chain[-1].parent:
        chain.append(chain[-1].parent)
    return Activity(chain, operation.inputs, operation.outputs)


def stored(trace: Trace, step: Step) -> Activity:
    # A traced app imports this module, and must not pay for attribution.
    from memtrace_plugin.attribution.turn import enclosing

    writers = dict.fromkeys(trace.producers(step.inputs).values())
    sources = [Address(enclosing(trace, writer)[-1].id, writer.id) for writer in writers]
    return Activity(enclosing(trace, step), trace.inputs(step), trace.outputs(step), sources)
