"""Where a store is, and the private folder on this machine that goes with it."""

import hashlib
import os
import re
from dataclasses import dataclass
from pathlib import Path

from memtrace_plugin import settings
from memtrace_plugin.errors import InputError

_POSTGRES = re.compile(r"postgres(ql)?(\+\w+)?://")


@dataclass(frozen=True)
class Location:
    """`address` is an absolute path or a URL. `folder` holds the spool and readers' caches."""

    address: str
    folder: Path

    @property
    def postgres(self) -> bool:
        return "://" in self.address

    @property
    def spool(self) -> Path:
        return self.folder / "spool"

    def __str__(self) -> str:
        """Fit to print: a URL loses its credentials and options."""
        return re.sub(r"://.*@", "://", self.address).partition("?")[0] if self.postgres else self.address

    __repr__ = __str__


def locate(given: str | os.PathLike[str] | None = None) -> Location:
    address = settings.store(given)
    if "://" not in address:
        return Location(address, Path(f"{address}.d"))
    if not _POSTGRES.match(address):
        raise InputError("MEMTRACE_STORE is a URL of an unknown kind: set it to a file's path or a postgresql:// URL.")
    address = _POSTGRES.sub("postgresql://", address, count=1)
    name = hashlib.sha256(str(Location(address, Path())).encode()).hexdigest()[:12]
    return Location(address, Path(settings.DEFAULT_FOLDER, f"postgres-{name}.d").absolute())


def make_private(folder: Path) -> Path:
    """Create a folder and its parents for the owner alone. A folder that is wholly ours tells git to ignore it."""
    if not folder.is_dir():
        make_private(folder.parent)
        folder.mkdir(mode=0o700, exist_ok=True)
        if folder.name == settings.DEFAULT_FOLDER or folder.suffix == ".d":
            (folder / ".gitignore").write_text("*\n", encoding="utf-8")
    return folder
