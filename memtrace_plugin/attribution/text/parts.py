"""Splits an expected answer into the facts that it needs."""

import re

from memtrace_plugin.attribution.text.dates import mentions, without_dates
from memtrace_plugin.attribution.text.words import is_han, terms, with_digits

MOST_FACTS = 12
_LONGEST_ITEM = 4
"""Content words. "And" between longer phrases more often joins the halves of one thought than two facts."""
_QUOTED = re.compile(r"\"[^\"]*\"|“[^”]*”|《[^》]*》|\([^)]*\)|（[^）]*）|\d,\d{3}")
_SEPARATOR = re.compile(r"\s*(?:[;；、，\n]|,)\s*(?:(?:and|&)\s+)?")
_AND = re.compile(r"\s+(?:and|&|as well as)\s+|(?<=\w\w)(?:以及|还有|和)(?=\w\w)")
_YES_OR_NO = re.compile(r"\W*(?:(?:most )?likely |probably )?(?:yes|no|是的?|不是?|对)\W*", re.IGNORECASE)


def split_facts(expected: str) -> tuple[str, ...]:
    """The items of a list, or else the whole answer."""
    expected = expected.strip()
    items = [
        part.strip(" .。")
        for item in _split(expected, _SEPARATOR)
        for part in _halves(item)
        if terms(part) and not _YES_OR_NO.fullmatch(part)
    ]
    if len(items) < 2:
        return (expected,)
    items = list(dict.fromkeys(items))
    if len(items) > MOST_FACTS:
        return (*items[: MOST_FACTS - 1], ", ".join(items[MOST_FACTS - 1 :]))
    return tuple(items)


def is_date(fact: str) -> bool:
    return bool(mentions(fact)) and len(terms(without_dates(fact))) <= (4 if is_han(fact) else 2)


def _halves(item: str) -> list[str]:
    halves = _split(item, _AND)
    longest = _LONGEST_ITEM * (3 if is_han(item) else 1)
    return halves if not is_date(item) and len(terms(item)) <= longest else [item]


def _split(text: str, separator: re.Pattern[str]) -> list[str]:
    """Splits, but not inside a quotation, a number or a date."""
    whole = [match.span() for match in _QUOTED.finditer(text)]
    if with_digits(text) == text:
        whole += [(mention.start, mention.end) for mention in mentions(text)]
    pieces, start = [], 0
    for match in separator.finditer(text):
        if not any(first < match.end() and match.start() < last - 1 for first, last in whole):
            pieces.append(text[start : match.start()])
            start = match.end()
    return [*pieces, text[start:]]
