"""Trace text on a terminal. It was written by strangers, so nothing in it may act as an escape or as markup."""

import re
from datetime import datetime

# Control characters but tab and newline, the marks that reorder text, and surrogates, which cannot be printed.
_ACTIVE = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]")


def plain(text: object) -> str:
    """The text with each active character spelled out. Print it through a console with markup off, or as `Text`."""
    return _ACTIVE.sub(lambda match: ascii(match.group())[1:-1], str(text).replace("\r\n", "\n"))


def one_line(text: object, width: int = 100) -> str:
    line = plain(" ".join(str(text)[: width * 20].split()))
    return line if len(line) <= width else f"{line[: width - 1]}…"


def when(time: datetime | None) -> str:
    """On the clock of the conversation."""
    return time.strftime("%Y-%m-%d %H:%M") if time else ""


def counted(number: int, noun: str, plural: str | None = None) -> str:
    return f"{number:,} {noun if number == 1 else plural or f'{noun}s'}"
