"""Work split by scope, done here or on a Dask cluster."""

from collections.abc import Callable, Iterable, Iterator
from typing import TypeVar

from memtrace_plugin.errors import InputError, require

Group = TypeVar("Group")
Result = TypeVar("Result")


def map_scopes(
    function: Callable[[Group], Result], groups: Iterable[Group], scheduler: str | None = None
) -> Iterator[Result]:
    """`function` of each group, in the groups' order.

    On a cluster, `function` and the groups are pickled, so they must carry the store's address themselves. A task may
    run twice, when its worker dies: have it return its results, and store them in the caller.
    """
    if scheduler is None:
        yield from map(function, groups)
        return
    require("dask", "distributed")
    from distributed import Client, KilledWorker

    try:
        client = Client(scheduler, timeout=15, set_as_default=False)  # type: ignore[no-untyped-call]
    except (OSError, ValueError) as error:
        raise InputError(f"No Dask scheduler answers at {scheduler}: start one, or leave out --scheduler.") from error
    with client:
        futures = [client.submit(_untraced, function, group, pure=False) for group in groups]
        futures.reverse()
        while futures:
            try:
                yield futures.pop().result()
            except KilledWorker as error:
                raise InputError(
                    "One scope's work killed several Dask workers in turn: give them more memory."
                ) from error


def _untraced(function: Callable[[Group], Result], group: Group) -> Result:
    from memtrace_plugin.recording.recorder import suppressed

    with suppressed():
        return function(group)
