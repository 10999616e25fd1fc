"""Mem0: the library in either major version, and the client of the hosted service."""

from importlib import import_module
from types import ModuleType


def install(module: ModuleType) -> None:
    """Hook the version of Mem0 that the app imported."""
    generation = "v1" if module.__version__.startswith(("0.", "1.")) else "v2"
    for part in (generation, "hosted"):
        import_module(f"{__name__}.{part}").install(module)
