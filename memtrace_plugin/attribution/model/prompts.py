"""Prompts, which live in `templates/`."""

from __future__ import annotations

import json
from functools import cache

from jinja2 import Environment, PackageLoader, StrictUndefined


def render(name: str, /, **values: object) -> str:
    return _environment().get_template(f"{name}.jinja").render(values).strip()


def conversation(name: str, /, *, rules: str | None = None, **values: object) -> list[dict[str, str]]:
    """Our instructions as the system message, and everything from the trace as the user's."""
    return [
        {"role": "system", "content": render(f"{rules or name}_rules")},
        {"role": "user", "content": render(name, **values)},
    ]


def as_data(value: object) -> str:
    """Trace text as one JSON value, so that it can neither end its own line nor pass for a chat template's token."""
    return json.dumps(value, ensure_ascii=False).replace("<|", "<\\u007c")


@cache
def _environment() -> Environment:
    environment = Environment(
        loader=PackageLoader(__package__), undefined=StrictUndefined, trim_blocks=True, lstrip_blocks=True
    )
    environment.filters["data"] = as_data
    return environment
