"""Record a layer's search, under ids that the stage which answers can work out again."""

from collections.abc import Mapping, Sequence
from types import SimpleNamespace
from typing import Any

from memtrace_adapters import turns
from memtrace_adapters.calls import Hook
from memtrace_adapters.membase import internals, swallowed
from memtrace_adapters.membase.questions import Question, asked, shared_id, shown
from memtrace_adapters.membase.state import LayerState, inside, is_inner
from memtrace_plugin.recording import recorder
from memtrace_plugin.recording.handles import Operation, Variable


def retrieve(layer: Any, query: str, k: int = 10, *_: Any, **__: Any) -> Hook:
    """One question's search."""
    if is_inner("retrieve"):
        return
    question = next((each for each in asked() if each.context is None and each.text == query), None)
    with inside(layer, "retrieve", question.time if question else None) as state:
        asking = question.query() if question else recorder.variable("query", query)
        if state.profile.own_adapter:
            yield from _pass_on(state, asking, question)
            return
        attributes = None if state.profile.window else {"top_k": k, "settings": internals.SETTINGS}
        operation = recorder.operation(
            "retrieve", name=f"{state.name}.retrieve", inputs=[asking], attributes=attributes
        )
        try:
            with swallowed.watching() as watch, internals.ranking() as ranking:
                entries = yield
        except BaseException as error:
            operation.finish(error)
            raise
        stored = state.memories(layer)
        by_text = {text: key for key, text in stored.items()}
        keys = [_key(entry, stored, by_text) for entry in entries]
        for key, entry in zip(keys, entries, strict=True):
            state.read(operation, key, stored.get(key, entry.content))
        scores = {key: entry.metadata.get("score") for key, entry in zip(keys, entries, strict=True)}
        operation.attributes["candidates"] = ranking.candidates(scores, by_text)
        if watch.error and not entries:
            operation.fail(watch.error)
        elif watch.error:
            # Such as a reranker that timed out, after which the first ranking stood.
            with recorder.operation("other", name=operation.name, inputs=[asking]) as attempt:
                attempt.fail(watch.error)
        _deliver(operation, question, entries)


def _pass_on(state: LayerState, asking: Variable, question: Question | None) -> Hook:
    """The system's own adapter records the search. This only puts its result under the shared id."""
    with turns.inside(turns.Turn(asking.scope)) as turn, internals.ranking():
        entries = yield
    inputs = [asking, *(each for recall in turn.recalls for each in (recall.context, *recall.hits))]
    _deliver(recorder.operation("assemble", name=f"{state.name}.retrieve", inputs=inputs), question, entries)


def never_ran(question: Question, layer_name: str, placeholder: Sequence[Mapping[str, Any]]) -> None:
    """With `--no-strict`, a trajectory whose memory cannot be loaded gets a placeholder for every search."""
    operation = recorder.operation(
        "retrieve", name=f"{layer_name}.retrieve", inputs=[question.query()], time=question.time
    )
    operation.skip("MemBase found no saved memory for this trajectory")
    _deliver(operation, question, [SimpleNamespace(**entry) for entry in placeholder])


def _deliver(operation: Operation, question: Question | None, entries: Sequence[Any]) -> None:
    context = operation.output("context", "\n".join(map(shown, entries)))
    if question:
        # A search that is run again with the same result is the same record, so its context has one writer.
        context.id = question.context_id(entries)
        operation.id = shared_id("search", context.id)
        question.context = context
    operation.finish()


def _key(entry: Any, stored: Mapping[str, str], by_text: Mapping[str, str]) -> str:
    """A hit's key among the stored memories. Some layers give none, and are matched by text."""
    named = str(entry.metadata.get("id") or entry.metadata.get("key") or "")
    return named if named in stored else by_text.get(entry.content) or named or shared_id("hit", entry.content)
