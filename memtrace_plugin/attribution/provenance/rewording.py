"""Whether one text rewords another, judged by the words that no other input of the operation could have given."""

import re
from collections.abc import Sequence
from functools import lru_cache
from typing import Literal

from memtrace_plugin.attribution.text.dates import without_dates
from memtrace_plugin.attribution.text.words import Word, is_han, words

Match = Literal["surely", "possibly"]

_CLAUSE = re.compile(r".+?(?:[,;，；](?!\d)|(?= (?:and|but|while|though) )|$)")
_STEM = 5
_WORTH_KEEPING = 2000
_KEPT, _HALF_KEPT = 0.5, 0.3
"""The share of its own words that a memory's next version keeps, to say the same surely, and possibly."""
_EXPLAINED = 0.15
"""The share of a sentence's words that a source must have, to be taken for its source."""
_RIVAL = 0.6
"""Of the best source's weight, to be a possible source beside it."""
_SHORT = 4
"""Words. In so short a memory, one word changed is the whole news."""


def _stem(word: Word) -> str:
    """Cut short, so that "allergic" is "allergy". A number is nothing without its last digit."""
    return word.term[:_STEM] if word.term.isalpha() else word.term


def stems(text: str) -> frozenset[str]:
    return (_short_stems if len(text) < _WORTH_KEEPING else _short_stems.__wrapped__)(text)


@lru_cache(maxsize=4096)
def _short_stems(text: str) -> frozenset[str]:
    return frozenset(map(_stem, words(text)))


def source_of(sentence: str, source: str, beside: Sequence[str], known: str) -> Match | None:
    """Whether a sentence came from `source`, and not from the texts `beside` it. The `known` words are no news."""
    said = _undated(sentence) - stems(known) or stems(sentence)
    others = [said & stems(text) for text in beside]
    ours = said & stems(source)

    def weight(shared: frozenset[str]) -> float:
        return sum((1 + sum(stem in other for other in others) - (stem not in ours)) ** -0.5 for stem in shared)

    mine, theirs = weight(ours), max(map(weight, others), default=0)
    only_ours = ours.difference(*others)
    if len(ours) >= _EXPLAINED * len(said) and mine > theirs:
        return "surely"
    if len(only_ours) > 1 and len(only_ours) >= _KEPT * len(stems(source)):
        return "surely"  # A merger of several sources, of which this is not the longest.
    mostly_there = len(ours) >= _KEPT * len(stems(source))
    if ours and (mostly_there or mine >= _RIVAL * theirs or len(only_ours) > 1 or only_ours & _names(source)):
        return "possibly"
    translated = said and is_han(sentence) != is_han(source) and not any(others)
    return "possibly" if translated else None


def part_about(sentence: str, source: str) -> str:
    """The clauses of a sentence that have the words of `source`, so that the rest is not followed in their place."""
    shared = [(match, len(stems(match[0]) & stems(source))) for match in _CLAUSE.finditer(sentence)]
    most = max((count for _, count in shared), default=0)
    kept = [match for match, count in shared if count and 2 * count > most]
    part = sentence[kept[0].start() : kept[-1].end()].strip() if kept else ""
    return part if len(stems(part)) > 1 else sentence


def survival(before: str, after: str, beside: Sequence[str]) -> Match | None:
    """Whether a memory's next version still says it. An overwrite keeps the topic, so the details decide."""
    was, now = _undated(before), stems(after)
    if was and was <= now:
        return "surely"
    own = was.difference(*map(stems, beside))
    names = _names(before) & own
    if not own or (names and not names & now):
        return None
    kept = len(own & now) / len(own)
    if len(was) <= _SHORT and not names and own - now and now - was:
        return "possibly" if kept > _KEPT else None
    return "surely" if kept >= _KEPT else "possibly" if kept >= _HALF_KEPT else None


@lru_cache(maxsize=4096)
def _undated(text: str) -> frozenset[str]:
    """Writers add the day to whatever they store."""
    return stems(without_dates(text)) or stems(text)


def _names(text: str) -> set[str]:
    return {_stem(word) for word in words(text) if word.exact}
