"""What is remembered of one layer between its calls."""

import weakref
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field
from typing import Any

from memtrace_adapters.membase import experiments, layers
from memtrace_adapters.smartcomment import live
from memtrace_plugin.recording import recorder
from memtrace_plugin.recording.handles import Operation, Variable, ambient


@dataclass(frozen=True, slots=True)
class Said:
    """A message, with its words as the layer got them: the variable's own text may be redacted."""

    content: str
    variable: Variable


@dataclass(slots=True)
class LayerState:
    """`stored` is the last listing of the layer's memories, and `waiting` the messages in its buffer.

    `versions` holds the variables that this process wrote for them, so that a window is not recorded again to be read.
    """

    name: str
    profile: layers.Profile
    stored: layers.Memories | None = None
    versions: dict[str, Variable] = field(default_factory=dict)
    waiting: list[Said] = field(default_factory=list)
    time: str | None = None
    writes: int = 0
    gap_recorded: bool = False

    def memories(self, layer: Any) -> layers.Memories:
        """The layer's memories, as of its last recorded change."""
        if self.stored is None:
            self.stored = self.profile.memories(layer) if self.profile.memories else {}
        return self.stored

    def read(self, operation: Operation, key: str, text: str) -> Variable:
        """Make a stored memory an input of the operation."""
        if (version := self.versions.get(key)) is None:
            return operation.read(key, text)
        operation.use(version)
        return version

    def reloaded(self) -> None:
        """Forget all that was known, since the layer has taken its memories from a file."""
        self.stored, self.versions, self.waiting = None, {}, []


# Not an attribute of the layer, which may pickle itself, and by id, since it may not be hashable.
_states: dict[int, LayerState] = {}
_method: ContextVar[str | None] = ContextVar("memtrace_membase_method", default=None)


def state_of(layer: Any) -> LayerState:
    """The state that lives as long as this layer does."""
    if id(layer) not in _states:
        _states[id(layer)] = LayerState(layers.name_of(layer), layers.profile_of(layer))
        weakref.finalize(layer, _states.pop, id(layer), None)
    return _states[id(layer)]


def is_inner(method: str) -> bool:
    """Whether a layer is calling itself, as through `super()`. Only a batch's single messages count apart."""
    outer = _method.get()
    return outer is not None and (outer, method) != ("add_messages", "add_message")


@contextmanager
def inside(layer: Any, method: str, time: str | None) -> Iterator[LayerState]:
    """Record under the layer's own user and name, where no stage has set them."""
    around, state = ambient.get(), state_of(layer)
    scope = getattr(getattr(layer, "config", None), "user_id", None) if around.scope is ... else around.scope
    state.time = time or state.time
    token = _method.set(method)
    try:
        experiment = experiments.present(state.name)
        with recorder.context(scope=scope, experiment=experiment, time=state.time), live.ignored():
            yield state
    finally:
        _method.reset(token)
