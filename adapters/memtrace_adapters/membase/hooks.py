"""Where MemBase is hooked. It has no releases, so the hooks are those of commit d2aca6c."""

import sys
from collections.abc import Callable, Mapping
from typing import Any

from memtrace_adapters.calls import Hook, around
from memtrace_adapters.mem0 import v1 as mem0
from memtrace_adapters.membase import answers, internals, layers, searches, stages, swallowed, writes
from memtrace_plugin.recording import patching

_Hooks = Mapping[str, Callable[..., Hook]]

_LAYER: _Hooks = {
    "add_message": writes.add_message,
    "add_messages": writes.add_messages,
    "flush": writes.flush,
    "update": writes.update,
    "delete": writes.delete,
    "load_memory": writes.load_memory,
    "retrieve": searches.retrieve,
}
_STAGES: Mapping[str, _Hooks] = {
    "membase.runners.construction": {"memory_construction": stages.construction},
    "membase.runners.search": {"memory_search": stages.search},
    "membase.runners.evaluation": {"EvaluationRunner.run": stages.evaluation_run, "evaluate_memory": stages.evaluation},
    "membase.inference_utils.operators": {
        "QuestionAnsweringOperator.__call__": answers.answer_all,
        "QuestionAnsweringOperator._preprocess": answers.make_prompts,
    },
    "membase.inference_utils.backends": {"OpenAIClient.get_text_generation_output": answers.call_model},
}


def install() -> None:
    """Hook a MemBase that has just been imported."""
    patching.host("membase", None, blind_spots="EverMemOS's profiles and clusters, which no search returns")
    for module, hooks in _STAGES.items():
        _patch(module, hooks)
        patching.carry_context(module)
    swallowed.watch_prints("membase.inference_utils.backends")
    hook_layers(sys.modules["membase.layers.base"].MemBaseLayer)
    _on_subclasses(sys.modules["membase.datasets.online_base"].OnlineMemBaseDataset, _hook_online_dataset)


def hook_layers(base: type) -> None:
    """Hook every class that extends `MemBaseLayer`."""
    _patch(base, {"flush": writes.flush})
    _on_subclasses(base, _hook_layer)


def _patch(target: str | type, hooks: _Hooks) -> None:
    for name, hook in hooks.items():
        patching.patch(target, name, around(hook))


def _on_subclasses(base: Any, hook: Callable[[type], None]) -> None:
    def defined(cls: type, /, **options: Any) -> None:
        super(base, cls).__init_subclass__(**options)
        with patching.guard(f"hooking {cls.__name__}"):
            hook(cls)

    base.__init_subclass__ = classmethod(defined)
    waiting = base.__subclasses__()
    for cls in waiting:
        hook(cls)
        waiting += cls.__subclasses__()


def _hook_online_dataset(dataset: type) -> None:
    if "online_evaluate" in vars(dataset):
        _patch(dataset, {"online_evaluate": stages.online_evaluation})


def _hook_layer(layer: type) -> None:
    # A method that comes from another layer is hooked there; one from a mixin has to be hooked here.
    hooked = [parent for parent in layer.__mro__[1:] if any(map(_is_base, parent.__mro__))]
    definers = {name: next(parent for parent in layer.__mro__ if name in vars(parent)) for name in _LAYER}
    _patch(layer, {name: hook for name, hook in _LAYER.items() if definers[name] not in hooked})
    swallowed.watch_prints(layer.__module__)
    if layers.stock_name(layer) == "Mem0Layer":
        _patch(layer, {"_init_layer": internals.mem0_built})
    if hook_internals := _INTERNALS.get(layers.stock_name(layer)):
        hook_internals()


def _is_base(cls: type) -> bool:
    return layers.stock_name(cls) == "MemBaseLayer"


def _mem0() -> None:
    # The copy's modules can load a second time as `mem0.*`, but this one holds the class that the layer extends.
    mem0.hook("membase.baselines.mem0.memory.main")
    _patch("membase.layers.mem0", {"Mem0Memory._search_vector_store": internals.mem0_searching})


def _evermemos() -> None:
    # EverMemOS puts its own folder on `sys.path`, and imports itself by these bare names.
    _patch("memory_layer.llm.llm_provider", {"LLMProvider.generate": internals.generate})
    extractor = "memory_layer.memory_extractor.episode_memory_extractor"
    _patch(extractor, {"EpisodeMemoryExtractor.extract_memory": internals.extract_episode})
    ranking = {"OnlineRetriever._rrf_fusion": internals.fuse, "OnlineRetriever._rerank_results": internals.rerank}
    _patch("online_memory.retriever", ranking)
    swallowed.watch_prints("online_memory.retriever")


def _langgraph() -> None:
    _patch("langgraph.store.memory", {"InMemoryStore._batch_search": internals.batch_search})


def _amem() -> None:
    swallowed.watch_prints("membase.baselines.amem.memory_system")


def _hipporag() -> None:
    patching.carry_context("membase.baselines.hipporag.information_extraction.openie_openai")
    ranking = dict.fromkeys(("HippoRAG.run_ppr", "HippoRAG.dense_passage_retrieval"), internals.rank_passages)
    _patch("membase.baselines.hipporag.HippoRAG", ranking)
    swallowed.watch_prints("membase.baselines.hipporag.rerank")


def _memos() -> None:
    patching.patch("memos.context.context", "ContextThreadPoolExecutor.submit", _submit_in_context)
    _patch("memos.memories.textual.tree", {"TreeTextMemory.add": internals.add_to_tree})
    _patch("memos.memories.textual.tree_text_memory.retrieve.searcher", {"Searcher._sort_and_trim": internals.trim})


def _submit_in_context(wrapped: Any, instance: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    # MemOS's own pool subclasses the standard one, and carries nothing but its request id.
    return wrapped(patching.carrying(args[0]), *args[1:], **kwargs) if args else wrapped(**kwargs)


_INTERNALS: Mapping[str | None, Callable[[], None]] = {
    "AMEMLayer": _amem,
    "EverMemOSLayer": _evermemos,
    "HippoRAGLayer": _hipporag,
    "LangMemLayer": _langgraph,
    "Mem0Layer": _mem0,
    "MemOSLayer": _memos,
    "NaiveRAGLayer": _langgraph,
}
