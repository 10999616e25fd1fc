"""CSV that a spreadsheet opens as it was written."""

import csv
from collections.abc import Iterable, Sequence
from pathlib import Path

from memtrace_plugin.attribution.casefile import FORMULA
from memtrace_plugin.files import replacing
from memtrace_plugin.terminal import plain


def write_csv(path: Path, columns: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    with replacing(path) as file:
        # Without the byte order mark, Excel reads UTF-8 in the system's own code page.
        file.write("\ufeff")
        csv.writer(file).writerows([columns, *(map(_cell, row) for row in rows)])


def _cell(value: object) -> object:
    if not isinstance(value, str):
        return value
    return f"'{plain(value)}" if FORMULA.match(value) else plain(value)
