"""Our own failures inside an app: logged once, then swallowed. MEMTRACE_STRICT raises them, for tests."""

import logging
from collections.abc import Callable
from functools import wraps
from types import TracebackType
from typing import ParamSpec, TypeVar

from memtrace_plugin import settings
from memtrace_plugin.store.values import clean_error

P = ParamSpec("P")
T = TypeVar("T")

_logger = logging.getLogger("memtrace")
_said: set[object] = set()


def warn_once(topic: object, message: str) -> None:
    if topic not in _said:
        _said.add(topic)
        _logger.warning("memtrace: %s", message)


def report(error: Exception, doing: str = "recording") -> None:
    if settings.flag("MEMTRACE_STRICT"):
        raise error
    warn_once((doing, type(error)), f"{doing} failed, and the app goes on without it ({clean_error(error)[:300]}).")
    _logger.debug("memtrace: the failure in full", exc_info=error)


class guard:
    """Wrap our own work, and never a call of the host's: as `with guard():`, or `@guard()`, which then gives None."""

    def __init__(self, doing: str = "recording") -> None:
        self._doing = doing

    def __enter__(self) -> None:
        return None

    def __exit__(self, kind: object, error: BaseException | None, traceback: TracebackType | None) -> bool:
        if not isinstance(error, Exception):
            return False
        report(error, self._doing)
        return True

    def __call__(self, function: Callable[P, T]) -> Callable[P, T | None]:
        @wraps(function)
        def guarded(*args: P.args, **kwargs: P.kwargs) -> T | None:
            with self:
                return function(*args, **kwargs)
            return None

        return guarded
