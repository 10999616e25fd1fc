"""`memtrace demo`."""

from importlib.util import find_spec

from memtrace_plugin.cli import options
from memtrace_plugin.errors import InputError


def demo(json: options.Json = False) -> None:
    """Trace an AgentScope and Mem0 app that goes wrong, then diagnose, replay and repair it. Needs no API key."""
    if not (find_spec("agentscope") and find_spec("mem0")):
        raise InputError('The demo needs AgentScope and Mem0: pip install "memtrace-plugin[demo]"')

    from memtrace_adapters.demo.tour import tour

    tour(as_json=json)
