"""Mem0 1.x, which extracts facts with one model call and decides what to do with them in a second."""

from collections.abc import Callable
from types import ModuleType

from memtrace_adapters.calls import Hook, around
from memtrace_adapters.mem0 import edits
from memtrace_adapters.mem0.v1 import searches, writes
from memtrace_plugin.recording import patching

_HOOKS: dict[str, Callable[..., Hook]] = {
    "add": writes.add,
    "_add_to_graph": writes.add_to_graph,
    "_create_memory": edits.create,
    "_update_memory": edits.update,
    "_delete_memory": edits.delete,
    "reset": edits.reset,
    "search": searches.search,
    "_search_vector_store": searches.search_vector_store,
    "get_all": searches.get_all,
}


def install(module: ModuleType) -> None:
    """Hook the Mem0 that the app imported."""
    patching.host(
        "mem0",
        module.__version__,
        supported=">=1,<2",
        blind_spots="the graph store, and candidates ranked below `limit`",
    )
    hook("mem0.memory.main")


def hook(main: ModuleType | str) -> None:
    """Hook `Memory` and `AsyncMemory` in Mem0's `memory.main`, which may belong to a vendored copy."""
    patching.carry_context(main)
    for owner in ("Memory", "AsyncMemory"):
        for method, watch in _HOOKS.items():
            patching.patch(main, f"{owner}.{method}", around(watch))
