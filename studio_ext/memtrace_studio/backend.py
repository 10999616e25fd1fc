"""Spans for any OpenTelemetry backend, as the standard `OTEL_EXPORTER_OTLP_*` settings describe it."""

from collections.abc import Sequence
from importlib import import_module

from opentelemetry.sdk.trace.export import SpanExporter, SpanExportResult

from memtrace_plugin import settings
from memtrace_plugin.errors import InputError
from memtrace_studio.activity import Activity
from memtrace_studio.spans import Spans

_TRANSPORTS = {"http/protobuf": "http", "grpc": "grpc"}


class Backend:
    def __init__(self, *, text: bool) -> None:
        self._exporter = _exporter()
        self._spans = Spans(text=text, studio=False)

    def send(self, activities: Sequence[Activity]) -> None:
        made = [span for activity in activities for span in self._spans.of(activity, activity.inherited("session"))]
        if made and self._exporter.export(made) is not SpanExportResult.SUCCESS:
            self.close()
            raise ConnectionError("the export failed, so check OTEL_EXPORTER_OTLP_ENDPOINT")

    def close(self) -> None:
        self._exporter.shutdown()


def _exporter() -> SpanExporter:
    named = settings.text("OTEL_EXPORTER_OTLP_TRACES_PROTOCOL") or settings.text("OTEL_EXPORTER_OTLP_PROTOCOL")
    transport = _TRANSPORTS.get((named or "http/protobuf").lower())
    if transport is None:
        raise InputError(f"set OTEL_EXPORTER_OTLP_PROTOCOL to {' or '.join(_TRANSPORTS)}")
    try:
        module = import_module(f"opentelemetry.exporter.otlp.proto.{transport}.trace_exporter")
    except ModuleNotFoundError:
        raise InputError(f"install opentelemetry-exporter-otlp-proto-{transport}") from None
    exporter: SpanExporter = module.OTLPSpanExporter()
    return exporter
