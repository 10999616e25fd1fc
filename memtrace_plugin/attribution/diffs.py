"""What changed between two versions of a text."""

import re
from collections.abc import Iterator, Sequence
from difflib import SequenceMatcher
from itertools import groupby
from typing import Literal

from pydantic import BaseModel

from memtrace_plugin.attribution.text.words import HAN

# Comparing words takes quadratic time, so longer texts are compared by line.
BY_WORD_UP_TO = 2_000
# Below this likeness a diff by word is confetti, and two whole texts read better.
_ALIKE = 0.4

_WORD = re.compile(rf"[{HAN}]|[^\W{HAN}]+\s*|\s+|.", re.DOTALL)


class Span(BaseModel, frozen=True):
    change: Literal["kept", "added", "removed"]
    text: str


def diff(before: str, after: str) -> tuple[Span, ...]:
    """By word for short texts, which the spans then spell out in full. For long ones, only the lines that changed."""
    if max(len(before), len(after)) > BY_WORD_UP_TO or "\n" in before.strip():
        spans = _spans(SequenceMatcher(None, _lines(before), _lines(after)), _lines(before), _lines(after))
        return _joined(span for span in spans if span.change != "kept")
    old, new = _WORD.findall(before), _WORD.findall(after)
    matcher = SequenceMatcher(None, old, new, autojunk=False)
    if matcher.ratio() < _ALIKE and not after.startswith(before):
        return _joined(iter([Span(change="removed", text=before), Span(change="added", text=after)]))
    return _joined(_spans(matcher, old, new))


def _lines(text: str) -> list[str]:
    return [f"{line}\n" for line in text.splitlines()]


def _spans(matcher: "SequenceMatcher[str]", old: Sequence[str], new: Sequence[str]) -> Iterator[Span]:
    for action, old_start, old_end, new_start, new_end in matcher.get_opcodes():
        if action == "equal":
            yield Span(change="kept", text="".join(old[old_start:old_end]))
        else:
            yield Span(change="removed", text="".join(old[old_start:old_end]))
            yield Span(change="added", text="".join(new[new_start:new_end]))


def _joined(spans: Iterator[Span]) -> tuple[Span, ...]:
    runs = groupby((span for span in spans if span.text), key=lambda span: span.change)
    return tuple(Span(change=change, text="".join(span.text for span in run)) for change, run in runs)
