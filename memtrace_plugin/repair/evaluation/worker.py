"""The process in which a user's app runs: one JSON event a line comes in, and one JSON reply a line goes out."""

import asyncio
import contextvars
import inspect
import json
import os
import pkgutil
import shlex
import shutil
import subprocess
import sys
import traceback
from collections.abc import Callable
from datetime import datetime
from functools import partial
from pathlib import Path
from typing import Any, TextIO

import memtrace_plugin as memtrace
from memtrace_plugin.recording.recorder import context

Event = dict[str, Any]


def main(kind: str, target: str) -> None:
    events, replies = _take_pipes()
    try:
        memtrace.enable()
        respond = _command(target) if kind == "command" else _load(target)
    except Exception as error:
        _send(replies, _failure(error))
        return
    _send(replies, {})
    # One loop for all events, since an async client stays bound to the loop that first used it.
    with asyncio.Runner(loop_factory=asyncio.new_event_loop) as runner:
        for line in events:
            reply = _reply(respond, json.loads(line), runner)
            memtrace.flush()
            _send(replies, reply)


def _take_pipes() -> tuple[TextIO, TextIO]:
    """Keep the standard streams for ourselves: what the app prints goes to its log, and it has nothing to read."""
    events = os.fdopen(os.dup(0), encoding="utf-8")
    replies = os.fdopen(os.dup(1), "w", encoding="utf-8")
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    os.dup2(2, 1)
    return events, replies


def _load(target: str) -> Callable[[Event], object]:
    module, _, name = target.rpartition(":")
    if module.endswith(".py"):
        sys.path.insert(0, str(Path(module).resolve(strict=True).parent))
        module = Path(module).stem
    function: Callable[[Event], object] = pkgutil.resolve_name(f"{module}:{name}")
    return function


def _command(command: str) -> Callable[[Event], object]:
    words = shlex.split(command, posix=os.name != "nt")
    if not shutil.which(words[0].strip('"')):
        raise FileNotFoundError(f"there is no program {words[0]}")
    return partial(_run, command if os.name == "nt" else words)


def _run(command: str | list[str], event: Event) -> str:
    done = subprocess.run(command, input=json.dumps(event) + "\n", stdout=subprocess.PIPE, encoding="utf-8", check=True)
    return done.stdout


def _reply(respond: Callable[[Event], object], event: Event, runner: asyncio.Runner) -> dict[str, str]:
    try:
        with context(scope=event["user"], time=datetime.fromisoformat(event["time"]) if event["time"] else None):
            answer = respond(event)
            if inspect.iscoroutine(answer):
                answer = runner.run(answer, context=contextvars.copy_context())
        if event["type"] == "session":
            return {}
        if not isinstance(answer, str):
            raise TypeError(f"the function must return the answer as a string, not {type(answer).__name__}")
    except (Exception, SystemExit) as error:
        return _failure(error)
    return {"answer": answer.strip()}


def _failure(error: BaseException) -> dict[str, str]:
    traceback.print_exception(error)
    return {"error": f"{type(error).__name__}: {error}"}


def _send(replies: TextIO, reply: dict[str, str]) -> None:
    print(json.dumps(reply), file=replies, flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
