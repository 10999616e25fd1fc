"""What the demo's user says and asks, and the processes of the app that she talks to."""

from __future__ import annotations

import os
import subprocess
import sys
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from memtrace_plugin.errors import InputError

APP = Path(__file__).with_name("app.py")
USER = "ada"
TIDY = "/tidy"
_PATIENCE = 300


@dataclass(frozen=True, slots=True)
class Question:
    case: str
    text: str
    expected: str

    def is_answered_by(self, reply: str) -> bool:
        return self.expected in reply


TOLD = (
    (
        "I live in Paris. My dog's name is Biscuit.",
        "I eat almost anything, but am allergic to peanuts.",
        "My sister is called Marta. My brother is called Marco.",
        "I love piano lessons. My piano lessons cost 40 euros.",
        "I go across town for piano on Thursdays.",
    ),
    (
        "Big news: I moved to Berlin last week!",
        "I am off to Lisbon in May. I travel there by night train. I stay at the Hotel Avenida. "
        "I plan to visit the tile museum. I come back on the ninth.",
        TIDY,
    ),
)
HOME = Question("home", "Where do I live?", "Berlin")
ALLERGY = Question("allergy", "What am I allergic to?", "peanuts")
QUESTIONS = (
    Question("dog", "What is my dog's name?", "Biscuit"),
    HOME,
    ALLERGY,
    Question("sister", "What is my sister called?", "Marta"),
    Question("piano", "Which day is my piano lesson?", "Thursdays"),
    Question("hotel", "Which hotel do I stay at?", "Hotel Avenida"),
)


class Session:
    """One process of the app. It loads its libraries at once, and opens its memory when it is spoken to."""

    def __init__(self, process: subprocess.Popen[str]) -> None:
        self._process = process

    def talk(self, lines: Sequence[str]) -> list[str]:
        """The reply to each line. The process then ends."""
        try:
            replies, log = self._process.communicate("\n".join(lines), timeout=_PATIENCE)
        except subprocess.TimeoutExpired:
            raise InputError(f"The demo's app gave no reply in {_PATIENCE} seconds: try again.") from None
        if self._process.returncode:
            reason = (log.strip().splitlines() or [f"exit code {self._process.returncode}"])[-1]
            raise InputError(f"The demo's app failed ({reason}): install the `demo` extra in a new environment.")
        # Such as a store that cannot be written, or a Studio that is down.
        sys.stderr.writelines(f"{line}\n" for line in log.splitlines() if "memtrace: " in line)
        return replies.splitlines()


@contextmanager
def session(model_url: str, folder: Path, settings: Mapping[str, str]) -> Iterator[Session]:
    """Start the app with the flag set."""
    # Mem0 sends to OpenRouter whenever it finds that key, and the others would trace another app than the one shown.
    left_out = ("OPENROUTER_", "MEMTRACE_PATCH", "MEMTRACE_SAMPLE")
    environment = {name: value for name, value in os.environ.items() if not name.startswith(left_out)}
    environment |= {"MEMTRACE": "1", "MEM0_TELEMETRY": "False", "MEM0_DIR": str(folder), "PYTHONUTF8": "1", **settings}
    pipe = subprocess.PIPE
    command = [sys.executable, "-P", str(APP), model_url, str(folder), USER]
    with subprocess.Popen(command, env=environment, stdin=pipe, stdout=pipe, stderr=pipe, encoding="utf-8") as process:
        try:
            yield Session(process)
        finally:
            process.kill()
