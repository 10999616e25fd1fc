"""Work that may outlast a request: a diagnosis, a first search, or a check of the whole trace."""

import logging
import threading
from collections import defaultdict
from collections.abc import Callable
from concurrent.futures import Future, wait
from dataclasses import dataclass, field
from typing import Any

from memtrace_plugin.errors import InputError

_log = logging.getLogger("memtrace")
# Results hold trace text, which `memtrace forget` cannot reach here, so they are not kept for long.
_KEPT_SECONDS = 120


@dataclass(eq=False)
class Job:
    pulse: str
    """The state of the store when it began."""
    future: Future[Any] = field(default_factory=Future)
    shown: bool = False

    def ends_within(self, seconds: float) -> bool:
        return bool(wait([self.future], seconds).done)


class Jobs:
    """Named jobs on threads that do not hold up Ctrl+C. Those of one kind, a name's first word, take turns."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._turns: defaultdict[str, threading.Lock] = defaultdict(threading.Lock)
        self._jobs: dict[str, Job] = {}

    def start(self, name: str, work: Callable[[], Any], pulse: str = "") -> Job:
        with self._lock:
            job = self._jobs[name] = Job(pulse)
            turn = self._turns[name.partition(" ")[0]]
        threading.Thread(target=self._run, args=(name, job, work, turn), daemon=True).start()
        return job

    def get(self, name: str) -> Job | None:
        return self._jobs.get(name)

    def _run(self, name: str, job: Job, work: Callable[[], Any], turn: threading.Lock) -> None:
        with turn:
            try:
                job.future.set_result(work())
            except Exception as error:
                if not isinstance(error, InputError):
                    _log.exception("A job of the viewer failed")
                job.future.set_exception(error)
        expiry = threading.Timer(_KEPT_SECONDS, self._drop, (name, job))
        expiry.daemon = True
        expiry.start()

    def _drop(self, name: str, job: Job) -> None:
        with self._lock:
            if self._jobs.get(name) is job:
                del self._jobs[name]
