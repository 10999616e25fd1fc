"""AgentScope. Its two major versions share a name and little else, so each has its own hooks."""

from importlib import import_module
from types import ModuleType


def install(module: ModuleType) -> None:
    """Hook the version of AgentScope that the app imported."""
    generation = "v1" if module.__version__.startswith("1.") else "v2"
    import_module(f"{__name__}.{generation}").install(module)
