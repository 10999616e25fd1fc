"""The graph's closed vocabularies. Apart from the schema, so that recording need not import Pydantic."""

from typing import Literal, get_args

FORMAT = 1

VariableKind = Literal[
    "message", "fact", "memory", "query", "context", "prompt", "template", "answer", "expected", "other"
]
OperationKind = Literal[
    "extract", "add", "update", "delete", "summarize", "retrieve", "assemble", "generate", "judge", "other"
]
Status = Literal["ok", "empty", "failed", "skipped"]
Liveness = Literal["live", "possibly", "unwritten", "ended"]

VARIABLE_KINDS = frozenset(get_args(VariableKind))
OPERATION_KINDS = frozenset(get_args(OperationKind))
WRITE_KINDS = frozenset({"extract", "add", "update", "delete", "summarize"})
