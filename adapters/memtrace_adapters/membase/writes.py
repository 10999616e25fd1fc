"""Record what a layer's call added, rewrote and removed, from its memories before and after."""

from collections.abc import Sequence
from typing import Any

from memtrace_adapters import chat, turns
from memtrace_adapters.calls import Hook
from memtrace_adapters.membase import internals, swallowed
from memtrace_adapters.membase.questions import shared_id
from memtrace_adapters.membase.state import LayerState, Said, inside, is_inner, state_of
from memtrace_plugin.recording import patching, recorder
from memtrace_plugin.recording.handles import Operation, Variable


def add_message(layer: Any, message: Any, **_: Any) -> Hook:
    """One turn of a conversation."""
    return _write(layer, "add_message", [message])


def add_messages(layer: Any, messages: Sequence[Any], **_: Any) -> Hook:
    """Several turns, which most layers hand to `add_message` one by one."""
    return _write(layer, "add_messages", messages)


def flush(layer: Any) -> Hook:
    """The end of a conversation, when buffers are emptied."""
    return _write(layer, "flush", ())


def update(layer: Any, *_: Any, **__: Any) -> Hook:
    """A memory edited by hand."""
    return _write(layer, "update", ())


def delete(layer: Any, *_: Any, **__: Any) -> Hook:
    """A memory removed by hand."""
    return _write(layer, "delete", ())


def load_memory(layer: Any, *_: Any, **__: Any) -> Hook:
    """What is loaded was written by an earlier stage, so it is no change."""
    try:
        with recorder.suppressed():
            yield
    finally:
        state_of(layer).stored = None


def _write(layer: Any, method: str, messages: Sequence[Any]) -> Hook:
    if is_inner(method):
        return
    with inside(layer, method, messages[-1].timestamp if messages else None) as state:
        said = [Said(message.content, _message(message)) for message in messages]
        state.writes += 1
        if state.profile.own_adapter:
            with turns.made_of([each.variable for each in said]):
                yield
            return
        change, count = _Change(layer, state, method, said), state.writes
        with swallowed.watching() as watch, internals.extraction() as extraction:
            raised = None
            try:
                yield
            except BaseException as error:
                raised = error
                raise
            finally:
                if state.writes == count:
                    change.record(extraction if extraction.request else watch.call, raised, watch.error)


def _message(message: Any) -> Variable:
    return recorder.variable(
        "message",
        message.content,
        id=shared_id("message", message.id),
        key=message.id,
        time=message.timestamp,
        speaker=message.name,
        attributes={"role": message.role},
    )


class _Change:
    """One call that may write. `main` is the operation that had the messages in hand, and so could lose them."""

    def __init__(self, layer: Any, state: LayerState, method: str, said: list[Said]) -> None:
        self.layer, self.state, self.profile, self.said = layer, state, state.profile, said
        self.name = f"{state.name}.{method}"
        self.before = state.memories(layer)
        kind = "update" if self.profile.window else "extract" if self.profile.extracts else "add"
        self.main = recorder.operation(method if method in ("update", "delete") else kind, name=self.name)  # type: ignore[arg-type]

    def record(self, call: chat.Call, raised: BaseException | None, caught: BaseException | str | None) -> None:
        main = self.main
        if self.profile.extracts:
            main.attributes.update(call.attributes())
        if self.profile.memories is None:
            self._unseen(raised, caught)
            return
        self.state.stored = after = self.profile.memories(self.layer)
        written = {key: text for key, text in after.items() if self.before.get(key) != text}
        removed = [key for key in self.before if key not in after]
        main.use(*self._sources(written, failed=bool(raised or caught)))
        if caught and not raised and (written or removed):
            # The layer worked round it, so the write itself stands.
            with recorder.operation("other", name=self.name) as attempt:
                attempt.fail(caught)
        elif caught:
            main.fail(caught)

        if self.profile.window or main.kind in ("update", "delete"):
            self._in_place(main, written, removed)
            main.finish(raised)
            return
        rewritten = {key: main.output("fact", text) for key, text in written.items() if key in self.before}
        self._in_place(main, {key: text for key, text in written.items() if key not in rewritten}, ())
        if not (main.inputs or main.outputs or main.status or raised):
            main.kind = "other"
            main.use(*(each.variable for each in self.said))
        if main.inputs or main.outputs or main.status or raised:
            main.finish(raised)
        for key, fact in rewritten.items():
            with recorder.operation("update", name=self.name, inputs=[fact]) as operation:
                self._in_place(operation, {key: written[key]}, ())
        for key in removed:
            with recorder.operation("delete", name=self.name, inputs=main.inputs) as operation:
                self._in_place(operation, {}, [key])

    def _in_place(self, operation: Operation, written: dict[str, str], removed: Sequence[str]) -> None:
        attributes = None
        if self.profile.window:
            attributes = {"role": "window"}
            operation.attributes["window"] = self.layer.config.context_window
            operation.attributes["settings"] = {"window": "LongContextConfig(context_window=)"}
        for key, text in written.items():
            if key in self.before:
                operation.read(key, self.before[key])
            operation.output("memory", text, key=key, attributes=attributes)
        for key in removed:
            operation.retire(operation.read(key, self.before[key]))

    def _sources(self, written: dict[str, str], *, failed: bool) -> list[Variable]:
        """The messages that this call stored, or let go of. One that only joined the buffer is not among them."""
        profile = self.profile
        if profile.buffered is None:
            return [each.variable for each in self.said]
        held = [*self.state.waiting, *self.said]
        gone = max(len(held) - profile.buffered(self.layer), 0)
        self.state.waiting = held[gone:]
        texts = [profile.made_from(self.layer, key) for key in written] if profile.made_from else written.values()
        return [
            each.variable
            for place, each in enumerate(held)
            if place < gone or (failed and not written) or any(each.content in text for text in texts)
        ]

    def _unseen(self, raised: BaseException | None, caught: BaseException | str | None) -> None:
        """A layer that cannot be listed: say that the call was made, and that what it stored is not known."""
        name = self.state.name
        advice = "give it a method memtrace_memories() that returns its memories as {key: text}"
        patching.host(f"membase layer {name}", None, blind_spots=f"what it stores, rewrites and removes: {advice}")
        if self.state.writes == 1:
            recorder.gap(f"the writes of the MemBase layer {name} cannot be seen: {advice}")
        self.main.use(*(each.variable for each in self.said))
        if caught:
            self.main.fail(caught)
        elif not raised:
            self.main.kind = "other"
        self.main.finish(raised)
