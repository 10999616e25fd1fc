"""EverOS, a server. These hooks run in its process; `client` joins its searches to the app that asked for them."""

from collections.abc import Callable
from types import ModuleType

from memtrace_adapters.calls import Hook, around
from memtrace_adapters.everos import background, episodes, indexing, searches
from memtrace_plugin.recording import patching

_HOOKS: dict[str, dict[str, Callable[..., Hook]]] = {
    "everos.service.memorize": {"buffer_messages": episodes.buffer, "prepare_cells": episodes.prepare_cells},
    "everos.service._boundary": {"_detect": episodes.detect},
    "everos.memory.extract.pipeline.user_memory": {"_extract_with_retry": episodes.extract},
    "everos.infra.ome._dispatch.runner": {
        "Runner.run": background.run,
        "Runner._terminate_dead_letter": background.give_up,
    },
    "everalgo.user_memory.atomic_fact": {"AtomicFactExtractor.aextract_from_text": background.extract_facts},
    "everalgo.user_memory.profile": {"ProfileExtractor.aextract": background.extract_profile},
    "everos.memory.strategies.extract_user_profile": {"_persist_profile": background.write_profile},
    "everos.infra.persistence.markdown.writers.base": {"BaseDailyWriter.append_entries": indexing.append},
    "everos.memory.cascade.handlers._daily_log_base": {
        "BaseDailyLogHandler.handle_added_or_modified": indexing.index_file,
        "BaseDailyLogHandler.handle_deleted": indexing.drop_file,
        "BaseDailyLogHandler._diff_entries": indexing.compare,
        "BaseDailyLogHandler._embed_entries": indexing.embed,
    },
    "everos.memory.search.manager": {"SearchManager.search": searches.search, "reshape_hybrid_output": searches.fused},
    "everos.memory.search.recall.episode": {
        "EpisodeRecaller.sparse_recall": searches.recall_by_words,
        "EpisodeRecaller.dense_recall": searches.recall_by_vector,
    },
    "everalgo.llm.providers.openai_compat": {"OpenAICompatClient.chat": episodes.call_model},
    "everos.component.llm.openai_provider": {"OpenAIProvider.chat": episodes.call_model},
}


def install(module: ModuleType) -> None:
    patching.host(
        "everos",
        module.__version__,
        supported=">=1.5,<2",
        blind_spots="how agent cases, skills, foresight and knowledge are written, and episode merging",
    )
    for target, hooks in _HOOKS.items():
        for name, hook in hooks.items():
            patching.patch(target, name, around(hook))
