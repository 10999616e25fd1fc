"""The one installer that the flag, `memtrace run` and `enable()` all reach."""

import atexit
import os
import signal
import sys
import threading
from functools import cache, partial
from importlib.metadata import EntryPoint
from pathlib import Path
from types import FrameType, ModuleType

from memtrace_plugin import plugins, settings
from memtrace_plugin.errors import InputError
from memtrace_plugin.recording import recorder
from memtrace_plugin.recording.faults import guard
from memtrace_plugin.recording.writer import Writer
from memtrace_plugin.store import redaction
from memtrace_plugin.store.location import Location, locate

_SIGTERM_PATIENCE = 3.0

_enabling = threading.RLock()
# Kept for good in a forked child: closing a connection inherited from the parent would disturb the parent's.
_inherited: list[Writer] = []


def at_start() -> None:
    """Called by memtrace_plugin.pth, twice in a virtual environment, before the app's first line."""
    if _is_our_command():
        return
    with guard("starting"):
        if settings.flag("MEMTRACE"):
            enable()
        elif settings.text("MEMTRACE_PATCH"):
            _watch("patches")


def _is_our_command() -> bool:
    script = Path(next((argument for argument in sys.orig_argv[1:] if not argument.startswith("-")), ""))
    return script.name in ("memtrace", "memtrace.exe", "memtrace_plugin")


def enable(store: str | os.PathLike[str] | None = None) -> None:
    """Trace this process and its children, into `store` or MEMTRACE_STORE. Calling it again changes nothing."""
    with _enabling:
        if recorder.writer is not None and (store is None or locate(store).address == recorder.writer.location.address):
            return
        location, sample = checked_settings(store)
        disable()
        os.environ["MEMTRACE"] = "1"
        os.environ["MEMTRACE_STORE"] = location.address
        recorder.writer = Writer(location, sample)
        _watch_process()
        _watch("adapters")
        if settings.text("MEMTRACE_PATCH"):
            _watch("patches")


def disable() -> None:
    """Write what is queued and stop. Hooks stay in place, and pass every call through."""
    writer, recorder.writer = recorder.writer, None
    if writer is not None:
        with guard("closing the trace"):
            writer.close()


def checked_settings(store: str | os.PathLike[str] | None = None) -> tuple[Location, float]:
    """The store, and the share of scopes to keep. A bad setting is refused now, before anything is recorded."""
    redaction.reload()
    return locate(store), _sample()


def _sample() -> float:
    given = settings.text("MEMTRACE_SAMPLE") or "1"
    try:
        share = float(given.removesuffix("%")) / (100 if given.endswith("%") else 1)
    except ValueError:
        share = -1
    if not 0 <= share <= 1:
        raise InputError(f"MEMTRACE_SAMPLE is {given!r}: set it to the share of scopes to keep, from 0 to 1.")
    return share


@cache
def _watch(group: str) -> None:
    from wrapt import register_post_import_hook

    for entry in plugins.registered(group):
        register_post_import_hook(partial(_install, entry), entry.name)


def _install(entry: EntryPoint, host: ModuleType) -> None:
    # An error here would fail the app's own import.
    with guard(f"hooking {entry.name}"):
        entry.load()(host)


@cache
def _watch_process() -> None:
    atexit.register(disable)
    if hasattr(os, "register_at_fork"):
        os.register_at_fork(before=_before_fork, after_in_parent=_after_fork, after_in_child=_in_child)
    if threading.current_thread() is threading.main_thread() and signal.getsignal(signal.SIGTERM) is signal.SIG_DFL:
        signal.signal(signal.SIGTERM, _terminate)


def _before_fork() -> None:
    if recorder.writer:
        recorder.writer.pause()


def _after_fork() -> None:
    if recorder.writer:
        recorder.writer.resume()


def _in_child() -> None:
    if parent := recorder.writer:
        _inherited.append(parent)
        recorder.writer = Writer(parent.location, parent.sample)


def _terminate(number: int, frame: FrameType | None) -> None:
    """Die of the signal as the app would have, once the queue is written."""
    if signal.getsignal(number) is not _terminate:
        # The app's own handler is chaining to the one before it, where it would have found nothing to call.
        return
    signal.signal(number, signal.SIG_DFL)
    try:
        recorder.flush(_SIGTERM_PATIENCE)
    finally:
        signal.raise_signal(number)
