"""Keep each graph's result as it comes, so that a run that was interrupted goes on from there."""

import hashlib
import json
from collections.abc import Sequence
from importlib.metadata import version
from pathlib import Path

from memtrace_adapters.membase.bench.running import GraphResult, Setting
from memtrace_plugin.attribution.model.options import ModelOptions
from memtrace_plugin.files import replacing
from memtrace_plugin.store.location import make_private


class Kept:
    """The results of one way of diagnosing. A graph that has changed since has none."""

    def __init__(self, cache_folder: Path, options: ModelOptions, settings: Sequence[Setting]) -> None:
        client = options.client(None)
        self._folder = make_private(cache_folder / "bench")
        self._way = (version("memtrace-plugin"), options, client and client.model, tuple(settings))

    def get(self, file: Path) -> GraphResult | None:
        try:
            return GraphResult.model_validate(json.loads(self._path(file).read_bytes()))
        except (OSError, ValueError):
            return None

    def put(self, file: Path, result: GraphResult) -> None:
        """A graph with a problem is not kept, so that the next run tries it again."""
        if not result.problems:
            with replacing(self._path(file)) as out:
                json.dump(result.model_dump(), out)

    def _path(self, file: Path) -> Path:
        status = file.stat()
        identity = repr((self._way, str(file), status.st_size, status.st_mtime_ns))
        return self._folder / f"{hashlib.sha256(identity.encode()).hexdigest()}.json"
