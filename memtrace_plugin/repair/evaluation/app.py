"""A user's app in a process of its own, so that a crash or a hang costs one event."""

import json
import os
import subprocess
import sys
import threading
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from queue import Empty, SimpleQueue
from typing import IO, Any, Literal

import psutil

from memtrace_plugin.errors import InputError

# Imports and model downloads are not the first event's fault, however short its time-out.
START_SECONDS = 300.0
EXIT_SECONDS = 30.0


@dataclass(frozen=True)
class App:
    kind: Literal["function", "command"]
    target: str
    timeout: float = 300.0
    folder: Path = field(default_factory=Path.cwd)
    """Its working folder, which a cluster's worker does not share with us."""


class AppFailed(Exception):
    """The app raised, exited or timed out on one event."""


class AppProcess:
    """Starts on the first event, and again after it has died."""

    def __init__(self, app: App, environment: Mapping[str, str], log: Path) -> None:
        self.app = app
        self.environment = environment
        self.log = log
        self._process: subprocess.Popen[bytes] | None = None
        self._replies: SimpleQueue[bytes] = SimpleQueue()

    @property
    def running(self) -> bool:
        return self._process is not None

    def send(self, event: Mapping[str, Any]) -> str:
        process = self._process or self._start()
        assert process.stdin
        with suppress(OSError):  # If it has died, the missing reply says how.
            process.stdin.write(json.dumps(event).encode() + b"\n")
            process.stdin.flush()
        return self._receive(self.app.timeout)

    def stop(self, patience: float = EXIT_SECONDS) -> int | None:
        """End the app and whatever it started, after giving it time to exit by itself."""
        process, self._process = self._process, None
        if process is None:
            return None
        assert process.stdin
        family = []
        with suppress(psutil.Error):
            family = psutil.Process(process.pid).children(recursive=True)
        with suppress(OSError):
            process.stdin.close()
        with suppress(subprocess.TimeoutExpired):
            process.wait(patience)
        process.kill()
        for member in family:
            with suppress(psutil.Error):
                member.kill()
        return process.wait()

    def _start(self) -> subprocess.Popen[bytes]:
        command = [sys.executable, "-m", f"{__package__}.worker", self.app.kind, self.app.target]
        with self.log.open("ab") as log:
            process = self._process = subprocess.Popen(
                command,
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=log,
                env=os.environ | self.environment,
                cwd=self.app.folder,
            )
        self._replies = SimpleQueue()
        threading.Thread(target=_forward, args=(process.stdout, self._replies), daemon=True).start()
        try:
            self._receive(max(START_SECONDS, self.app.timeout))
        except AppFailed as error:
            self.stop()
            raise InputError(f"Cannot load {self.app.target} ({error}): see {self.log}.") from error
        return process

    def _receive(self, timeout: float) -> str:
        try:
            line = self._replies.get(timeout=timeout)
        except Empty:
            self.stop(patience=0)
            raise AppFailed(f"no reply in {timeout:g} s") from None
        if not line.endswith(b"\n"):
            raise AppFailed(f"the app exited with code {self.stop()}")
        reply: dict[str, str] = json.loads(line)
        if "error" in reply:
            raise AppFailed(reply["error"])
        return reply.get("answer", "")


def _forward(pipe: IO[bytes], replies: SimpleQueue[bytes]) -> None:
    with pipe:
        for line in pipe:
            replies.put(line)
    replies.put(b"")
