"""The listeners behind MEMTRACE_STUDIO and MEMTRACE_OTEL. Their destinations are imported on the relay's thread."""

from collections.abc import Callable

from memtrace_plugin import settings
from memtrace_plugin.errors import require
from memtrace_studio.relay import Destination, Relay


def studio_listener() -> Relay:
    def load() -> Callable[[], Destination]:
        require("studio", "opentelemetry.sdk", "opentelemetry.exporter.otlp.proto.common")
        from memtrace_studio.feed import Feed

        return lambda: Feed(settings.text("MEMTRACE_STUDIO") or "")

    return Relay("AgentScope Studio", load)


def otel_listener() -> Relay:
    def load() -> Callable[[], Destination]:
        require("studio", "opentelemetry.sdk", "opentelemetry.exporter.otlp.proto.http")
        from memtrace_studio.backend import Backend

        return lambda: Backend(text=settings.flag("MEMTRACE_OTEL_TEXT"))

    return Relay("The OpenTelemetry backend", load)
