"""How commands print: results on stdout, everything else on stderr."""

import json
import sys
from collections.abc import Iterable, Mapping
from datetime import datetime
from typing import Any

from rich.console import Console
from rich.table import Table

from memtrace_plugin.terminal import counted, one_line, plain, when

__all__ = ["console", "counted", "emit", "note", "one_line", "plain", "table", "when"]


def console(*, stderr: bool = False) -> Console:
    """Strings are printed as they are; style goes through `rich.text.Text`."""
    stream = sys.stderr if stderr else sys.stdout
    return Console(stderr=stderr, markup=False, emoji=False, highlight=False, width=None if stream.isatty() else 120)


def note(message: str) -> None:
    """Progress or advice, on stderr."""
    print(plain(message), file=sys.stderr)


def emit(row: Mapping[str, Any]) -> None:
    """One line of `--json`. It is ASCII, so that no text in it can act on a terminal."""
    print(json.dumps(row, default=datetime.isoformat), flush=True)


def table(columns: Iterable[str], rows: Iterable[Iterable[object]], *, whole: Iterable[str] = ("id",)) -> Table:
    """A table of one-line cells. The columns named in `whole` are never wrapped, so that they can be copied."""
    drawn = Table(box=None, pad_edge=False, header_style="bold")
    for column in columns:
        drawn.add_column(column, no_wrap=column in whole, overflow="fold")
    for row in rows:
        drawn.add_row(*(one_line("" if cell is None else cell, 160) for cell in row))
    return drawn
