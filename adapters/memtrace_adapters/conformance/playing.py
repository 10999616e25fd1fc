"""Play the story through an app, with tracing on and off."""

from __future__ import annotations

import json
import os
import subprocess
import sys
import threading
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal

from memtrace_adapters import chat
from memtrace_adapters.conformance import story
from memtrace_plugin.store.opening import open_store
from memtrace_plugin.store.trace import Trace
from memtrace_plugin.testing.model_server import ModelServer, Reply, Request, word_embedding

_PLAYER = Path(__file__).with_name("player.py")
_CHAPTER_SECONDS = 280
# An app that serves one user at a time never brings the second, and goes on after this long.
_MEETING_SECONDS = 3


@dataclass(frozen=True)
class Subject:
    """An app on the system under test, and what its trace should say.

    `app` is a file with a class `App(model_url)`; `blames` gives each fault to plant its error type and the name of
    its operation. `model` scripts the system's own model calls, and returns None for a chat turn. `fails` is the call
    that the server refuses in order to plant `fail`.
    """

    app: Path
    blames: Mapping[story.Fault, tuple[str, str]]
    model: Callable[[Request], Reply | str | None] = lambda request: None
    fails: Literal["model", "chat", "embedding"] = "model"
    python: Path | str = sys.executable
    env: Mapping[str, str] = field(default_factory=dict)


@dataclass(frozen=True)
class Run:
    """What the app did in one playing of the story."""

    results: dict[tuple[str, str, str], Any]
    printed: str
    chat_prompts: list[str]
    calls_served: int


@dataclass(frozen=True)
class Played:
    """Both playings, and the store that the traced one wrote."""

    subject: Subject
    traced: Run
    untraced: Run
    store: Path

    @contextmanager
    def trace(self) -> Iterator[Trace]:
        """The recorded graph."""
        with open_store(str(self.store), create=True) as store:
            yield Trace(store)


class _Model:
    """The scripted server's side of one playing."""

    def __init__(self, subject: Subject) -> None:
        self.subject = subject
        self.refusing = True
        self.chat_prompts: list[str] = []
        self.served = 0
        self._meeting = threading.Barrier(len(story.AT_ONCE))
        self._expected: set[story.Fact] = set()
        self._counting = threading.Lock()

    def begin(self, first: bool) -> None:
        self.refusing = first
        self._meeting.reset()
        self._expected = set(story.AT_ONCE)

    def respond(self, request: Request) -> Reply | str:
        prompt = chat.render(request["messages"])
        self._meet(prompt)
        scripted = self.subject.model(request)
        self._refuse("chat" if scripted is None else "model", prompt)
        with self._counting:
            self.served += 1
        if scripted is not None:
            return scripted
        self.chat_prompts.append(prompt)
        return story.reply_to(prompt)

    def embed(self, text: str, dimensions: int) -> list[float]:
        self._refuse("embedding", text)
        return word_embedding(text, dimensions)

    def _refuse(self, call: str, text: str) -> None:
        if self.refusing and call == self.subject.fails and story.PLANTED["fail"].said in text:
            raise RuntimeError("the story has this call fail")

    def _meet(self, prompt: str) -> None:
        """Hold the first call of each of the two users until the other's is in, so that they surely overlap."""
        for fact in story.AT_ONCE:
            if fact in self._expected and fact.said in prompt:
                self._expected.discard(fact)
                with suppress(threading.BrokenBarrierError):
                    self._meeting.wait(_MEETING_SECONDS)


def play(subject: Subject, folder: Path) -> Played:
    """Run the story twice in `folder`, with and without `MEMTRACE=1`. It takes four processes."""
    store = folder.resolve() / "trace.db"
    flag = {"MEMTRACE": "1", "MEMTRACE_STORE": str(store), "MEMTRACE_STRICT": "1"}
    return Played(subject, _run(subject, folder / "traced", flag), _run(subject, folder / "untraced", {}), store)


def _run(subject: Subject, folder: Path, flag: Mapping[str, str]) -> Run:
    folder.mkdir(parents=True)
    inherited = {name: value for name, value in os.environ.items() if not name.startswith("MEMTRACE")}
    model, printed = _Model(subject), ""
    results: dict[tuple[str, str, str], Any] = {}
    with ModelServer(model.respond, model.embed) as server:
        for number, steps in enumerate(story.chapters({"ignore", *subject.blames})):
            model.begin(first=number == 0)
            command = [subject.python, _PLAYER, subject.app.resolve(), server.url, json.dumps(steps), "results.json"]
            variables = {**inherited, "PYTHONUTF8": "1", **subject.env, **flag}
            printed += _play_chapter(command, variables, folder / f"chapter-{number + 1}.log")
            returned = json.loads((folder / "results.json").read_text(encoding="utf-8"))
            results.update(zip((call for step in steps for call in step), returned, strict=True))
    return Run(results, printed, model.chat_prompts, model.served)


def _play_chapter(command: list[Any], variables: Mapping[str, str], log: Path) -> str:
    # A file, since a pipe would stay open for as long as any server that the app started.
    with log.open("wb") as output:
        done = subprocess.run(
            command,
            cwd=log.parent,
            env=variables,
            stdin=subprocess.DEVNULL,
            stdout=output,
            stderr=output,
            timeout=_CHAPTER_SECONDS,
        )
    printed = log.read_text(encoding="utf-8", errors="replace")
    if done.returncode:
        raise AssertionError(f"The app stopped with exit code {done.returncode}. {log} ends:\n{printed[-3000:]}")
    return printed
