"""What a report says. Every number in it is counted here from the diagnoses and the trace."""

from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from datetime import UTC, datetime

from pydantic import BaseModel

from memtrace_plugin.attribution.diagnosis import Diagnosis, ErrorType, Fault, Tokens
from memtrace_plugin.reporting.intervals import Gain, Share
from memtrace_plugin.terminal import counted

_FEWEST_FOR_A_GAIN = 20
# The way from said to answered: each stage, and the error that keeps a fact from reaching it.
STAGES: dict[ErrorType, str] = {
    "extraction": "Stored",
    "update": "Kept by updates",
    "deletion": "Not deleted",
    "retrieval": "In the prompt",
    "response": "In the answer",
}


class Stage(BaseModel):
    name: str
    error_type: ErrorType
    lost: int
    left: int


class Cause(BaseModel):
    """Faults of one type and mechanism in operations of one name."""

    error_type: ErrorType
    mechanism: str
    operation: str
    answers: list[str]
    """The wrong answers in which it has a part."""
    alone: int
    """How many of those have no other cause."""
    example: str
    """The explanation of its surest fault."""
    fixes: list[str]


class Spending(BaseModel):
    """The app's own model calls in one kind of operation."""

    kind: str
    calls: int
    input_tokens: int
    output_tokens: int


class PatchedRun(BaseModel):
    """An experiment that asked the same questions under a patch."""

    experiment: str | None
    baseline: str | None
    lines: list[str]
    gain: Gain
    fixed: dict[str, str]
    """The new text of each wrong answer that it fixed, by that answer's id."""

    @property
    def title(self) -> str:
        if self.experiment == self.baseline:
            return "Asked again under a patch"
        return f"{self.experiment or 'No experiment'} against {self.baseline or 'no experiment'}"

    @property
    def outcome(self) -> str:
        gain = self.gain
        counts = f"Fixed {len(gain.fixed)} and broke {len(gain.broken)} of {counted(gain.total, 'question')}"
        if gain.total < _FEWEST_FOR_A_GAIN:
            return f"{counts}, too few to measure a gain."
        return f"{counts}: {gain.points:+.1f} points (95% interval {gain.low:+.1f} to {gain.high:+.1f})."


class Report(BaseModel):
    created: datetime
    diagnoses: dict[str, Diagnosis]
    """By the answer's id, which is how the other fields name a case."""
    accuracy: dict[str, Share]
    """By experiment, over the answerable questions that have a verdict."""
    said: int
    stages: list[Stage]
    causes: list[Cause]
    suspect_labels: list[str]
    suspect_verdicts: list[str]
    unknown: list[str]
    mends: dict[str, list[str]] = {}
    patches: list[PatchedRun] = []
    spending: list[Spending] = []
    tokens: Tokens
    summary: str | None = None
    summary_model: str | None = None


def build_report(diagnoses: Sequence[Diagnosis], names: Mapping[str, str], accuracy: Mapping[str, Share]) -> Report:
    """`names` gives each blamed operation's name by its id."""
    blamed = [diagnosis for diagnosis in diagnoses if diagnosis.error_type in STAGES]
    fates = Counter(fate for diagnosis in blamed for fate in _fates(diagnosis) if fate in (*STAGES, "answered"))
    left, stages = fates.total(), []
    for error_type, name in STAGES.items():
        left -= fates[error_type]
        stages.append(Stage(name=name, error_type=error_type, lost=fates[error_type], left=left))
    answers = defaultdict(list)
    for diagnosis in diagnoses:
        answers[diagnosis.error_type].append(diagnosis.answer)
    return Report(
        created=datetime.now(UTC).replace(microsecond=0),
        diagnoses={diagnosis.answer: diagnosis for diagnosis in diagnoses},
        accuracy=dict(accuracy),
        said=fates.total(),
        stages=stages,
        causes=_causes(blamed, names),
        suspect_labels=answers["annotation"],
        suspect_verdicts=answers["judge"],
        unknown=answers["unknown"],
        tokens=sum((diagnosis.tokens for diagnosis in diagnoses), Tokens()),
    )


def _fates(diagnosis: Diagnosis) -> list[str]:
    # The explorer names a fault without splitting the answer into facts.
    return [path.fate for path in diagnosis.paths] or [fault.error_type for fault in diagnosis.faults]


def _causes(diagnoses: Sequence[Diagnosis], names: Mapping[str, str]) -> list[Cause]:
    faults: dict[tuple[ErrorType, str, str], dict[str, Fault]] = defaultdict(dict)
    for diagnosis in diagnoses:
        for fault in diagnosis.faults:
            if fault.error_type in STAGES:
                cause = fault.error_type, fault.mechanism, names.get(fault.operation or "", "no operation")
                faults[cause].setdefault(diagnosis.answer, fault)
    causes_of = Counter(answer for by_answer in faults.values() for answer in by_answer)
    causes = []
    for (error_type, mechanism, operation), by_answer in faults.items():
        advice = Counter(fault.advice for fault in by_answer.values() if fault.advice)
        causes.append(
            Cause(
                error_type=error_type,
                mechanism=mechanism,
                operation=operation,
                answers=sorted(by_answer, key=lambda answer: -by_answer[answer].probability),
                alone=sum(causes_of[answer] == 1 for answer in by_answer),
                example=max(by_answer.values(), key=lambda fault: fault.probability).explanation,
                fixes=[text for text, _ in advice.most_common(1)],
            )
        )
    return sorted(causes, key=lambda cause: (-len(cause.answers), -cause.alone, cause.error_type, cause.mechanism))
