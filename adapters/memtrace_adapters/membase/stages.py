"""Hooks on the three stages, which give all inside them a trajectory's scope and a layer's experiment."""

import hashlib
import json
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from pathlib import Path
from typing import Any

from memtrace_adapters import chat
from memtrace_adapters.calls import Hook
from memtrace_adapters.membase import answers, layers, searches
from memtrace_adapters.membase.questions import Question, asking, shown
from memtrace_adapters.smartcomment import live
from memtrace_plugin import settings
from memtrace_plugin.recording import recorder
from memtrace_plugin.recording.faults import warn_once
from memtrace_plugin.recording.handles import ambient
from memtrace_plugin.store.location import locate, make_private

_results_folder: ContextVar[Path | None] = ContextVar("memtrace_membase_results", default=None)
_searched_with: dict[str, str | None] = {}


def _chosen_experiment() -> str | None:
    return ambient.get().experiment or settings.experiment()


@contextmanager
def _stage(user_id: object, layer_name: str | None) -> Iterator[None]:
    with recorder.context(scope=str(user_id), experiment=_chosen_experiment() or layer_name):
        # Neither MemBase's annotations nor its model calls are to be recorded a second time.
        with live.ignored(), chat.claimed():
            yield


def construction(layer_type: str, user_id: str, trajectory: Any, config: Any = None, *_: Any, **options: Any) -> Hook:
    """Stage 1, for one trajectory."""
    if options.get("rerun") and not _chosen_experiment() and Path(config["save_dir"], user_id).exists():
        warn_once(
            "membase rerun",
            f"{layer_type} is being built again. If the earlier run is in this store, the two will mix: "
            "give each run a MEMTRACE_EXPERIMENT of its own.",
        )
    with _stage(user_id, layer_type):
        yield


def search(layer_type: str, user_id: str, questions: Sequence[Any], config: Any = None, *_: Any, **__: Any) -> Hook:
    """Stage 2, for one trajectory."""
    asked = [Question.of(pair) for pair in questions]
    with _stage(user_id, layer_type), asking(asked):
        _searched_with[user_id] = experiment = ambient.get().experiment
        with suppress(OSError):
            note = _note(Path(config["save_dir"]))
            make_private(note.parent)
            note.write_text(experiment or "", encoding="utf-8")
        rows = yield
        for question, row in zip(asked, rows, strict=True):
            if question.context is None:
                searches.never_ran(question, layer_type, row["retrieved_memories"])


def _note(save_dir: Path) -> Path:
    """Where stage 2 leaves its experiment's name. Stage 3 builds no layer, and is told nothing of one."""
    return locate().folder / "membase" / hashlib.sha256(bytes(save_dir.resolve())).hexdigest()[:20]


def evaluation_run(runner: Any) -> Hook:
    """Stage 3 as a whole, which alone knows where the search results came from."""
    token = _results_folder.set(Path(runner.config.search_results_path).parent)
    try:
        yield
    finally:
        _results_folder.reset(token)


def _layer_behind(user_id: str) -> str | None:
    folder = _results_folder.get()
    if folder is None:
        return _searched_with.get(user_id)
    with suppress(OSError):
        return _note(folder).read_text(encoding="utf-8")
    # This file holds API keys: nothing else may be taken from it.
    with suppress(OSError, ValueError, KeyError):
        return str(json.loads((folder / user_id / "config.json").read_bytes())["layer_type"])
    warn_once(
        "membase layer",
        f"nothing in {folder} says which layer was searched, so the answers will not join their searches: "
        "set MEMTRACE_EXPERIMENT to the layer's name.",
    )
    return None


def evaluation(retrievals: Sequence[Mapping[str, Any]], qa_model: str, judge_model: str, *_: Any, **__: Any) -> Hook:
    """Stage 3, for one trajectory."""
    if not retrievals:
        return
    user_id = retrievals[0]["user_id"]
    asked = [Question.of(item["qa_pair"]) for item in retrievals]
    with _stage(user_id, _chosen_experiment() or _layer_behind(user_id)), asking(asked):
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
    tasks = [messages] if hasattr(messages, "content") else list(messages)
    asked = [
        Question(
            task.id, task.content, task.timestamp, list(filter(None, [task.metadata.get("ref_traj")])), task.metadata
        )
        for task in tasks
    ]
    with _stage(layer.config.user_id, layers.name_of(layer)), asking(asked):
        results = yield
        for question, result in zip(asked, results, strict=False):
            answers.record_verdict(question, result["metrics"], getattr(env, "judge_model", None))
