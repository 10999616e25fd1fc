"""Hooks on the three stages, which give all inside them a trajectory's scope and a layer's experiment."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from pathlib import Path
from typing import Any

from memtrace_adapters import chat
from memtrace_adapters.calls import Hook
from memtrace_adapters.membase import answers, experiments, layers, searches
from memtrace_adapters.membase.questions import Question, asking, shown
from memtrace_adapters.smartcomment import live
from memtrace_plugin.recording import recorder

_results_folder: ContextVar[Path | None] = ContextVar("memtrace_membase_results", default=None)
# For an app that hands one stage's results to the next in memory.
_last_searched: dict[str, str] = {}


@contextmanager
def _stage(user_id: object, experiment: str | None) -> Iterator[None]:
    # Neither MemBase's annotations nor its model calls are to be recorded a second time.
    with recorder.context(scope=str(user_id), experiment=experiment), live.ignored(), chat.claimed():
        yield


def _saved(config: Mapping[str, Any] | None, user_id: str) -> Path:
    return Path((config or {}).get("save_dir", ""), user_id)


def construction(layer_type: str, user_id: str, trajectory: Any, config: Any = None, *_: Any, **__: Any) -> Hook:
    """Stage 1, for one trajectory."""
    with _stage(user_id, None), experiments.building(layer_type, _saved(config, user_id)):
        yield


def search(layer_type: str, user_id: str, questions: Sequence[Any], config: Any = None, *_: Any, **__: Any) -> Hook:
    """Stage 2, for one trajectory."""
    asked = [Question.of(pair) for pair in questions]
    _last_searched[user_id] = experiment = experiments.of_search(layer_type, _saved(config, user_id))
    with _stage(user_id, experiment), asking(asked):
        rows = yield
        for question, row in zip(asked, rows, strict=True):
            if question.context is None:
                searches.never_ran(question, layer_type, row["retrieved_memories"])


def evaluation_run(runner: Any) -> Hook:
    """Stage 3 as a whole, which alone knows where the search results came from."""
    token = _results_folder.set(Path(runner.config.search_results_path).parent)
    try:
        yield
    finally:
        _results_folder.reset(token)


def evaluation(retrievals: Sequence[Mapping[str, Any]], qa_model: str, judge_model: str, *_: Any, **__: Any) -> Hook:
    """Stage 3, for one trajectory."""
    if not retrievals:
        return
    user_id, folder = retrievals[0]["user_id"], _results_folder.get()
    asked = [Question.of(item["qa_pair"]) for item in retrievals]
    experiment = experiments.of_evaluation(folder / user_id) if folder else _last_searched.get(user_id)
    with _stage(user_id, experiments.chosen() or experiment), asking(asked):
        for question, item in zip(asked, retrievals, strict=True):
            entries = item["retrieved_memories"]
            text = "\n".join(map(shown, entries))
            question.context = recorder.variable("context", text, id=question.context_id(entries), time=question.time)
        rows = None
        try:
            rows = yield
        finally:
            for place, question in enumerate(asked):
                answers.record_verdict(question, rows[place]["metrics"] if rows else {}, judge_model)


def online_evaluation(dataset: Any, messages: Any, layer: Any, env: Any = None) -> Hook:
    """A question in the middle of a conversation, which RealMem searches, answers and judges during stage 1."""
    asked = [Question.of_task(task) for task in ([messages] if hasattr(messages, "content") else messages)]
    with _stage(layer.config.user_id, experiments.present(layers.name_of(layer))), asking(asked):
        results = yield
        for question, result in zip(asked, results, strict=False):
            answers.record_verdict(question, result["metrics"], getattr(env, "judge_model", None))
