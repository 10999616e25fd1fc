"""Translate a step that extracts, stores, removes or only passes on."""

from memtrace_adapters.smartcomment import values
from memtrace_adapters.smartcomment.kinds import STAGING, variable_kind
from memtrace_adapters.smartcomment.lineage import Var
from memtrace_adapters.smartcomment.source import Node
from memtrace_adapters.smartcomment.step import Step


def write_change(step: Step) -> None:
    """Write the step with what is left of its nodes once buffers and the stages of a model call are taken out."""
    lineage = step.lineage
    retired = [variable for node in step.deleted for variable in step.variables(node)]
    newest = {node.name: node for node in step.written if variable_kind(node) == "memory"}
    stored_before = len(lineage.memories)
    outputs: list[Var] = []
    stages: list[Node] = []
    buffered = False
    for node in step.written:
        if (turns := _turns_in(step, node)) is not None:
            lineage.bind(node, turns)
            buffered = True
        elif newest.get(node.name, node) is node and (written := _outputs(step, node)):
            lineage.bind(node, written, step.query)
            outputs += written
        else:
            stages.append(node)
    for node in stages:
        lineage.bind(node, () if node in step.results else outputs, step.query)

    kind, inputs = step.kind, step.inputs
    if (memories := sum(variable.kind == "memory" for variable in outputs)) and kind in ("update", "other"):
        all_new = len(lineage.memories) - stored_before == memories
        kind = "add" if all_new and not retired and "context_window" not in step.op.metadata else "update"
    elif retired and kind == "other":
        kind = "delete"
    elif buffered and not outputs and kind != "extract":
        # Holding a turn for later is no write, and the step that could have stored it reads it again.
        fresh = (node for node in step.read if variable_kind(node) == "message")
        kind, inputs = "other", [variable for node in fresh for variable in step.variables(node)]
    status = "empty" if not outputs and not retired and kind in ("extract", "add", "update") else "ok"
    step.emit(kind, inputs, outputs, retires=[variable.id for variable in retired] or None, status=status)


def _turns_in(step: Step, node: Node) -> list[Var] | None:
    """The messages that a buffer or an unprocessed unit holds word for word. None for any other value."""
    raw_unit = variable_kind(node) == "memory" and values.memory_text(node.load()[0]) is None
    if node.category not in STAGING and not raw_unit:
        return None
    decoded = values.decode(node.load()[0])
    held = decoded if isinstance(decoded, str) else set(values.strings_in(decoded))
    messages = dict.fromkeys(variable for variable in step.inputs if variable.kind == "message")
    turns = [turn for turn in messages if turn.node and values.message(turn.node.load()[0]).content in held]
    return turns if turns or raw_unit or node.category == "message_buffer" else None


def _outputs(step: Step, node: Node) -> list[Var]:
    kind, result = variable_kind(node), node in step.results
    if kind == "memory":
        role = "window" if "context_window" in step.op.metadata else None
        return [step.lineage.write(node, kind, attributes={"role": role})]
    if kind == "prompt" and not result:
        step.keep_request(values.text_of(node.load()[0]))
        return []
    if kind == "other" and node.category == "llm_response":
        step.attributes.setdefault("reply", values.text_of(node.load()[0]))
        # A decision quotes the memories that it removes, and must not pass for a copy of them.
        if not result or (step.kind in ("update", "delete") and isinstance(values.decode(node.load()[0]), dict)):
            return []
    if step.op.category == "boundary_detection" or node.class_name == "delete_marker":
        return []
    if step.kind == "extract" and kind in ("other", "fact") and result:
        decoded = values.decode(node.load()[0])
        if isinstance(decoded, list) and all(isinstance(fact, str) for fact in decoded):
            return [step.lineage.derive(node, "fact", fact) for fact in decoded]
        kind = "fact"
    return [step.lineage.write(node, "context" if step.kind == "retrieve" and kind == "other" else kind)]
