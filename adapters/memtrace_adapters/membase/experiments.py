"""Which experiment a trajectory's records belong to, in stages that share nothing but files.

Each build of a trajectory's memory starts from nothing, so the memories of an earlier one must not seem live in it.
A build therefore claims a name, and leaves it in the store's folder for the stages that read what it saved.
"""

import hashlib
import json
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from functools import cache, partial
from itertools import count
from pathlib import Path

from memtrace_plugin import settings
from memtrace_plugin.recording.faults import warn_once
from memtrace_plugin.recording.handles import ambient
from memtrace_plugin.store.location import locate, make_private

_build: ContextVar[Callable[[], str] | None] = ContextVar("memtrace_membase_build", default=None)


def chosen() -> str | None:
    """The experiment that the user named, or that a stage has set."""
    return ambient.get().experiment or settings.experiment()


def present(layer_name: str) -> str:
    """The experiment of a layer's call."""
    build = _build.get()
    return build() if build else chosen() or layer_name


@contextmanager
def building(layer_name: str, saved: Path) -> Iterator[None]:
    """Stage 1. The name is claimed by the first write, since a trajectory that is already saved is only loaded."""
    token = _build.set(cache(partial(_claim, chosen(), layer_name, saved, ambient.get().scope)))
    try:
        yield
    finally:
        _build.reset(token)


def _claim(named: str | None, layer_name: str, saved: Path, scope: object) -> str:
    name = named or layer_name
    # A store that cannot be written has cost the app its warning already.
    with suppress(OSError):
        builds = next(number for number in count(1) if _create(_note("build", name, scope, number)))
        if builds > 1 and named:
            advice = "so the two will mix: give each build a MEMTRACE_EXPERIMENT of its own"
            warn_once(("membase", name), f"the experiment {name} already holds a build of {scope}, {advice}.")
        elif builds > 1:
            name = f"{layer_name}-{builds}"
            warn_once(("membase", name), f"{layer_name} has built {scope} before: this build's experiment is {name}.")
        _note("saved", saved.resolve()).write_text(name, encoding="utf-8")
    return name


def of_search(layer_name: str, saved: Path) -> str:
    """Stage 2's experiment: that of the build which it loads."""
    built, named = _built_as(saved), chosen()
    if built and named and built != named:
        advice = "so its hits will not join their writes: use the same MEMTRACE_EXPERIMENT, or none"
        warn_once(("membase search", named), f"this memory was built in the experiment {built}, {advice}.")
    name = named or built or layer_name
    if built is None:
        with suppress(OSError):
            _note("saved", saved.resolve()).write_text(name, encoding="utf-8")
    return name


def of_evaluation(saved: Path) -> str | None:
    """Stage 3's experiment. It builds no layer, and is told nothing of one."""
    if name := chosen() or _built_as(saved):
        return name
    # This file holds API keys: nothing else may be taken from it.
    with suppress(OSError, ValueError, KeyError):
        return str(json.loads((saved / "config.json").read_bytes())["layer_type"])
    warn_once(
        "membase layer",
        f"nothing in {saved.parent} says which layer was searched, so the answers will not join their searches: "
        "set MEMTRACE_EXPERIMENT to the layer's name.",
    )
    return None


def _built_as(saved: Path) -> str | None:
    with suppress(OSError):
        return _note("saved", saved.resolve()).read_text(encoding="utf-8")
    return None


def _note(*about: object) -> Path:
    digest = hashlib.sha256(repr(tuple(map(str, about))).encode()).hexdigest()
    return make_private(locate().folder / "membase") / digest[:20]


def _create(path: Path) -> bool:
    try:
        path.touch(exist_ok=False)
    except FileExistsError:
        return False
    return True
