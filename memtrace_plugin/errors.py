"""Errors that are the user's to fix."""

from importlib.util import find_spec


class InputError(ValueError):
    """Bad input. The message is one sentence that says what to do; a command prints it and exits with 2."""


def require(extra: str, *modules: str) -> None:
    """Stop with the install line unless `modules`, which `extra` brings, are all installed."""
    for module in modules:
        try:
            found = find_spec(module) is not None
        except ModuleNotFoundError:
            found = False
        if not found:
            raise InputError(f'This needs {module}: run `pip install ".[{extra}]"` in your clone of memtrace-plugin.')
