"""Walk through a JSON document that is too big to load, taking one member at a time.

Each member is decoded by `json` itself. That is what wrote these files, so NaN and lone surrogates, which ijson
refuses, read back, and a graph's five lists take one pass.
"""

import codecs
import json
import re
from collections.abc import Iterator
from typing import IO, Any

from memtrace_plugin.graph.limits import LINE_BYTES

_READ_SIZE = 1 << 20
_NOT_BLANK = re.compile(r"[^ \t\r\n]")
# A literal or an escape that the end of the buffer cuts is reported at its start, which is at most this far back.
_LONGEST_TOKEN = 16


class Malformed(ValueError):
    """The document is cut off, or is not JSON."""


class Cursor:
    """A place in a UTF-8 document."""

    def __init__(self, file: IO[bytes]) -> None:
        self._file = file
        self._decode = codecs.getincrementaldecoder("utf-8-sig")().decode
        self._parse = json.JSONDecoder().raw_decode
        self._text, self._at = "", 0

    def peek(self) -> str:
        """The first character of what comes next; empty at the end."""
        while (found := _NOT_BLANK.search(self._text, self._at)) is None:
            self._at = len(self._text)
            if not self._read():
                return ""
        self._at = found.start()
        return found[0]

    def value(self) -> Any:
        """The whole of the next value."""
        self.peek()
        while True:
            try:
                value, end = self._parse(self._text, self._at)
            except json.JSONDecodeError as error:
                unfinished = error.msg.startswith("Unterminated") or error.pos >= len(self._text) - _LONGEST_TOKEN
                if not (unfinished and self._read()):
                    raise Malformed("the file ends here" if unfinished else error.msg.removesuffix(" at")) from None
            except RecursionError:
                raise Malformed("it is nested too deep") from None
            else:
                # A number may go on past the buffer.
                if end < len(self._text) - _LONGEST_TOKEN or not self._read():
                    self._at = end
                    return value

    def items(self) -> Iterator[None]:
        """Stop before each item of the list that comes next. The caller takes the item."""
        return self._members("[", "]")

    def names(self) -> Iterator[str]:
        """Stop before each value of the object that comes next. The caller takes the value."""
        for _ in self._members("{", "}"):
            if self.peek() != '"':
                self._take('"')
            key = self.value()
            self._take(":")
            yield key

    def _members(self, opening: str, closing: str) -> Iterator[None]:
        self._take(opening)
        if self.peek() != closing:
            yield
            while self.peek() == ",":
                self._at += 1
                yield
        self._take(closing)

    def _take(self, mark: str) -> None:
        if (found := self.peek()) != mark:
            raise Malformed(f"{found!r} stands where {mark!r} should" if found else "the file ends here")
        self._at += 1

    def _read(self) -> bool:
        """Read at least as much again as is waiting, so that a long value is parsed only a few times."""
        waiting = len(self._text) - self._at
        if waiting > LINE_BYTES:
            raise ValueError(f"is longer than {LINE_BYTES // 2**20} MiB")
        data = self._file.read(max(_READ_SIZE, waiting))
        if not data:
            return False
        try:
            self._text, self._at = self._text[self._at :] + self._decode(data), 0
        except UnicodeDecodeError:
            raise Malformed("the text here or soon after is not UTF-8") from None
        return True
