"""This process as a run: its ids, and what `doctor` shows of it."""

import itertools
import os
import platform
import sys
import time
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

from memtrace_plugin.store.values import clean

_DIGITS = "0123456789abcdefghjkmnpqrstvwxyz"

hosts: dict[str, dict[str, Any]] = {}
hooks: list[str] = []


def _base32(number: int, width: int) -> str:
    return "".join(_DIGITS[number >> shift & 31] for shift in range(5 * (width - 1), -1, -5))


class Run:
    """Ids are the run's id and a counter. They sort by time, which keeps the store's indexes compact."""

    def __init__(self) -> None:
        self.id = _base32(int(time.time()) // 4, 6) + _base32(int.from_bytes(os.urandom(5)), 7)
        self.started = datetime.now(UTC)
        self._counter = itertools.count(1)

    def new_id(self) -> str:
        # The letter counts the digits, so that no id is the prefix of another.
        digits = f"{next(self._counter):x}"
        return f"{self.id}{_DIGITS[15 + len(digits)]}{digits}"

    def description(self) -> dict[str, Any]:
        described = {
            "pid": os.getpid(),
            "machine": platform.node(),
            "python": platform.python_version(),
            "environment": sys.prefix,
            "folder": str(Path().absolute()),
            # The script alone: arguments may hold a user's words or a key.
            "program": (sys.argv or [""])[0],
            "started": self.started,
            "hosts": hosts,
            "hooks": hooks,
        }
        return dict(clean(described))
