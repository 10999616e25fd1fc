"""`memtrace doctor`: what recorded lately, and why a trace may be empty."""

from __future__ import annotations

from typing import TYPE_CHECKING, Annotated

import typer

from memtrace_plugin.cli import options

if TYPE_CHECKING:
    from memtrace_plugin.store.runs import Process


def doctor(
    last: Annotated[int, typer.Option(min=1, metavar="N", help="Show this many processes.")] = 10,
    json: options.Json = False,
) -> None:
    """Show which processes recorded lately, with their hosts and hooks, and why a trace may be empty."""
    from memtrace_plugin.cli import output
    from memtrace_plugin.recording.checkup import examine

    checkup = examine(last)
    if json:
        output.emit({"type": "store", "store": checkup.store, "hosts_installed": checkup.installed})
        for process in checkup.processes:
            output.emit({"type": "process", **process.model_dump()})
        for problem in checkup.problems:
            output.emit({"type": "problem", **problem._asdict()})
        return
    from rich.padding import Padding
    from rich.text import Text

    console = output.console()
    installed = ", ".join(f"{name} {version}" for name, version in checkup.installed.items())
    console.print(Text.assemble(("Store  ", "bold"), output.plain(checkup.store)), soft_wrap=True)
    console.print(Text.assemble(("Hosts installed here  ", "bold"), output.plain(installed or "none")))
    if checkup.processes:
        console.print(Text("\nProcesses that recorded, newest first", "bold"))
        columns = ["last seen", "program", "pid", "python", "operations", "answers", "hooks", "hosts"]
        console.print(output.table(columns, map(_row, checkup.processes), whole=["last seen"]))
    hosts = [item for process in checkup.processes for item in process.hosts.items()]
    if unseen := dict.fromkeys(f"{name}: {spot}" for name, host in hosts for spot in host.blind_spots):
        console.print(Text("\nWhat the adapters cannot see", "bold"))
        for spot in unseen:
            console.print(Padding(output.plain(spot), (0, 0, 0, 2), expand=False))
    console.print(Text("\nProblems", "bold") if checkup.problems else Text("\nNo problem found.", "green"))
    for problem in checkup.problems:
        told = Text.assemble((output.plain(problem.message), "yellow"), "\n", output.plain(problem.fix))
        console.print(Padding(told, (0, 0, 1, 2), expand=False))


def _row(process: Process) -> list[object]:
    from pathlib import PureWindowsPath

    from memtrace_plugin.cli.output import when

    hosts = ", ".join(f"{name} {host.version or ''}".strip() for name, host in process.hosts.items())
    # This flavour splits at either separator, whichever machine the process ran on.
    program = PureWindowsPath(process.program).name or "(interactive)"
    counts = [process.operations, process.counts.get("answers", 0), len(process.hooks)]
    return [when(process.seen.astimezone()), program, process.pid, process.python, *counts, hosts]
