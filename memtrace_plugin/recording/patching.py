"""Hooking a host without harming it."""

import inspect
import logging
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar, copy_context
from functools import cache
from types import ModuleType
from typing import Any

import wrapt

from memtrace_plugin.recording import process
from memtrace_plugin.recording.faults import guard, warn_once
from memtrace_plugin.recording.recorder import recording

__all__ = ["Wrapper", "carry_context", "carrying", "guard", "host", "logged", "patch"]

Wrapper = Callable[[Any, Any, tuple[Any, ...], dict[str, Any]], Any]

# By identity: a vendored copy of a host has the same names. The owner is kept so that its id is not reused.
_patched: dict[tuple[int, str, object], object] = {}
_collecting: ContextVar[tuple[tuple[str, list[logging.LogRecord]], ...]] = ContextVar("memtrace_logs", default=())


def patch(target: str | ModuleType | type, name: str, wrapper: Wrapper, *, always: bool = False) -> None:
    """Route calls of `name` in `target` through `wrapper(wrapped, instance, args, kwargs)`.

    A module given by name is patched once the app imports it. Patching twice with one wrapper changes nothing.
    While nothing is being recorded the wrapper is bypassed, unless `always`.
    """
    if isinstance(target, str):
        wrapt.register_post_import_hook(lambda module: patch(module, name, wrapper, always=always), target)
        return

    def gated(wrapped: Any, instance: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        return wrapper(wrapped, instance, args, kwargs) if always or recording() else wrapped(*args, **kwargs)

    with guard(f"hooking {target.__name__}.{name}"):
        owner, attribute, _ = wrapt.resolve_path(target, name)
        # A closure is made anew by each install, but its code is the same. A decorator's is the same for all.
        identity = (id(owner), attribute, getattr(inspect.unwrap(wrapper), "__code__", wrapper))
        if identity not in _patched:
            wrapt.wrap_function_wrapper(owner, attribute, gated)
            _patched[identity] = owner
            process.hooks.append(f"{target.__name__}.{name}")


def host(
    name: str, version: str | None, *, supported: str | None = None, blind_spots: Sequence[str] | str = ()
) -> bool:
    """Note a host for `doctor`. False, with one warning, if its version is outside the `supported` range."""
    from packaging.specifiers import SpecifierSet
    from packaging.version import InvalidVersion

    try:
        fits = not (supported and version) or SpecifierSet(supported or "").contains(version or "", prereleases=True)
    except InvalidVersion:
        fits = False
    unseen = [blind_spots] if isinstance(blind_spots, str) else list(blind_spots)
    process.hosts[name] = {"version": version, "supported": supported, "fits": fits, "blind_spots": unseen}
    if not fits:
        warn_once(
            name, f"{name} {version} is not supported, so its trace may be incomplete: install {name}{supported}."
        )
    return fits


@cache
def _watch_logs() -> None:
    # Not a handler: adding one would switch off logging's last-resort output, and the app would lose its warnings.
    make_record = logging.getLogRecordFactory()

    def noting(*args: Any, **kwargs: Any) -> logging.LogRecord:
        record = make_record(*args, **kwargs)
        for name, records in _collecting.get():
            if (record.levelno or 0) >= logging.WARNING and (not name or f"{record.name}.".startswith(f"{name}.")):
                records.append(record)
        return record

    logging.setLogRecordFactory(noting)


@contextmanager
def logged(logger: str) -> Iterator[list[logging.LogRecord]]:
    """Collect the warnings and errors that this logger, or one below it, logs inside the block and in this context."""
    _watch_logs()
    records: list[logging.LogRecord] = []
    before = _collecting.get()
    _collecting.set((*before, (logger, records)))
    try:
        yield records
    finally:
        _collecting.set(before)


@cache
def _carrying_executor() -> type:
    # Imported late: this module may first load at interpreter exit, when that import fails.
    from concurrent.futures import Future, ThreadPoolExecutor

    class CarryingExecutor(ThreadPoolExecutor):
        def submit(self, function: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Future[Any]:
            return super().submit(carrying(function), *args, **kwargs)

    return CarryingExecutor


def carrying(function: Callable[..., Any]) -> Callable[..., Any]:
    """Only our own context variables cross: the host's must stay as empty in its threads as it left them."""
    ours = [(variable, value) for variable, value in copy_context().items() if variable.name.startswith("memtrace")]

    def carried(*args: Any, **kwargs: Any) -> Any:
        tokens = [variable.set(value) for variable, value in ours]
        try:
            return function(*args, **kwargs)
        finally:
            for token in tokens:
                token.var.reset(token)

    return carried


class _Overlay:
    """A module as one host sees it, with some names replaced."""

    def __init__(self, module: ModuleType, **replaced: object) -> None:
        self.__dict__.update(replaced, _module=module)

    def __getattr__(self, name: str) -> Any:
        return getattr(self._module, name)


def carry_context(module: ModuleType | str) -> None:
    """Make this module's thread pools keep the context variables whose names start with `memtrace`."""
    import concurrent.futures

    if isinstance(module, str):
        wrapt.register_post_import_hook(carry_context, module)
        return
    futures = _Overlay(concurrent.futures, ThreadPoolExecutor=_carrying_executor())
    for name, value in list(vars(module).items()):
        if value is concurrent.futures.ThreadPoolExecutor:
            setattr(module, name, _carrying_executor())
        elif value is concurrent.futures:
            setattr(module, name, futures)
        elif value is concurrent:
            setattr(module, name, _Overlay(concurrent, futures=futures))
