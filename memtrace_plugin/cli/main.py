"""The `memtrace` command, put together from entry points."""

import io
import os
import sys
from typing import Annotated, Any

import typer
from typer.core import TyperCommand

from memtrace_plugin import plugins
from memtrace_plugin.errors import InputError

# The order of `--help`: from a first trace to upkeep. Other packages' commands follow.
_ORDER = [
    "demo",
    "run",
    "answers",
    "diagnose",
    "why",
    "follow",
    "check",
    "history",
    "impact",
    "search",
    "scopes",
    "ui",
    "studio",
    "cases",
    "eval",
    "report",
    "compare",
    "optimize",
    "bench",
    "import",
    "export",
    "doctor",
    "forget",
    "prune",
]


class _Command(TyperCommand):
    """Shows an argument as its metavar is written, without Typer's braces and Python types."""

    def collect_usage_pieces(self, ctx: Any) -> list[str]:
        return ["[OPTIONS]", *(name for name, _ in self._described(ctx, "argument"))]

    def format_options(self, ctx: Any, formatter: Any) -> None:
        for kind in ("argument", "option"):
            if rows := self._described(ctx, kind):
                with formatter.section(f"{kind.title()}s"):
                    formatter.write_dl(rows)

    def _described(self, ctx: Any, kind: str) -> list[tuple[str, str]]:
        rows = [(each, each.get_help_record(ctx)) for each in self.get_params(ctx) if each.param_type_name == kind]
        return [((kind == "argument" and each.metavar) or row[0], row[1]) for each, row in rows if row]


def _version(asked: bool) -> None:
    if asked:
        from importlib.metadata import version

        print(version("memtrace-plugin"))
        raise typer.Exit


def _root(
    version: Annotated[
        bool, typer.Option("--version", callback=_version, is_eager=True, help="Print the version.")
    ] = False,
) -> None:
    """Find the memory operation behind an agent's wrong answer. New here? Try `memtrace demo`."""


def application(only: str | None = None) -> typer.Typer:
    """With the name of a command, only that one is loaded."""
    app = typer.Typer(
        callback=_root,
        no_args_is_help=True,
        add_completion=False,
        rich_markup_mode=None,
        pretty_exceptions_enable=False,
        context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 120},
    )
    entries = plugins.registered("commands")
    entries.sort(key=lambda entry: _ORDER.index(entry.name) if entry.name in _ORDER else len(_ORDER))
    for entry in [entry for entry in entries if entry.name == only] or entries:
        try:
            command = entry.load()
        except ImportError as error:
            print(f"memtrace: the command {entry.name} cannot be loaded ({error}).", file=sys.stderr)
            continue
        # Left to itself, the list of commands cuts each description off at the end of the line.
        summary = " ".join((command.__doc__ or "").split()).partition(". ")[0].removesuffix(".") + "."
        settings = getattr(command, "context_settings", None)
        app.command(entry.name, cls=_Command, short_help=summary, context_settings=settings)(command)
    return app


def run(arguments: list[str]) -> int:
    """Run one command line, and give its exit code."""
    try:
        application(arguments[0] if arguments else None)(arguments, prog_name="memtrace")
    except SystemExit as stop:
        return int(stop.code or 0)
    except InputError as error:
        return _refuse(str(error))
    except OSError as error:
        if error.filename is None:
            raise
        return _refuse(
            f"{os.fsdecode(error.filename)} cannot be used ({error.strerror}): check the path and its permissions."
        )
    return 0


def _refuse(message: str) -> int:
    from memtrace_plugin.cli.output import plain

    print(plain(message), file=sys.stderr)
    return 2


def main() -> None:
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(encoding="utf-8", errors="replace")
    sys.exit(run(sys.argv[1:]))
