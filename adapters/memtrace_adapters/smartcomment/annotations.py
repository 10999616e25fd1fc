"""The verdicts that MemTraceBench's annotators added to a graph, in `data.annotations`."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any

from pydantic import BaseModel, ValidationError

from memtrace_adapters.smartcomment.lineage import Trail, Var
from memtrace_adapters.smartcomment.translation import Translation
from memtrace_plugin.errors import InputError
from memtrace_plugin.graph.schema import Name
from memtrace_plugin.graph.tracefile import first_problem

LABELS = {
    "extraction": "ExtractionError",
    "update": "UpdateError",
    "deletion": "DeletionError",
    "retrieval": "RetrievalError",
    "response": "ResponseError",
    "annotation": "AnnotationError",
    "judge": "LLMAsAJudgeError",
}
_ERROR_TYPES = {label.lower(): error_type for error_type, label in LABELS.items()}


class _Fields(BaseModel):
    query_id: str
    golden_answers: list[str | int | float] | str
    source_evidence_ids: list[str] | None = None
    final_error_type: str
    final_op_id: Name | None = None
    reason: str | None = None


@dataclass(frozen=True, slots=True)
class Annotation:
    """One labelled failure, in terms of the translated graph. `raw` is the record as the file has it."""

    place: str
    answer: str
    expected: str
    evidence: tuple[str, ...]
    error_type: str
    operation: str | None
    reason: str | None
    own_operations: Mapping[str, str]
    raw: Mapping[str, Any]


def annotations_of(translation: Translation, name: str) -> Iterator[Annotation]:
    """The annotations of a graph that has been translated to its end."""
    graph, lineage = translation.graph, translation.lineage

    def variables(node_id: str) -> tuple[Var, ...]:
        return lineage.read(node).variables if (node := graph.nodes.get(node_id)) else ()

    for index, raw in enumerate(graph.annotations):
        place = f"{name}: data.annotations[{index}]"
        try:
            fields = _Fields.model_validate(raw)
        except ValidationError as error:
            raise InputError(f"{place} is not valid ({first_problem(error)}): fix or remove it.") from None
        trail = next((lineage.trails[query] for query in variables(fields.query_id)), Trail())
        if trail.answer is None:
            raise InputError(
                f"{place} names {fields.query_id!r}, which nothing in the graph answers: fix or remove it."
            )
        error_type = _ERROR_TYPES.get("".join(filter(str.isalpha, fields.final_error_type)).lower())
        if error_type is None:
            raise InputError(
                f"{place} has the label {fields.final_error_type!r}: use one of {', '.join(LABELS.values())}."
            )
        gold = fields.golden_answers
        evidence = (each for node_id in fields.source_evidence_ids or () for each in variables(node_id))
        yield Annotation(
            place=place,
            answer=trail.answer.id,
            expected=gold if isinstance(gold, str) else ", ".join(map(str, gold)),
            evidence=tuple(each.id for each in evidence if each.kind == "message"),
            error_type=error_type,
            operation=fields.final_op_id,
            reason=fields.reason,
            own_operations=trail.operations,
            raw=raw,
        )
