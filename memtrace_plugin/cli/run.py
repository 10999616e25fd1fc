"""`memtrace run`: start a program under tracing, and say what it recorded."""

import os
import shutil
import signal
import subprocess
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Annotated

import typer

from memtrace_plugin.errors import InputError


def run(
    command: Annotated[list[str], typer.Argument(metavar="-- COMMAND...", help="The program and its arguments.")],
    experiment: Annotated[str | None, typer.Option(metavar="NAME", help="Record into this experiment.")] = None,
) -> None:
    """Run a program with tracing on, as MEMTRACE=1 does. Exits as the program does."""
    from memtrace_plugin.cli.output import note
    from memtrace_plugin.recording.activation import checked_settings

    location, _ = checked_settings()
    if (program := shutil.which(command[0])) is None:
        raise InputError(
            f"There is no program {command[0]!r}: write it as you run it, like `memtrace run -- python app.py`."
        )
    launch = os.urandom(8).hex()
    environment = {**os.environ, "MEMTRACE": "1", "MEMTRACE_STORE": location.address, "MEMTRACE_LAUNCH": launch}
    if experiment:
        environment["MEMTRACE_EXPERIMENT"] = experiment
    with subprocess.Popen([program, *command[1:]], env=environment) as app, _signals_left_to(app):
        code = app.wait()
    note(f"memtrace: {_summary(launch)}")
    if code < 0:
        _die_of(-code)
    raise typer.Exit(code)


# All that follows the program's name is the program's, with or without `--`.
run.context_settings = {"allow_interspersed_args": False}  # type: ignore[attr-defined]


@contextmanager
def _signals_left_to(app: subprocess.Popen[bytes]) -> Iterator[None]:
    """The terminal sends Ctrl-C to the app itself; a supervisor's SIGTERM reaches only us, and is passed on."""
    handlers = {signal.SIGINT: lambda *_: None, signal.SIGTERM: lambda number, _: app.send_signal(number)}
    before = {number: signal.signal(number, handler) for number, handler in handlers.items()}
    try:
        yield
    finally:
        for number, handler in before.items():
            signal.signal(number, handler)


def _die_of(number: int) -> None:
    sys.stderr.flush()
    # SIGKILL has no handler to reset.
    with suppress(OSError):
        signal.signal(number, signal.SIG_DFL)
    signal.raise_signal(number)


def _summary(launch: str) -> str:
    from memtrace_plugin.cli.output import counted
    from memtrace_plugin.store import runs, spool
    from memtrace_plugin.store.location import locate
    from memtrace_plugin.store.opening import open_store

    location = locate()
    try:
        with open_store() as store:
            processes = [process for process in runs.launched(store, launch) if process.operations]
    except InputError:
        processes = []
    if not processes:
        if spool.waiting(location):
            return f"{location} could not be written, so the records wait in {location.spool}. Next: memtrace doctor"
        return f"nothing was recorded in {location}. Next: memtrace doctor"
    answers = runs.totals(processes)["answers"]
    operations = sum(process.operations for process in processes)
    what = f"{counted(operations, 'operation')} and {counted(answers, 'answer')}"
    whose = f" from {len(processes)} processes" if len(processes) > 1 else ""
    return f"recorded {what}{whose} in {location}. Next: memtrace {'answers' if answers else 'check'}"
