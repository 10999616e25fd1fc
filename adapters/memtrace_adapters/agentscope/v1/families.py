"""Hooks on methods that each subclass defines for itself, the app's own subclasses included."""

import inspect
from collections.abc import Mapping
from contextvars import ContextVar
from typing import Any

from memtrace_plugin.recording import patching
from memtrace_plugin.recording.patching import Wrapper

_entered: ContextVar[tuple[int, ...]] = ContextVar("memtrace_agentscope_entered", default=())


def hook_family(base: type, wrappers: Mapping[str, Wrapper]) -> None:
    """Wrap these async methods in `base` and in all of its subclasses, present and future."""
    outermost = {method: _outermost(wrapper) for method, wrapper in wrappers.items()}

    def hook(family_member: type) -> None:
        for method in outermost.keys() & vars(family_member).keys():
            # An override that is not async would become so.
            if inspect.iscoroutinefunction(vars(family_member)[method]):
                patching.patch(family_member, method, outermost[method])

    def subclassed(subclass: Any, /, **options: Any) -> None:
        super(base, subclass).__init_subclass__(**options)  # type: ignore[arg-type]
        hook(subclass)

    members = [base]
    for member in members:
        hook(member)
        members += member.__subclasses__()
    base.__init_subclass__ = classmethod(subclassed)  # type: ignore[assignment]


def _outermost(wrapper: Wrapper) -> Wrapper:
    """An override that calls its parent, or a method that calls a sibling, is one event."""

    async def once(wrapped: Any, instance: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        before = _entered.get()
        if id(instance) in before:
            return await wrapped(*args, **kwargs)
        _entered.set((*before, id(instance)))
        try:
            return await wrapper(wrapped, instance, args, kwargs)
        finally:
            _entered.set(before)

    return once
