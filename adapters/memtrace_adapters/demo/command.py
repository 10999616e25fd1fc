"""`memtrace demo`."""

from memtrace_plugin.cli import options
from memtrace_plugin.errors import require


def demo(json: options.Json = False) -> None:
    """Trace an AgentScope and Mem0 app that goes wrong, then diagnose, replay and repair it. Needs no API key."""
    require("demo", "agentscope", "mem0")

    from memtrace_adapters.demo.tour import tour

    tour(as_json=json)
