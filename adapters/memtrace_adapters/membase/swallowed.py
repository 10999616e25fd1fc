"""Errors that a layer catches, reports only to the terminal, and goes on from."""

import builtins
import logging
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from types import ModuleType
from typing import Any

import wrapt

from memtrace_adapters import chat
from memtrace_plugin.recording import patching


class Swallowed:
    """What went wrong inside one block, and the last model call made in it."""

    def __init__(self, call: chat.Call, logs: list[logging.LogRecord]) -> None:
        self.call = call
        self.printed: list[BaseException] = []
        self.handled_outside = sys.exception()
        self._logs = logs

    @property
    def error(self) -> BaseException | str | None:
        """The error that best explains a failure, or None if there was none."""
        # asyncio reports an earlier call's forgotten task wherever the garbage collector happens to find it.
        logged = (log.getMessage() for log in self._logs if log.levelno >= logging.ERROR and log.name != "asyncio")
        # The model's own error first: MemBase's token counter raises one that says less in its place.
        return self.call.error or (self.printed[-1] if self.printed else next(logged, None))


_watch: ContextVar[Swallowed | None] = ContextVar("memtrace_membase_swallowed", default=None)


@contextmanager
def watching() -> Iterator[Swallowed]:
    """Gather the errors that are printed, logged or met in a model call inside this block."""
    with chat.claimed() as call, patching.logged("") as logs:
        token = _watch.set(watch := Swallowed(call, logs))
        try:
            yield watch
        finally:
            _watch.reset(token)


def watch_prints(module: str) -> None:
    """Notice when this module prints from inside an `except` block, which is all that its errors leave behind."""

    def shadow(imported: ModuleType) -> None:
        vars(imported).setdefault("print", _print)

    wrapt.register_post_import_hook(shadow, module)


def _print(*values: Any, **options: Any) -> None:
    if (watch := _watch.get()) and (error := sys.exception()) is not None and error is not watch.handled_outside:
        watch.printed.append(error)
    builtins.print(*values, **options)
