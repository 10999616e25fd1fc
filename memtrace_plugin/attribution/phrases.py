"""The sentences of a diagnosis, which `phrases.toml` holds."""

import tomllib
from functools import cache
from importlib.resources import files
from typing import Any


@cache
def _phrases() -> dict[str, Any]:
    return tomllib.loads(files(__package__).joinpath("phrases.toml").read_text(encoding="utf-8"))


def phrase(*keys: str, **values: object) -> str:
    entry: Any = _phrases()
    for key in keys:
        entry = entry[key]
    return str(entry).format(**values)
