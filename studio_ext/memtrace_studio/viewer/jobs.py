"""Work that outlasts a request: a diagnosis, or a check of the whole trace."""

import logging
import threading
import time
from collections.abc import Callable
from concurrent.futures import Future, wait
from typing import Any

from memtrace_plugin.errors import InputError

_log = logging.getLogger("memtrace")
# Results hold trace text, which `memtrace forget` cannot reach here, so they are not kept for long.
_KEPT_SECONDS = 120


class Jobs:
    """Named jobs, run one at a time on threads that do not hold up Ctrl+C."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._turn = threading.Lock()
        self._futures: dict[str, Future[Any]] = {}
        self._ended: dict[Future[Any], float] = {}

    def start(self, name: str, work: Callable[[], Any], *, patience: float = 0) -> Future[Any]:
        """Queues the work, and waits up to `patience` seconds for it."""
        future: Future[Any] = Future()
        with self._lock:
            self._futures[name] = future
        threading.Thread(target=self._run, args=(work, future), daemon=True).start()
        wait([future], patience)
        return future

    def get(self, name: str) -> Future[Any] | None:
        with self._lock:
            cutoff = time.monotonic() - _KEPT_SECONDS
            self._futures = {key: job for key, job in self._futures.items() if self._ended.get(job, cutoff) >= cutoff}
            self._ended = {job: ended for job, ended in self._ended.items() if ended >= cutoff}
            return self._futures.get(name)

    def _run(self, work: Callable[[], Any], future: Future[Any]) -> None:
        with self._turn:
            try:
                future.set_result(work())
            except Exception as error:
                if not isinstance(error, InputError):
                    _log.exception("A job of the viewer failed")
                future.set_exception(error)
        with self._lock:
            self._ended[future] = time.monotonic()
