"""Operations as OpenTelemetry spans, with the `gen_ai.memory.*` conventions."""

from __future__ import annotations

import json
from collections.abc import Iterable, Sequence
from datetime import UTC, datetime
from hashlib import sha256
from typing import TYPE_CHECKING, Any

from opentelemetry.context import Context
from opentelemetry.exporter.otlp.proto.common.trace_encoder import encode_spans
from opentelemetry.sdk.resources import OTELResourceDetector, Resource
from opentelemetry.sdk.trace import ReadableSpan, TracerProvider
from opentelemetry.sdk.trace.id_generator import IdGenerator
from opentelemetry.sdk.trace.sampling import ALWAYS_ON
from opentelemetry.trace import Link, NonRecordingSpan, SpanContext, StatusCode, TraceFlags, set_span_in_context

from memtrace_plugin.graph.times import microseconds
from memtrace_plugin.recording.handles import as_name
from memtrace_studio.activity import Activity, Address, Mark
from memtrace_studio.client import Studio

if TYPE_CHECKING:
    from memtrace_plugin.graph.view import Node
    from memtrace_plugin.recording.handles import Variable

_MEMORY_OPERATIONS = {
    "add": "create_memory",
    "update": "update_memory",
    "summarize": "update_memory",
    "delete": "delete_memory",
    "retrieve": "search_memory",
}
_TEXT_CHARACTERS = 4000
_LISTED = 50
# Studio refuses a body of more than 10 MB.
_BODY_BYTES = 8_000_000


class Spans:
    """Makes spans on a tracer provider of its own, for one thread. The app's global provider is never touched.

    Ids follow from the operations' ids, so that any process can link to a span, or send it again with a mark.
    """

    def __init__(self, *, text: bool, studio: bool) -> None:
        self._text, self._studio = text, studio
        self._ids = _ChosenIds()
        # Not Resource.create, whose thread pool cannot start while the app is exiting.
        resource = Resource({"service.name": "memtrace"}).merge(OTELResourceDetector().detect())
        provider = TracerProvider(ALWAYS_ON, resource, shutdown_on_exit=False, id_generator=self._ids)
        self._tracer = provider.get_tracer("memtrace")

    def of(self, activity: Activity, conversation: str | None, mark: Mark | None = None) -> list[ReadableSpan]:
        """The operation's span; none if the SDK is switched off."""
        operation, root = activity.operation, activity.address.root
        parent = Address(root, activity.chain[1].id) if len(activity.chain) > 1 else None
        attributes = self._attributes(activity, conversation, mark)
        error = mark.error if mark else None
        if operation.status in ("failed", "skipped"):
            error = error or (operation.error if self._text else None) or operation.status
        started = operation.started or operation.time
        return self._span(activity.address, parent, activity.sources, attributes, error, started, operation.ended)

    def verdict(
        self, name: str, mark: Mark, blamed: Activity | None, conversation: str, time: datetime | None
    ) -> list[ReadableSpan]:
        """A root span that states a verdict, since Studio folds the tree and draws a failed span like any other."""
        attributes = {
            "gen_ai.operation.name": "diagnosis",
            "gen_ai.conversation.id": conversation,
            **_dialog(mark.title, blamed, mark),
        }
        return self._span(
            Address(name, name), None, [blamed.address] if blamed else [], attributes, mark.error, time, None
        )

    def _attributes(self, activity: Activity, conversation: str | None, mark: Mark | None) -> dict[str, Any]:
        operation = activity.operation
        name = "turn" if operation.attributes.get("turn") else _MEMORY_OPERATIONS.get(operation.kind, operation.kind)
        attributes = {
            "gen_ai.operation.name": name,
            "gen_ai.conversation.id": conversation,
            "gen_ai.request.model": operation.attributes.get("model"),
            "error.type": operation.status if operation.status in ("failed", "skipped") else None,
            "memtrace.operation.id": operation.id,
            "memtrace.operation.name": as_name(operation.name),
            "memtrace.operation.status": operation.status,
            "memtrace.scope": as_name(operation.scope),
            "memtrace.experiment": operation.experiment,
        }
        if operation.kind in _MEMORY_OPERATIONS:
            attributes |= self._memory(activity)
        if self._studio:
            failure = attributes["error.type"] and f"✕ {operation.status}"
            title = " · ".join(
                part for part in (mark.title if mark else failure, as_name(operation.name) or name) if part
            )
            attributes |= _dialog(title, activity, mark)
        return {key: str(value) if isinstance(value, dict | list) else value for key, value in attributes.items()}

    def _memory(self, activity: Activity) -> dict[str, Any]:
        operation = activity.operation
        touched = activity.inputs if operation.kind in ("retrieve", "delete") else activity.outputs
        records = [each for each in touched if each.kind not in ("query", "template", "prompt")]
        attributes: dict[str, Any] = {
            "gen_ai.memory.store.id": operation.space,
            "gen_ai.memory.record.count": len(records),
        }
        if len(records) == 1 and operation.kind != "retrieve":
            attributes["gen_ai.memory.record.id"] = records[0].key or records[0].id
        if self._text:
            # The recorder takes any attributes from an app's own code.
            given = operation.attributes.get("candidates")
            candidates = [each for each in given if isinstance(each, dict)] if isinstance(given, list) else []
            scores = {str(each.get("key")): each.get("score") for each in candidates}
            listed = [{"id": each.key or each.id, "content": _short(each.text)} for each in records[:_LISTED]]
            scored = [
                each if scores.get(each["id"]) is None else {**each, "score": scores[each["id"]]} for each in listed
            ]
            attributes["gen_ai.memory.records"] = _json(scored)
            queries = (_short(each.text) for each in activity.inputs if each.kind == "query")
            attributes["gen_ai.memory.query.text"] = next(queries, None)
        return attributes

    def _span(
        self,
        address: Address,
        parent: Address | None,
        sources: Iterable[Address],
        attributes: dict[str, Any],
        error: str | None,
        started: datetime | None,
        ended: datetime | None,
    ) -> list[ReadableSpan]:
        self._ids.chosen = _context(address)
        start = _nanoseconds(started or datetime.now(UTC))
        span = self._tracer.start_span(
            attributes["gen_ai.operation.name"],
            set_span_in_context(NonRecordingSpan(_context(parent)), Context()) if parent else Context(),
            attributes={key: value for key, value in attributes.items() if value is not None},
            links=[Link(_context(source), {"memtrace.link": "input"}) for source in sources],
            start_time=start,
        )
        if error:
            span.set_status(StatusCode.ERROR, error)
        span.end(max(start, _nanoseconds(ended)) if ended else start)
        return [span] if isinstance(span, ReadableSpan) else []


