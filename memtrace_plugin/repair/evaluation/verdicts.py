"""Joining what an app returned to what it recorded, and putting the verdict into the trace."""

import uuid
from collections.abc import Sequence
from datetime import UTC, datetime
from typing import Any

from memtrace_plugin.attribution.model.client import estimate_tokens
from memtrace_plugin.graph.schema import Operation, Record, Variable
from memtrace_plugin.graph.view import Node, Selection
from memtrace_plugin.repair.evaluation.conversations import Question
from memtrace_plugin.repair.evaluation.results import Result
from memtrace_plugin.store.importing import import_records
from memtrace_plugin.store.opening import Store
from memtrace_plugin.store.trace import Trace


def bookmark(store: Store) -> int:
    """The position past which whatever the app records next will lie."""
    return next((node.position for node in Trace(store).find_nodes(newest=True, limit=1)), 0)


def record_verdict(store: Store, where: Selection, after: int, asked: Question, result: Result, judge: str) -> Result:
    """Returns the result with what the trace adds to it: the answer's id, and the size of its prompt."""
    trace = Trace(store)
    written = _written(trace, where, after, result.given) if result.error is None else []
    last = next((node for node in reversed(written) if node.kind == "answer"), None)
    same = next(
        (node for node in reversed(written) if node.kind == "answer" and node.text.strip() == result.given), None
    )
    prefix, now = uuid.uuid4().hex[:12], datetime.now(UTC)
    place: dict[str, Any] = {"scope": last.scope if last else where.scope, "experiment": where.experiment}
    place["time"] = asked.time or now

    query = Variable(
        id=f"{prefix}-q", kind="query", text=asked.question, attributes={"category": asked.category}, **place
    )
    expected = [
        Variable(id=f"{prefix}-e{n}", kind="expected", text=text, **place) for n, text in enumerate(asked.expected)
    ]
    records: list[Record] = [query, *expected]
    clock: dict[str, Any] = {"started": now, "ended": now, **place}
    answer = same.id if same else None
    if answer is None and result.error is None:
        # No adapter saw the model call, or the app changed the reply before it returned it.
        answer = f"{prefix}-a"
        sources = [last.id] if last else [node.id for node in written if node.kind == "context"]
        records += [
            Variable(id=answer, kind="answer", text=result.given, attributes={"question": query.id}, **place),
            Operation(
                id=f"{prefix}-g", kind="generate", name="app", inputs=[query.id, *sources], outputs=[answer], **clock
            ),
        ]
    verdict = {} if result.error else {"correct" if asked.expected else "abstained": result.correct}
    records.append(
        Operation(
            id=f"{prefix}-j",
            kind="judge",
            name=f"eval.{judge}",
            inputs=[query.id, *([answer] if answer else []), *(variable.id for variable in expected)],
            status="failed" if result.error else "ok",
            error=result.error,
            attributes={"case": asked.id, **verdict},
            **clock,
        )
    )
    import_records(store, ((asked.id, record) for record in records))
    return result.model_copy(update={"answer": answer, "prompt_tokens": _prompt_tokens(trace, written)})


def _written(trace: Trace, where: Selection, after: int, given: str) -> list[Node]:
    """What the app wrote while it answered. It may have named the person in its own way."""
    recent = trace.find_nodes(Selection(experiment=where.experiment), ["answer", "context", "prompt"], after=after)
    recent = [node for node in recent if node.producer]
    scopes = {node.scope for node in recent}
    if where.scope not in scopes and len(scopes) > 1:
        # Other conversations are running beside this one.
        scopes = {node.scope for node in recent if node.kind == "answer" and node.text.strip() == given}
    return [node for node in recent if node.scope in ({where.scope} & scopes or scopes)]


def _prompt_tokens(trace: Trace, written: Sequence[Node]) -> int | None:
    calls = trace.producers(node.id for node in written if node.kind == "answer").values()
    counted = sum((step.attributes.get("usage") or {}).get("input_tokens") or 0 for step in calls)
    return counted or sum(estimate_tokens(node.text) for node in written if node.kind == "prompt") or None
