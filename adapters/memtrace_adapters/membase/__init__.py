"""MemBase, which benchmarks memory systems in three stages, and MemTraceBench, which was made from its graphs."""

from types import ModuleType


def install(module: ModuleType) -> None:
    """Hook the stages, and every layer that is defined now or later."""
    # PyPI's `membase` is another project under the same import name.
    if hasattr(module, "MEMORY_LAYERS_MAPPING"):
        from memtrace_adapters.membase import hooks

        hooks.install()
