"""smartcomment, the annotation library behind MemBase's own graphs: its files, and its calls as they are made."""

from types import ModuleType


def install(module: ModuleType) -> None:
    """Record what annotated code tells smartcomment."""
    from memtrace_adapters.smartcomment import hooks

    hooks.install()
