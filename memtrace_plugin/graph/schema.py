"""The records of a trace as they cross a boundary. docs/graph.md says what each field means."""

from datetime import datetime
from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, Field, TypeAdapter, model_validator

from memtrace_plugin.graph.kinds import OperationKind, Status, VariableKind
from memtrace_plugin.graph.limits import NAME_BYTES, TEXT_CHARACTERS, encodable
from memtrace_plugin.graph.times import in_utc, parse_time


def _fits(name: str) -> str:
    if len(name.encode()) > NAME_BYTES:
        raise ValueError(f"is longer than {NAME_BYTES} bytes")
    if "\0" in name:
        raise ValueError("holds a NUL character")
    return name


def _time(value: object) -> object:
    return parse_time(value) if isinstance(value, str) else value


def _text(value: object) -> object:
    return encodable(value) if isinstance(value, str) else value


def _lower(value: object) -> object:
    return value.strip().lower() if isinstance(value, str) else value


Name = Annotated[str, AfterValidator(_fits)]
Id = Annotated[str, Field(min_length=1), AfterValidator(_fits)]
Time = Annotated[datetime, BeforeValidator(_time)]
Clock = Annotated[Time, AfterValidator(in_utc)]
Attributes = Annotated[dict[str, Any], BeforeValidator(lambda value: {} if value is None else value)]


class _Open(BaseModel):
    model_config = ConfigDict(extra="allow", frozen=True, coerce_numbers_to_str=True)


class Candidate(_Open):
    key: str | None = None
    score: float | None = None
    cut: str | None = None


class Retrieval(_Open):
    """The attributes of a `retrieve`."""

    top_k: int | None = None
    threshold: float | None = None
    filter: Any = None
    candidates: list[Candidate] | None = None


class Usage(_Open):
    input_tokens: int | None = None
    output_tokens: int | None = None


class ModelCall(_Open):
    """The attributes of any operation that called a model."""

    model: str | None = None
    request: dict[str, Any] | None = None
    reply: Any = None
    usage: Usage | None = None


class Judgement(_Open):
    """The attributes of a `judge`."""

    correct: bool | None = None
    evidence: list[str] | None = None


_ATTRIBUTES: dict[str, type[_Open]] = {"retrieve": Retrieval, "judge": Judgement}


class Header(_Open):
    type: Literal["header"] = "header"
    format: int = 1


class _Record(_Open):
    id: Id
    scope: Name | None = None
    experiment: Name | None = None


class Variable(_Record):
    type: Literal["variable"] = "variable"
    kind: Annotated[VariableKind, BeforeValidator(_lower)]
    text: Annotated[str, Field(max_length=TEXT_CHARACTERS), BeforeValidator(_text)]
    time: Time | None = None
    key: Name | None = None
    space: Name | None = None
    speaker: Name | None = None
    attributes: Attributes = {}


class Operation(_Record):
    type: Literal["operation"] = "operation"
    kind: Annotated[OperationKind, BeforeValidator(_lower)]
    name: Name | None = None
    time: Time | None = None
    inputs: list[Id] = []
    outputs: list[Id] = []
    retires: list[Id] = []
    status: Annotated[Status, BeforeValidator(lambda value: _lower(value or "ok"))] = "ok"
    error: Annotated[str | None, BeforeValidator(_text)] = None
    parent: Id | None = None
    space: Name | None = None
    run: Name | None = None
    started: Clock | None = None
    ended: Clock | None = None
    attributes: Attributes = {}

    @model_validator(mode="after")
    def _typed_attributes(self) -> Self:
        if self.attributes:
            _ATTRIBUTES.get(self.kind, _Open).model_validate(self.attributes)
            ModelCall.model_validate(self.attributes)
        return self


class Gap(_Record):
    """History that is known to be missing. With no scope, it may be anybody's."""

    type: Literal["gap"] = "gap"
    reason: str
    since: Clock | None = None
    until: Clock | None = None
    count: int | None = None


class StoredDiagnosis(_Record):
    """What the store needs to know of a diagnosis. The rest rides along as extra fields."""

    type: Literal["diagnosis"] = "diagnosis"
    case: Name
    answer: Name | None = None
    created: Clock | None = None


class Label(_Record):
    """A person's verdict on a case."""

    type: Literal["label"] = "label"
    case: Name
    answer: Name | None = None
    created: Clock | None = None
    expected: str | None = None
    error_type: str | None = None
    operation: Name | None = None
    note: str | None = None


Record = Variable | Operation | Gap | StoredDiagnosis | Label
RECORD: TypeAdapter[Record] = TypeAdapter(Annotated[Record, Field(discriminator="type")])


def fields_of(record: Record) -> dict[str, Any]:
    """A record as a trace file has it, less the optional fields that say nothing."""
    fields = {"type": record.type}
    for name, value in record.__dict__.items():
        if value or name in {"scope", "time", "inputs", "outputs"} or value in ("", 0):
            fields[name] = value
    return fields | (record.model_extra or {})
