"""The `MEMTRACE_*` environment variables."""

import os
from pathlib import Path

DEFAULT_FOLDER = ".memtrace"
DEFAULT_STORE = Path(DEFAULT_FOLDER, "trace.db")


def text(name: str) -> str | None:
    """A setting's value, or None when it is unset or blank."""
    return os.environ.get(name, "").strip() or None


def flag(name: str) -> bool:
    """Whether a setting is set, and to something other than a way of saying no."""
    return (text(name) or "0").lower() not in {"0", "false", "no", "off"}


def store(given: str | os.PathLike[str] | None = None) -> str:
    """The store's location: a URL, or an absolute path."""
    location = os.fspath(given or text("MEMTRACE_STORE") or DEFAULT_STORE)
    location = location.removeprefix("sqlite:///")
    return location if "://" in location else str(Path(location).expanduser().absolute())


def experiment() -> str | None:
    return text("MEMTRACE_EXPERIMENT")
