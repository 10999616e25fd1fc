"""The one question that attribution asks of a text: does it give this fact?"""

from collections.abc import Mapping
from dataclasses import dataclass, field
from datetime import datetime
from typing import Protocol

from memtrace_plugin.attribution.diagnosis import Tokens


@dataclass(frozen=True)
class Passage:
    """A short text, or the lines of a long one that bear on the question."""

    id: str
    """Unique in its shortlist. Variables that hold the same words share one passage."""
    kind: str
    """`message` for what was said, `answer` for the answer under diagnosis, else the variable's kind."""
    text: str
    speaker: str | None = None
    time: datetime | None = None
    follows: str = ""
    """For a message, the one before it, which a short reply needs to make sense."""
    nearby: str = ""
    """For a message, the turns around it."""
    restated: tuple[str, ...] = ()
    """For a message, the facts and memories that were made from it more than from any message read with it."""
    beside: tuple[str, ...] = ()
    """For a derived text, all that its operation read."""
    inputs: tuple[str, ...] = ()
    """The passages that it was derived from."""
    by_assistant: bool = False
    traced: bool = True
    """False for a derived text that the trace shows no source for."""


@dataclass(frozen=True)
class Shortlist:
    """The few texts that decide a case."""

    question: str
    expected: str
    facts: tuple[str, ...]
    """The parts of the expected answer. Each is followed on its own."""
    passages: tuple[Passage, ...]
    local: Mapping[tuple[int, str], float] = field(default_factory=dict)
    """The local probe's probabilities, by index into `facts` and passage id."""


@dataclass(frozen=True)
class Reading:
    probability: float
    """That the passage gives the fact, as an answer to the question."""
    quote: str = ""
    """The words of the passage that give it."""
    kept: Mapping[str, float] = field(default_factory=dict)
    """Optional, by input passage: the probability that this one gives the fact if that one does."""


@dataclass(frozen=True)
class Readings:
    by_passage: Mapping[tuple[int, str], Reading]
    """By index into `Shortlist.facts` and passage id. A pair that is left out keeps the local probe's reading."""
    tokens: Tokens = field(default_factory=Tokens)
    notes: tuple[str, ...] = ()
    """Sentences for the diagnosis's `basis`, such as why a reply was not used."""


class Probe(Protocol):
    @property
    def name(self) -> str: ...

    def read(self, shortlist: Shortlist) -> Readings: ...
