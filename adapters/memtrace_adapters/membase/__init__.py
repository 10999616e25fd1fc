"""MemBase, which benchmarks memory systems in three stages, and MemTraceBench, which was made from its graphs."""

from types import ModuleType


def install(module: ModuleType) -> None:
    """Hook the stages, and every layer that is defined now or later."""
    from memtrace_adapters.membase import hooks

    hooks.install()
