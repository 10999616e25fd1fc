"""The templates, and what they may call."""

import json
from collections.abc import Iterable
from dataclasses import dataclass
from itertools import islice
from typing import Generic, TypeVar
from urllib.parse import urlencode

from jinja2 import Environment, PackageLoader, StrictUndefined

from memtrace_plugin.attribution.diffs import diff
from memtrace_plugin.terminal import counted, plain, when
from memtrace_studio import story

T = TypeVar("T")

PAGE_SIZE = 25


@dataclass(frozen=True)
class Page(Generic[T]):
    items: list[T]
    number: int
    more: bool


def paged(items: Iterable[T], number: int, *, skipped: bool = False) -> Page[T]:
    """One page of `items`, which are read no further than needed. With `skipped`, they begin at that page."""
    start = 0 if skipped else (number - 1) * PAGE_SIZE
    taken = list(islice(items, start, start + PAGE_SIZE + 1))
    return Page(taken[:PAGE_SIZE], number, len(taken) > PAGE_SIZE)


def to(view: str, /, **parameters: object) -> str:
    """A view's address. It is relative, since the panel serves the viewer under a prefix."""
    query = urlencode({name: value for name, value in parameters.items() if value not in (None, "")})
    return f"{view}?{query}" if query else view


def short(text: str | None, length: int) -> str:
    """With the characters that would reorder or hide text spelled out."""
    text = text or ""
    return plain(text if len(text) <= length else f"{text[:length]}…")


templates = Environment(
    loader=PackageLoader("memtrace_studio.viewer"), autoescape=True, undefined=StrictUndefined, trim_blocks=True
)
templates.globals |= {
    "BLAMELESS": story.BLAMELESS,
    "HEADLINES": story.HEADLINES,
    "counted": counted,
    "diff": diff,
    "marked": story.marked,
    "paths": story.paths,
    "relation": story.relation,
    "stages": story.stages,
    "to": to,
}
templates.filters |= {
    "day": story.day,
    "percent": story.percent,
    "pretty": lambda value: json.dumps(value, indent=2, ensure_ascii=False, default=str),
    "short": short,
    "when": when,
}
