"""A folder of Markdown notes as memories. Any tool may edit them, so changes are found by difference."""

from __future__ import annotations

import re
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from typing import Literal

import memtrace_plugin as memtrace
from memtrace_plugin.recording.handles import Operation, Variable

_FRONT_MATTER = re.compile(r"\A---\n.*?\n---\n", re.DOTALL)


@dataclass(frozen=True, slots=True)
class Folder:
    """A note's key is its path from `root`. With `bodies`, its text is what follows the front matter."""

    root: Path
    system: str
    patterns: tuple[str, ...] = ("**/*.md",)
    bodies: bool = False

    def read(self) -> dict[str, str]:
        """Each note that is not empty."""
        notes = {}
        for path in (path for pattern in self.patterns for path in sorted(self.root.glob(pattern))):
            # Another session may rename a note at any moment.
            with suppress(OSError):
                status = path.stat()
                text = _text(path, status.st_mtime_ns, status.st_size)
                notes[path.relative_to(self.root).as_posix()] = (
                    _FRONT_MATTER.sub("", text) if self.bodies else text
                ).strip()
        return {key: text for key, text in notes.items() if text}

    def hit(self, retrieval: Operation, key: str, text: str) -> Variable:
        """Make an operation read one note."""
        return retrieval.read(key, text, space=str(self.root))

    def record_changes(self, before: dict[str, str], extraction: Operation) -> None:
        """End `extraction` with the lines that are new since `before`, and record each note that changed."""
        after = self.read()
        gone, new = [key for key in before if key not in after], [key for key in after if key not in before]
        renamed = {new[0]: gone.pop()} if len(gone) == len(new) == 1 else {}
        changed = {key: renamed.get(key, key) for key, text in after.items() if before.get(key) != text}
        added = {key: _new_lines(before.get(old, ""), after[key]) for key, old in changed.items()}
        facts = {key: extraction.output("fact", lines) for key, lines in added.items() if lines}
        extraction.finish()
        for key, old in changed.items():
            with self._edit("update" if old in before else "add", [facts.get(key)]) as edit:
                if old in before:
                    replaced = self.hit(edit, old, before[old])
                    edit.retire(replaced if old != key else None)
                edit.output("memory", after[key], key=key, attributes={"system": self.system})
        for key in gone:
            with self._edit("delete", ()) as removal:
                self.hit(removal, key, before[key])

    def _edit(self, kind: Literal["add", "update", "delete"], inputs: Iterable[Variable | None]) -> Operation:
        return memtrace.operation(kind, name=f"{self.system}.{kind}", inputs=inputs, space=str(self.root))


@lru_cache(maxsize=4096)
def _text(path: Path, _modified: int, _size: int) -> str:
    return path.read_text(encoding="utf-8", errors="replace")


def _new_lines(before: str, after: str) -> str:
    known = set(before.splitlines())
    return "\n".join(line for line in after.splitlines() if line.strip() and line not in known)
