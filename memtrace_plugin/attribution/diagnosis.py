"""What a diagnosis is asked, and what it says."""

from datetime import datetime
from typing import Literal

from pydantic import BaseModel, ConfigDict, Field

ErrorType = Literal["extraction", "update", "deletion", "retrieval", "response", "judge", "annotation", "unknown"]
Method = Literal["follow", "explore", "search"]


class _Record(BaseModel):
    # Extra fields are ignored so that a stored diagnosis, with its id and date, loads as it is.
    model_config = ConfigDict(frozen=True, extra="ignore")


class Case(_Record):
    """A wrong answer and the answer that was wanted."""

    answer: str
    """The answer's id, a unique prefix of it, the host's reply id, or `last`."""
    expected: str
    case: str | None = None
    """The case's name. Default: the answer's id."""
    question: str | None = None
    """Default: the question that the trace gives for the answer."""
    evidence: tuple[str, ...] = ()
    """Ids of messages that are known to state the expected answer."""


class Excerpt(_Record):
    """The words of one variable that matter to a case."""

    variable: str
    kind: str
    text: str
    key: str | None = None
    speaker: str | None = None
    time: datetime | None = None


class Hop(_Record):
    """One operation on a fact's path, with the text that went in and the text that came out."""

    operation: str
    kind: str
    name: str | None = None
    time: datetime | None = None
    before: Excerpt | None = None
    after: Excerpt | None = None
    """None if the operation wrote nothing in its place, as after a deletion or a failure."""
    carried: bool = True
    """False on the hop that lost the fact, which is the last of its path."""


class FactPath(_Record):
    """The fate of one fact that the expected answer needs."""

    fact: str
    fate: ErrorType | Literal["answered"]
    """`answered` if this part of the answer was right."""
    operation: str | None = None
    probability: float = Field(default=1.0, ge=0, le=1)
    said: Excerpt | None = None
    hops: tuple[Hop, ...] = ()


class Fault(_Record):
    """An operation to blame, how it went wrong and what to change."""

    error_type: ErrorType
    operation: str | None
    mechanism: str
    explanation: str
    advice: str = ""
    probability: float = Field(default=1.0, ge=0, le=1)
    facts: tuple[str, ...] = ()
    """The needed facts that were lost here."""
    before: Excerpt | None = None
    """The last text that gave the fact. A corrected output is made from it."""
    after: Excerpt | None = None
    """The output that should have given the fact and does not, if there is one."""


class Origin(_Record):
    """Where the wrong claim in the answer came from."""

    mechanism: Literal["stale", "invented", "misattributed", "planted", "repeated", "distractor", "model"]
    explanation: str
    operation: str | None = None
    """The operation that brought the claim into memory or into the answer."""
    chain: tuple[Excerpt, ...] = ()
    """The texts that held the claim, earliest first."""


class Replay(_Record):
    """The outcome of correcting one operation's output and running the model calls below it again."""

    operation: str | None
    verdict: Literal["confirmed", "refuted", "not replayable"]
    explanation: str = ""
    model: str | None = None
    correction: str = ""
    corrected_answers: tuple[str, ...] = ()
    control_answers: tuple[str, ...] = ()
    corrected_right: int = 0
    control_right: int = 0
    rerun: tuple[str, ...] = ()
    """Ids of the operations that ran again."""
    assumed: tuple[str, ...] = ()
    """Ids of the operations that were taken to pass the correction on."""
    uncovered: Fault | None = None
    """The fault that this one masked."""


class Tokens(_Record):
    """What a diagnosis cost in calls to a language model."""

    input: int = 0
    output: int = 0
    calls: int = 0

    def __add__(self, other: "Tokens") -> "Tokens":
        return Tokens(input=self.input + other.input, output=self.output + other.output, calls=self.calls + other.calls)

    @property
    def total(self) -> int:
        return self.input + self.output


class Diagnosis(_Record):
    """Why one answer was wrong. `error_type` and `operation` are those of the main fault, `faults[0]`."""

    case: str
    answer: str
    """The answer's id."""
    question: str
    expected: str
    given: str = ""
    """The answer's text."""
    scope: str | None = None
    experiment: str | None = None

    error_type: ErrorType
    operation: str | None
    confidence: float = Field(ge=0, le=1)
    faults: tuple[Fault, ...]
    """The decisive set: correcting all of these, and no fewer, brings every needed fact to the answer."""
    runner_up: Fault | None = None
    """The best of `alternatives`, when it is close."""
    alternatives: tuple[Fault, ...] = ()
    """Other operations that may be to blame, likeliest first."""
    paths: tuple[FactPath, ...] = ()
    origin: Origin | None = None

    basis: tuple[str, ...] = ()
    """What the confidence rests on, a sentence each."""
    gaps: tuple[str, ...] = ()
    """History that is missing from the trace, a sentence each."""
    method: Method = "follow"
    probe: str = "local"
    """`local`, `words` (local, without the embedding model) or the name of a language model."""
    replays: tuple[Replay, ...] = ()
    tokens: Tokens = Tokens()

    def _repr_html_(self) -> str:
        from importlib import import_module

        # Notebooks ask the object itself, but drawing it belongs to the layer above.
        return str(import_module("memtrace_plugin.reporting.diagnosis_html").render(self))
