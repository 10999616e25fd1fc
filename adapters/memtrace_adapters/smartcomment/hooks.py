"""Where smartcomment is hooked: its in-memory driver, and the end of a graph.

Its public functions are left alone. They read their caller's file and line off the stack, so a wrapper round them
would change the graphs that the app saves.
"""

from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from importlib import import_module
from importlib.metadata import version
from typing import Any

from memtrace_adapters.calls import Hook, around
from memtrace_adapters.smartcomment import live
from memtrace_plugin.recording import patching


def install() -> None:
    """Hook the smartcomment that the app imported."""
    patching.host(
        "smartcomment",
        version("smartcomment"),
        supported=">=0.1.2,<0.2",
        blind_spots="graphs on a driver of the app's own, and records that the app removes or adds by hand",
    )
    driver = import_module("smartcomment.drivers.in_memory").InMemoryGraphDriver
    patching.patch(driver, "add_node", around(_add_node))
    patching.patch(driver, "add_operation", around(_add_operation))
    patching.patch(driver, "add_edge", around(_add_edge))
    for module in ("smartcomment", "smartcomment.runtime", "smartcomment.runtime.context"):
        patching.patch(module, "comment_graph", _comment_graph)


def _add_node(driver: Any, variable: Any) -> Hook:
    if graph := live.following(driver):
        yield
        graph.add_node(variable)


def _add_operation(driver: Any, op: Any) -> Hook:
    if graph := live.following(driver):
        yield
        graph.add_operation(op)


def _add_edge(driver: Any, edge: Any) -> Hook:
    if graph := live.following(driver):
        yield
        graph.add_edge(edge)


def _comment_graph(wrapped: Any, instance: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    return _finishing(wrapped(*args, **kwargs))


@contextmanager
def _finishing(block: AbstractContextManager[Any]) -> Iterator[Any]:
    with block as network:
        try:
            yield network
        finally:
            with patching.guard():
                live.leave(network)
