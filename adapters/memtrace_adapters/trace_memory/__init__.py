"""TRACE (`trace-memory`), which files each exchange in a tree of topics and indexes its messages as they are."""

from collections.abc import Callable
from types import ModuleType

from memtrace_adapters.calls import Hook, around
from memtrace_adapters.trace_memory import searches, upkeep, writes
from memtrace_plugin.recording import patching

_HOOKS: dict[str, dict[str, Callable[..., Hook]]] = {
    "ctree": {
        "ChatGPT_API": writes.call_model,
        "CTree.add": writes.add,
        "CTree._initialize_first_topic_with_message": writes.route,
        "CTree._add_message": writes.route,
        "CTree._upsert_active_node_to_vdb": writes.index_topic,
        "CTree._upsert_node_to_vdb": writes.index_topic,
        "CTree._generate_summaries_for_frozen_nodes": upkeep.visit,
        "CTree._llm_summarize": upkeep.summarize,
        "CTree._llm_check_relatedness": upkeep.compare,
        "CTree._merge_node_into": upkeep.merge,
        "CTree.reorganize": upkeep.reorganize,
    },
    "vector_db": {
        "VectorDatabase.add_conversation_message": writes.insert_message,
        "VectorDatabase.upsert_topic_summary": writes.insert_topic,
        "VectorDatabase.search_conversation": searches.search_messages,
        "VectorDatabase.search_topic_summaries": searches.search_topics,
    },
    "prompt_synthesizer": {
        "PromptSynthesizer.__init__": searches.created,
        "PromptSynthesizer.synthesize_prompt": searches.synthesize,
    },
}


def install(module: ModuleType) -> None:
    patching.host(
        "trace-memory",
        module.__version__,
        supported=">=1.0.8,<2",
        blind_spots="the scores of rows that a search rejects, and the text of an embedding's error",
    )
    for part, hooks in _HOOKS.items():
        for name, hook in hooks.items():
            patching.patch(f"trace_memory.{part}", name, around(hook))
