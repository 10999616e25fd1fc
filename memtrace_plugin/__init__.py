"""Record an agent's memory operations, and find the one behind a wrong answer."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from memtrace_plugin.attribution.api import diagnose
    from memtrace_plugin.recording.activation import enable
    from memtrace_plugin.recording.expectation import expect
    from memtrace_plugin.recording.recorder import context, flush, operation, suppressed, variable

__all__ = ["context", "diagnose", "enable", "expect", "flush", "operation", "suppressed", "variable"]

# Loaded on first use, so that a traced app never imports what only a diagnosis needs.
_HOMES = {"diagnose": "attribution.api", "enable": "recording.activation", "expect": "recording.expectation"}

if not TYPE_CHECKING:

    def __getattr__(name: str) -> Any:
        if name not in __all__:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        value = globals()[name] = getattr(import_module(f"{__name__}.{_HOMES.get(name, 'recording.recorder')}"), name)
        return value

    def __dir__() -> list[str]:
        return __all__