class Batch:
    """Spans on their way to Studio.

    The SDK's exporter would give Studio the headers and compression that are set for another backend.
    """

    def __init__(self, studio: Studio) -> None:
        self._studio = studio
        self._spans = Spans(text=True, studio=True)
        self._waiting: list[ReadableSpan] = []

    def add(self, activity: Activity, run: str, mark: Mark | None = None) -> None:
        self._waiting += self._spans.of(activity, run, mark)

    def add_verdict(self, name: str, mark: Mark, blamed: Activity | None, run: str, time: datetime | None) -> None:
        self._waiting += self._spans.verdict(name, mark, blamed, run, time)

    def send(self) -> None:
        waiting, self._waiting = self._waiting, []
        self._export(waiting)

    def _export(self, spans: Sequence[ReadableSpan]) -> None:
        body = encode_spans(spans).SerializeToString()
        if len(body) > _BODY_BYTES and len(spans) > 1:
            self._export(spans[: len(spans) // 2])
            self._export(spans[len(spans) // 2 :])
        elif spans:
            self._studio.export(body)


class _ChosenIds(IdGenerator):
    chosen: SpanContext

    def generate_span_id(self) -> int:
        return self.chosen.span_id

    def generate_trace_id(self) -> int:
        return self.chosen.trace_id


def _context(address: Address) -> SpanContext:
    trace, span = (sha256(name.encode()).digest() for name in (address.root, address.operation))
    return SpanContext(int.from_bytes(trace[:16]), int.from_bytes(span[-8:]), False, TraceFlags(TraceFlags.SAMPLED))


def _dialog(title: str, activity: Activity | None, mark: Mark | None) -> dict[str, Any]:
    """Studio's row and dialog show these three attributes and no others."""
    given: dict[str, Any] = {}
    result: dict[str, Any] = dict(mark.details) if mark else {}
    if activity:
        operation = activity.operation
        given["operation"] = f"{as_name(operation.name) or operation.kind} {operation.id}"
        given["inputs"] = [_listed(each) for each in activity.inputs[:_LISTED]]
        given |= {key: operation.attributes[key] for key in ("top_k", "threshold") if key in operation.attributes}
        result |= {"status": operation.status, **({"error": operation.error} if operation.error else {})}
        result["outputs"] = [_listed(each) for each in activity.outputs[:_LISTED]]
    return {
        # Studio parses text that is JSON, and its page breaks on a name that has become an object.
        "agentscope.function.name": _json(title),
        "agentscope.function.input": _json(given),
        "agentscope.function.output": _json(result),
    }


def _listed(variable: Variable | Node) -> dict[str, str]:
    return {variable.kind: _short(variable.text), **({"key": variable.key} if variable.key else {})}


def _short(text: str) -> str:
    """A prompt or a window has its news at the end, so the middle goes."""
    half = _TEXT_CHARACTERS // 2
    return text if len(text) <= _TEXT_CHARACTERS else f"{text[:half]} […] {text[-half:]}"


def _json(value: object) -> str:
    return json.dumps(value, ensure_ascii=False, default=str)


def _nanoseconds(time: datetime) -> int:
    return min(max(1, microseconds(time) * 1000), 2**63 - 1)
