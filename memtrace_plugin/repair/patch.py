"""A patch: new values for a host's settings and new texts for its prompts.

A patched app imports this, so it needs only the standard library.
"""

import hashlib
import re
import tomllib
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from memtrace_plugin.errors import InputError

FORMAT = 1
SYSTEM_MESSAGE = "system message"
"""The name of a prompt that no host has a setting for, since the app sends it to the model itself."""


@dataclass(frozen=True)
class Setting:
    name: str
    """As the trace gives it: `Callable(argument=)`."""
    value: int | float
    was: int | float | None = None


@dataclass(frozen=True)
class Prompt:
    name: str
    text: str
    replaces: str
    """The `version` of the text that this one was written from."""


@dataclass(frozen=True)
class Patch:
    changes: tuple[Setting | Prompt, ...] = ()

    def plus(self, *changes: Setting | Prompt) -> "Patch":
        """With these changes in place of any earlier ones to the same things."""
        merged = {_target(change): change for change in (*self.changes, *map(self._rebased, changes))}
        return Patch(tuple(merged.values()))

    def _rebased(self, change: Setting | Prompt) -> Setting | Prompt:
        """A rewrite of this patch's own text has to replace what that text replaces, which is all that the app has."""
        for own in self.changes:
            if isinstance(own, Prompt) and (own.name, version(own.text)) == _target(change):
                return replace(own, text=change.text) if isinstance(change, Prompt) else change
        return change

    @property
    def digest(self) -> str:
        return hashlib.sha256(repr(sorted(map(repr, self.changes))).encode()).hexdigest()[:12]


def version(prompt: str) -> str:
    # Some hosts write today's date into a prompt, which does not make it another version.
    undated = re.sub(r"\d{4}-\d\d-\d\d", "", " ".join(prompt.split()))
    return hashlib.sha256(undated.encode("utf-8", "replace")).hexdigest()[:12]


def read_patch(path: Path) -> Patch:
    try:
        document = tomllib.loads(path.read_text(encoding="utf-8-sig"))
    except OSError as error:
        raise InputError(f"Cannot read the patch {path}: {error.strerror}.") from error
    except ValueError as error:
        raise InputError(f"The patch {path} is not TOML in UTF-8: {error}.") from error
    if document.pop("format", FORMAT) != FORMAT:
        raise InputError(f"The patch {path} is in a newer format: upgrade memtrace-plugin.")
    try:
        changes: list[Setting | Prompt] = [
            *map(_setting, document.pop("setting", [])),
            *map(_prompt, document.pop("prompt", [])),
        ]
    except TypeError:
        raise InputError(
            f"In the patch {path}, give each [[setting]] a name and a number as its value, "
            "and each [[prompt]] a name, `replaces` and text."
        ) from None
    if document:
        raise InputError(f"The patch {path} has {next(iter(document))!r}: only [[setting]] and [[prompt]] are known.")
    if not changes:
        raise InputError(f"The patch {path} changes nothing: give it a [[setting]] or a [[prompt]].")
    return Patch().plus(*(replace(change, name=" ".join(change.name.split())) for change in changes))


def _setting(table: Any) -> Setting:
    setting = Setting(**table)
    if not isinstance(setting.name, str) or type(setting.value) not in (int, float):
        raise TypeError
    return setting


def _prompt(table: Any) -> Prompt:
    prompt = Prompt(**table)
    if not all(isinstance(field, str) for field in table.values()):
        raise TypeError
    return prompt


def _target(change: Setting | Prompt) -> tuple[str, str]:
    # Two agents' system prompts share a name.
    return change.name, change.replaces if isinstance(change, Prompt) else ""
