"""What a rule is, and what it finds."""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterable
from dataclasses import asdict, dataclass, replace
from datetime import datetime
from typing import TYPE_CHECKING, Any, Literal

from memtrace_plugin.graph.times import microseconds
from memtrace_plugin.graph.view import Node, Step

if TYPE_CHECKING:
    from memtrace_plugin.attribution.checks.reading import Reading

Severity = Literal["error", "warning"]

MOST_REPEATS = 20
_QUOTED = 500


@dataclass(frozen=True)
class Evidence:
    label: str
    text: str
    variable: str | None = None


def quote(label: str, text: object, variable: str | None = None) -> Evidence:
    whole = str(text)
    return Evidence(label, whole if len(whole) <= _QUOTED else f"{whole[: _QUOTED - 1]}…", variable)


def cite(label: str, node: Node) -> Evidence:
    return quote(label, node.text, node.id)


@dataclass(frozen=True)
class Flaw:
    """What a rule has to say of one operation."""

    message: str
    fix: str
    evidence: tuple[Evidence, ...] = ()
    cause: str = ""
    """Flaws of one rule in operations of one name are repeats, unless this tells them apart."""


@dataclass(frozen=True)
class Rule:
    name: str
    severity: Severity
    title: str
    kinds: Collection[str]
    """Of the operations that it looks at."""
    examine: Callable[[Reading, Step], Flaw | None]


@dataclass(frozen=True)
class Repeat:
    operation: str
    scope: str | None
    answer: str | None
    time: datetime | None


@dataclass(frozen=True)
class Finding:
    """The latest operation in which a rule found one flaw, and the others in which it found the same."""

    rule: str
    severity: Severity
    operation: str
    message: str
    fix: str
    evidence: tuple[Evidence, ...]
    name: str
    """The operation's name, or else its kind."""
    cause: str
    scope: str | None
    experiment: str | None
    time: datetime | None
    answer: str | None
    """For an error, the reply in which it happened."""
    repeats: tuple[Repeat, ...]
    """The latest few, newest first. This one is among them."""
    count: int = 1

    def as_json(self) -> dict[str, Any]:
        return {name: value for name, value in asdict(self).items() if name != "cause"}


def grouped(findings: Iterable[Finding]) -> list[Finding]:
    """One finding for each flaw: errors first, then the most frequent. Groups may be grouped again."""
    groups: dict[tuple[str | None, ...], Finding] = {}
    for finding in findings:
        flaw = (finding.rule, finding.experiment, finding.name, finding.cause)
        groups[flaw] = _merged(groups[flaw], finding) if flaw in groups else finding
    return sorted(groups.values(), key=lambda group: (group.severity != "error", -group.count, group.rule))


def _merged(earlier: Finding, later: Finding) -> Finding:
    # The sort is stable, so of two at one time the one that was met later leads.
    repeats = sorted((*later.repeats, *earlier.repeats), key=lambda each: -microseconds(each.time) if each.time else 0)
    latest = later if repeats[0].operation == later.operation else earlier
    return replace(latest, count=earlier.count + later.count, repeats=tuple(repeats[:MOST_REPEATS]))
