"""Mem0 2.x, which extracts facts with one model call and only ever adds them."""

from collections.abc import Callable
from types import ModuleType

from memtrace_adapters.calls import Hook, around
from memtrace_adapters.mem0 import edits
from memtrace_adapters.mem0.v2 import searches, writes
from memtrace_plugin.recording import patching

_MAIN = "mem0.memory.main"
_HOOKS: dict[str, Callable[..., Hook]] = {
    "add": writes.add,
    "_create_memory": edits.create,
    "_update_memory": edits.update,
    "_delete_memory": edits.delete,
    "reset": edits.reset,
    "search": searches.search,
    "get_all": searches.get_all,
}


def install(module: ModuleType) -> None:
    """Hook the Mem0 that the app imported."""
    patching.host(
        "mem0",
        module.__version__,
        supported=">=2,<3",
        blind_spots="the entity store, and memories that rank below the pool of 60 or more that a search scores",
    )
    for owner in ("Memory", "AsyncMemory"):
        for method, hook in _HOOKS.items():
            patching.patch(_MAIN, f"{owner}.{method}", around(hook))
    patching.patch(_MAIN, "score_and_rank", around(searches.score_and_rank))
