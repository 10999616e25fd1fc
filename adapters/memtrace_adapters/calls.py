"""Watch a host's call without changing what it returns, raises or yields.

A hook is a generator. It takes the call's own arguments, `self` first, and yields once, where the host runs::

    @around
    def _delete(memory, memory_id):
        with operation("delete") as op:
            result = yield

One hook serves a method and its async twin. A hook that returns before it yields leaves that call alone.
"""

from __future__ import annotations

import inspect
from collections.abc import AsyncGenerator, Callable, Generator
from contextlib import AbstractContextManager
from functools import wraps
from typing import Any, Protocol

from memtrace_plugin.recording.patching import guard

Hook = Generator[None, Any, None]
Wrapper = Callable[[Callable[..., Any], Any, tuple[Any, ...], dict[str, Any]], Any]


def around(hook: Callable[..., Hook]) -> Wrapper:
    """Turn a hook into a wrapper for `patching.patch`, which tells one from another by the hook that it wraps."""

    @wraps(hook)
    def wrapper(wrapped: Callable[..., Any], instance: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        try:
            steps = hook(*args, **kwargs) if instance is None else hook(instance, *args, **kwargs)
        except TypeError:
            # The arguments do not fit, which is the host's to complain about.
            return wrapped(*args, **kwargs)
        if inspect.iscoroutinefunction(wrapped):
            return _awaited(steps, wrapped, args, kwargs)
        with _Watch(steps) as watch:
            watch.result = wrapped(*args, **kwargs)
        return watch.result

    return wrapper


async def _awaited(steps: Hook, wrapped: Callable[..., Any], args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    with _Watch(steps) as watch:
        watch.result = await wrapped(*args, **kwargs)
    return watch.result


class _Watch:
    """Runs the two halves of a hook, and keeps their failures from the host."""

    __slots__ = ("_steps", "result")

    def __init__(self, steps: Hook) -> None:
        self._steps = steps
        self.result: Any = None

    def __enter__(self) -> _Watch:
        with guard():
            next(self._steps, None)
        return self

    def __exit__(self, kind: object, error: BaseException | None, traceback: Any) -> None:
        with guard():
            try:
                if error is None:
                    self._steps.send(self.result)
                else:
                    self._steps.throw(error)
            except StopIteration:
                pass
            except BaseException as raised:
                if raised is not error:
                    raise
        if error is not None:
            error.__traceback__ = traceback


class StreamWatcher(Protocol):
    """What records one run of an async generator."""

    def active(self) -> AbstractContextManager[object]:
        """Entered around each step. A context variable held across a `yield` would leak to the consumer."""

    def saw(self, item: Any) -> None:
        """An item is on its way to the consumer."""

    def finish(self, error: BaseException | None) -> None:
        """The stream ended. `GeneratorExit` means that its consumer left early."""


def streamed(begin: Callable[..., StreamWatcher | None]) -> Wrapper:
    """A wrapper for an async generator method. `begin` takes its arguments, and gives None to leave it alone."""

    @wraps(begin)
    async def wrapper(
        wrapped: Callable[..., Any], instance: Any, args: tuple[Any, ...], kwargs: dict[str, Any]
    ) -> AsyncGenerator[Any, None]:
        stream = wrapped(*args, **kwargs)
        watcher = None
        with guard():
            watcher = begin(instance, *args, **kwargs)
        if watcher is None:
            async for item in stream:
                yield item
            return
        # The inner stream is never closed from here: the event loop closes it when it would have without us.
        try:
            while True:
                with watcher.active():
                    try:
                        item = await anext(stream)
                    except StopAsyncIteration:
                        break
                    with guard():
                        watcher.saw(item)
                yield item
        except BaseException as error:
            with guard():
                watcher.finish(error)
            raise
        with guard():
            watcher.finish(None)

    return wrapper
