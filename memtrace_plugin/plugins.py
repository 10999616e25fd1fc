"""Entry points: the one route by which adapters, formats, commands and listeners are found, ours and others'."""

from __future__ import annotations

from collections.abc import Sequence
from functools import cache
from importlib.metadata import EntryPoint, EntryPoints, entry_points
from typing import TYPE_CHECKING

from memtrace_plugin import settings

if TYPE_CHECKING:
    from memtrace_plugin.store.trace import Trace


@cache
def _installed() -> EntryPoints:
    found = entry_points()
    # Python 3.11 groups them in a dict.
    return EntryPoints(e for group in found.groups if group.startswith("memtrace.") for e in found.select(group=group))


def registered(group: str) -> list[EntryPoint]:
    """The entry points of `memtrace.<group>`, by name."""
    return sorted(_installed().select(group=f"memtrace.{group}"), key=lambda entry: entry.name)


def switched_on(group: str) -> list[EntryPoint]:
    """Those of a group whose name is a setting that is on."""
    return [entry for entry in registered(group) if settings.flag(entry.name)]


def publish(trace: Trace, *, diagnoses: Sequence[object] = (), findings: Sequence[object] = ()) -> None:
    """Hand results to each publisher that is switched on. One that fails costs a warning, never the results."""
    from memtrace_plugin.recording.faults import guard

    for entry in switched_on("publishers"):
        with guard(f"publishing to {entry.name}"):
            entry.load()(trace, diagnoses, findings)
