"""`memtrace import` and `memtrace export`."""

from __future__ import annotations

import sys
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from memtrace_plugin import plugins
from memtrace_plugin.cli import options
from memtrace_plugin.errors import InputError

if TYPE_CHECKING:
    from memtrace_plugin.graph.schema import Record

_HEAD = 2**20


def import_files(
    files: Annotated[list[Path], typer.Argument(metavar="FILE...", help="Trace files or smartcomment graphs.")],
    json: options.Json = False,
) -> None:
    """Add files to the store. The format is recognised from the content; if one file fails, nothing is stored."""
    from memtrace_plugin.cli import output
    from memtrace_plugin.store.importing import add_records
    from memtrace_plugin.store.opening import open_store

    readings = [_records(file, _format_of(file)) for file in files]
    with open_store(create=True) as store, store.database.writing():
        counts = [add_records(store, records) for records in readings]
    for file, new in zip(files, counts, strict=True):
        if json:
            output.emit({"file": str(file), **{f"{kind}s": new[kind] for kind in ("variable", "operation")}})
        else:
            parts = [output.counted(n, kind, "diagnoses" if kind == "diagnosis" else None) for kind, n in new.items()]
            print(output.plain(f"{file}: {', '.join(parts) or 'nothing new'}"))
    if not json:
        output.note(f"Stored in {store.location}. Next: memtrace answers")


def _format_of(file: Path) -> str:
    with file.open("rb") as opened:
        head = opened.read(_HEAD)
    if not head.strip():
        raise InputError(f"{file} is empty: give a trace file, such as `memtrace export` writes.")
    entries = plugins.registered("formats")
    # Ours first: a trace file may quote any other format's words in its text.
    for entry in sorted(entries, key=lambda entry: entry.name != "trace"):
        if entry.load().recognises(head):
            return entry.name
    known = ", ".join(entry.name for entry in entries)
    raise InputError(f"{file}, line 1 does not start a known format ({known}): give such a file, saved as UTF-8.")


def _records(file: Path, name: str) -> Iterator[tuple[str, Record]]:
    import rich.progress

    from memtrace_plugin.cli import output

    reader = next(entry for entry in plugins.registered("formats") if entry.name == name).load()
    progress = output.console(stderr=True)
    with rich.progress.open(
        file, "rb", description="Reading", console=progress, transient=True, disable=not progress.is_terminal
    ) as opened:
        yield from reader.read(opened, str(file))


def export(
    out: Annotated[Path | None, typer.Option(metavar="FILE", help="Write here instead of stdout.")] = None,
    format: Annotated[str, typer.Option(metavar="NAME", help="trace or smartcomment.")] = "trace",
    scope: options.Scope = None,
    experiment: options.Experiment = None,
    since: options.Since = None,
    until: options.Until = None,
    json: Annotated[bool, typer.Option("--json", hidden=True)] = False,
) -> None:
    """Write the store as a trace file, with its diagnoses, labels and gaps."""
    from contextlib import closing

    from memtrace_plugin.files import replacing
    from memtrace_plugin.store.exporting import export_records
    from memtrace_plugin.store.opening import open_store

    writers = {
        entry.name: module
        for entry in plugins.registered("formats")
        if entry.name == format.lower() and hasattr(module := entry.load(), "write")
    }
    if not writers:
        known = ", ".join(entry.name for entry in plugins.registered("formats"))
        raise InputError(f"There is no export format {format!r}: choose one of {known}.")
    (writer,) = writers.values()
    selection = options.selection(scope, experiment, since, until)
    with open_store() as store, closing(export_records(store, selection)) as records:
        if out is None:
            writer.write(records, sys.stdout)
        elif str(out.resolve()) == str(Path(store.location.address).resolve()):
            raise InputError(f"{out} is the store itself: export to another file.")
        else:
            with replacing(out) as file:
                writer.write(records, file)
