"""Writing a file that holds trace text."""

import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO

from memtrace_plugin.errors import InputError


@contextmanager
def replacing(path: Path) -> Iterator[IO[str]]:
    """A UTF-8 file, for its owner alone, that takes the place of `path` only once it is whole."""
    if not path.parent.is_dir() or (path.exists() and not path.is_file()):
        raise InputError(f"{path} cannot be written: name a file in a folder that exists.")
    with tempfile.NamedTemporaryFile("w", encoding="utf-8", newline="", dir=path.parent, delete=False) as file:
        try:
            yield file
            file.close()
            Path(file.name).replace(path)
        finally:
            file.close()
            Path(file.name).unlink(missing_ok=True)
