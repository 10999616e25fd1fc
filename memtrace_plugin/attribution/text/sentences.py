"""Cuts text into sentences, and finds one text inside another however it was laid out."""

import re
from collections.abc import Callable, Sequence
from functools import lru_cache

# A remark in brackets belongs to the sentence before it.
_BOUNDARY = re.compile(
    r"(?<=[.!?])(?<!\b[A-Z]\.)(?<!\b[DM]r\.)(?<!\bMrs\.)(?<!\b[MS][st]\.)\s+(?![(\sa-z])|(?<=[。！？；])|\n+"
)
_ESCAPE = re.compile(r"\\+(?:u([0-9a-fA-F]{4})|[nrt])")
_LAYOUT = re.compile(r"[\W_]+")

_LABEL = 40

PASSAGE_SIZE = 700
"""Characters. The embedding model reads little more than this."""


@lru_cache(maxsize=2048)
def sentences(text: str) -> tuple[str, ...]:
    return tuple(sentence for piece in _BOUNDARY.split(text) if (sentence := piece.strip()))


def is_question(sentence: str) -> bool:
    return sentence.rstrip().endswith(("?", "？", "吗"))


@lru_cache(maxsize=1024)
def squashed(text: str) -> str:
    """Only the letters and digits, so that a text is found again after it was indented, wrapped or put into JSON."""
    if "\\" in text:
        text = _ESCAPE.sub(lambda match: chr(int(match[1], 16)) if match[1] else " ", text)
    return _LAYOUT.sub("", text.casefold())


def contains(text: str, passage: str) -> bool:
    wanted = squashed(passage)
    if len(wanted) < 8 and passage.isascii():
        # Run together, the letters of other words would spell so short a text by chance.
        return bool(wanted) and re.search(rf"(?<!\w){re.escape(passage.strip())}(?!\w)", text, re.I) is not None
    return bool(wanted) and wanted in squashed(text)


def own_lines(text: str, inputs: Sequence[str], matters: Callable[[str], bool]) -> list[str]:
    """The lines of a text that were not copied from its inputs. A copy may have gained a label, such as a speaker."""
    copied = {line.strip() for each in inputs for line in each.splitlines()}
    lines = [line for whole in text.splitlines() if (line := whole.strip()) and line not in copied]
    if not lines:
        return []
    pieces = sorted((piece for piece in copied if len(piece) >= 8), key=lambda piece: (-len(piece), piece))
    own = []
    for line in lines:
        rest, flat = line, squashed(line)
        for piece in pieces:
            if len(piece) <= len(rest) and piece in rest:
                rest = rest.replace(piece, " ")
        if rest == line and any(flat == squashed(piece) for piece in pieces if abs(len(piece) - len(line)) < 20):
            continue
        if rest == line or (len(squashed(rest)) > _LABEL or matters(rest)):
            own.append(line if len(line) <= PASSAGE_SIZE else rest.strip())
    return own


def best_stretch(text: str, score: Callable[[str], float], size: int = PASSAGE_SIZE) -> str:
    """A short text as it is. Of a long one, the best sentence, with those beside it on its line while they fit."""
    if len(text) <= size:
        return text
    lines = [[part for whole in sentences(line) for part in _wrapped(whole, size)] for line in text.splitlines()]
    places = [(line, at) for line in lines for at in range(len(line))]
    if not places:
        return ""
    line, at = max(places, key=lambda place: score(place[0][place[1]]))
    for start, end in ((at - 1, at + 2), (at - 1, at + 1), (at, at + 2)):
        if len(stretch := " ".join(line[max(start, 0) : end])) <= size:
            return stretch
    return line[at]


def _wrapped(sentence: str, size: int) -> list[str]:
    """Overlapping pieces of a sentence that has no end, such as a line of JSON."""
    if len(sentence) <= size:
        return [sentence]
    return [sentence[start : start + size] for start in range(0, len(sentence) - size // 2, size // 2)]
