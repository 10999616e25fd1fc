"""Strangers' text as GitHub-style Markdown in which nothing comes alive."""

import re

_MARKUP = re.compile(r"[\\`*_\[\]<>&~|#]")
# What would open a list, a rule, a heading's underline or a table if it began a line.
_BLOCK_START = re.compile(r"^(\d*)([-+=:.)])")
# The renderer links addresses after it has undone the backslashes, so only a code span stops those.
_ADDRESS = re.compile(r"://|www\.|@", re.IGNORECASE)
_NO_BREAK_SPACE = "\u00a0"


def inline(text: str) -> str:
    """The text on one line, with every run of white space as one space."""
    escaped = " ".join(_code(word) if _ADDRESS.search(word) else _MARKUP.sub(r"\\\g<0>", word) for word in text.split())
    return _BLOCK_START.sub(r"\1\\\2", escaped)


def paragraphs(text: str) -> str:
    """The text with its line breaks and indentation."""
    lines = (_NO_BREAK_SPACE * (len(line) - len(line.lstrip())) + inline(line) for line in text.strip().splitlines())
    return "  \n".join(lines)


def _code(word: str) -> str:
    fence = "`" * (1 + max(map(len, re.findall("`+", word)), default=0))
    return f"{fence} {word} {fence}"
