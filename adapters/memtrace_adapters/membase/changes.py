"""What one call of a layer added, rewrote and removed, from its memories before and after."""

from collections.abc import Sequence
from typing import Any

from memtrace_adapters import chat
from memtrace_adapters.membase.layers import Memories
from memtrace_adapters.membase.state import LayerState, Said
from memtrace_plugin.graph.kinds import OperationKind
from memtrace_plugin.recording import patching, recorder
from memtrace_plugin.recording.handles import Operation, Variable

_Error = BaseException | str | None
_BY_HAND: dict[str, OperationKind] = {"update": "update", "delete": "delete"}
_ADVICE = "give it a method memtrace_memories() that returns its memories as {key: text}"


class Change:
    """One call that may write. `main` is the operation that had the messages in hand, and so could lose them."""

    def __init__(self, layer: Any, state: LayerState, method: str, said: list[Said]) -> None:
        self.layer, self.state, self.profile, self.said = layer, state, state.profile, said
        self.name = f"{state.name}.{method}"
        self.before = state.memories(layer)
        kind: OperationKind = "update" if self.profile.window else "extract" if self.profile.extracts else "add"
        self.main = recorder.operation(_BY_HAND.get(method, kind), name=self.name)

    def record(self, call: chat.Call, added: Memories | None, raised: BaseException | None, caught: _Error) -> None:
        """Record the call, which has ended. `added` spares a listing, where the layer said what it stored."""
        if self.profile.memories is None:
            self._unseen(raised, caught)
            return
        after = self.profile.memories(self.layer) if added is None else {**self.before, **added}
        self.state.stored = after
        written = {key: text for key, text in after.items() if self.before.get(key) != text}
        removed = [key for key in self.before if key not in after]

        main = self.main
        main.use(*self._sources(written, failed=raised is not None))
        if self.profile.extracts:
            main.attributes.update(call.attributes())
        if caught and not raised and (written or removed):
            # The layer worked round it, so the write itself stands.
            with recorder.operation("other", name=self.name) as attempt:
                attempt.fail(caught)
        elif caught:
            main.fail(caught)
        if main.kind in ("update", "delete"):
            self._apply(main, written, removed)
            self._finish(raised)
        else:
            self._apart(written, removed, raised)

    def _apart(self, written: Memories, removed: Sequence[str], raised: BaseException | None) -> None:
        """Storing the new, rewriting the old and removing it are operations of their own, since each is a fault."""
        main = self.main
        new = {key: text for key, text in written.items() if key not in self.before}
        rewritten = {key: text for key, text in written.items() if key in self.before}
        if rewritten and not new:
            main.kind, new, rewritten = "update", rewritten, {}
        # The tokens were spent once.
        call = {name: value for name, value in main.attributes.items() if name != "usage"}
        said = list(main.inputs)
        self._apply(main, new, ())
        self._finish(raised)
        if rewritten:
            with recorder.operation("update", name=self.name, inputs=said, attributes=call) as operation:
                self._apply(operation, rewritten, ())
        if removed:
            with recorder.operation("delete", name=self.name, inputs=said, attributes=call) as operation:
                self._apply(operation, {}, removed)

    def _finish(self, raised: BaseException | None) -> None:
        main = self.main
        if not (main.inputs or main.outputs or raised):
            if not (self.said or main.status):
                return
            # Nothing has left the buffer, so nothing can have been lost yet.
            main.kind = "other" if self.said else main.kind
            main.attributes.clear()
            main.use(*(each.variable for each in self.said))
        main.finish(raised)

    def _apply(self, operation: Operation, written: Memories, removed: Sequence[str]) -> None:
        state, attributes = self.state, None
        if self.profile.window:
            attributes = {"role": "window"}
            operation.attributes["window"] = self.layer.config.context_window
            operation.attributes["settings"] = {"window": "LongContextConfig(context_window=)"}
        for key, text in written.items():
            if key in self.before:
                state.read(operation, key, self.before[key])
            state.versions[key] = operation.output("memory", text, key=key, attributes=attributes)
        for key in removed:
            operation.retire(state.read(operation, key, self.before[key]))
            state.versions.pop(key, None)

    def _sources(self, written: Memories, *, failed: bool) -> list[Variable]:
        """The messages that this call stored, or let go of. One that only joined the buffer is not among them."""
        profile = self.profile
        if profile.buffered is None:
            return [each.variable for each in self.said]
        held = [*self.state.waiting, *self.said]
        gone = max(len(held) - profile.buffered(self.layer), 0)
        self.state.waiting = held[gone:]
        if failed and not written:
            return [each.variable for each in held]
        texts = [profile.made_from(self.layer, key) for key in written] if profile.made_from else written.values()
        # A turn that is kept back as overlap is in this memory too.
        overlap = [each for each in held[gone:] if any(each.content in text for text in texts)]
        return [each.variable for each in (*held[:gone], *overlap)]

    def _unseen(self, raised: BaseException | None, caught: _Error) -> None:
        """A layer that cannot be listed. Only a failure is an operation: any other would seem to store nothing."""
        name = self.state.name
        patching.host(f"membase layer {name}", None, blind_spots=f"what it stores, rewrites and removes: {_ADVICE}")
        if not self.state.gap_recorded:
            self.state.gap_recorded = True
            recorder.gap(f"the writes of the MemBase layer {name} cannot be seen: {_ADVICE}")
        if raised or caught:
            self.main.use(*(each.variable for each in self.said))
            self.main.fail(raised or caught)
            self.main.finish()
