"""Variables and operations as readers see them: hits joined to their writes, and long values loaded on first use."""

from collections.abc import Callable
from dataclasses import dataclass, field
from datetime import datetime
from functools import cached_property
from typing import Any

from memtrace_plugin.graph.kinds import OperationKind, Status, VariableKind


@dataclass(frozen=True)
class Selection:
    """Which part of a store to look at. The default is all of it."""

    scope: str | None = None
    experiment: str | None = None
    since: datetime | None = None
    until: datetime | None = None


EVERYTHING = Selection()


@dataclass(eq=False)
class Node:
    """A variable. `producer` is the id of the operation that wrote it; equal texts have equal digests."""

    id: str
    kind: VariableKind
    scope: str | None
    experiment: str | None
    time: datetime | None
    key: str | None
    space: str | None
    speaker: str | None
    producer: str | None
    size: int
    position: int
    digest: bytes = field(repr=False)
    load_text: Callable[[], str] = field(repr=False)
    load_attributes: Callable[[], dict[str, Any]] = field(repr=False)

    @cached_property
    def text(self) -> str:
        return self.load_text()

    @cached_property
    def attributes(self) -> dict[str, Any]:
        return self.load_attributes()


@dataclass(eq=False)
class Step:
    """An operation. `retires` includes what a delete retires by default; `writer` is its run, or else its file."""

    id: str
    kind: OperationKind
    name: str | None
    status: Status
    error: str | None
    scope: str | None
    experiment: str | None
    space: str | None
    time: datetime | None
    started: datetime | None
    ended: datetime | None
    parent: str | None
    run: str | None
    writer: str | None
    inputs: tuple[str, ...]
    outputs: tuple[str, ...]
    retires: tuple[str, ...]
    position: int
    load_attributes: Callable[[], dict[str, Any]] = field(repr=False)

    @cached_property
    def attributes(self) -> dict[str, Any]:
        return self.load_attributes()
