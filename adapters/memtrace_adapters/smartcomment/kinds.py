"""What smartcomment's free-form categories mean in our graph. The first spelling of each is MemBase's."""

from memtrace_adapters.smartcomment.source import Edge, Node, Op

_VARIABLES = {
    "message": "message",
    "memory_entry": "memory",
    "memory": "memory",
    "memory_unit": "memory",
    "message & query": "query",
    "query": "query",
    "question": "query",
    "memory_context": "context",
    "context": "context",
    "prompt": "prompt",
    "template": "template",
    "prediction": "answer",
    "answer": "answer",
    "golden_answers": "expected",
    "fact": "fact",
}
_OPERATIONS = {
    "extraction": "extract",
    "extract": "extract",
    "add": "add",
    "update": "update",
    "deletion": "delete",
    "delete": "delete",
    "summarization": "summarize",
    "summarize": "summarize",
    "retrieval": "retrieve",
    "retrieve": "retrieve",
    "search": "retrieve",
    "generation": "generate",
    "generate": "generate",
}
# Values that only hold raw turns on their way to a memory. No model that answers ever sees them.
STAGING = frozenset({"message_buffer", "temporary_variable", "new_messages", "history_messages"})


def variable_kind(node: Node) -> str:
    """The kind of variable that a node is, by its class if that says, else by its category."""
    return _VARIABLES.get(node.class_name or "") or _VARIABLES.get(node.category.lower(), "other")


def operation_kind(op: Op) -> str:
    """The kind that an operation claims. What it writes may make that more exact."""
    return _OPERATIONS.get(op.category.lower(), "other")


def is_hit(edge: Edge) -> bool:
    """Whether an edge says that a search returned a stored memory, which smartcomment draws as if it wrote it."""
    return operation_kind(edge.op) == "retrieve" and variable_kind(edge.target) == "memory"
