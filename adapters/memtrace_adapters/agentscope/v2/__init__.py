"""AgentScope 2.x. The hooks sit on the classes, so they also see agents that were made before tracing began."""

from types import ModuleType

from memtrace_adapters.agentscope.v2 import (
    agentic,
    compression,
    knowledge,
    mem0_middleware,
    reme,
    replies,
    service,
    steps,
    tools,
)
from memtrace_adapters.calls import around, streamed
from memtrace_plugin.recording import patching

_MEMORIES = "agentscope.middleware._longterm_memory"

# By module, since importing them all would cost an app that uses few of them two seconds.
_HOOKS: dict[str, dict[str, patching.Wrapper]] = {
    "agentscope.agent._agent": {
        "Agent._reply": streamed(replies.begin),
        "Agent.observe": around(replies.observe),
        "Agent._reasoning": around(steps.begin_step),
        "Agent._call_model": around(steps.reasoning),
        "Agent._acting": streamed(tools.begin),
        "Agent._split_tool_result_for_compression": around(tools.truncate),
        "Agent._compress_context_impl": around(compression.compress),
    },
    "agentscope.model._base": {
        "ChatModelBase.__call__": steps.call_model,
        "ChatModelBase.generate_structured_output": around(steps.structured_output),
    },
    f"{_MEMORIES}._mem0._middleware": {
        "Mem0Middleware._async_search": around(mem0_middleware.search),
        "Mem0Middleware._dispatch_write": around(mem0_middleware.write),
    },
    f"{_MEMORIES}._agentic_memory._middleware": {
        "AgenticMemoryMiddleware.on_system_prompt": around(agentic.index),
        "AgenticMemoryMiddleware._retrieve_relevant_files": around(agentic.select),
    },
    f"{_MEMORIES}._reme._middleware": {
        "ReMeMiddleware._ensure_started": around(reme.start),
        "ReMeMiddleware._run_job": around(reme.run_job),
    },
    "agentscope.middleware._rag": {"_search_across": around(knowledge.search_across)},
    "agentscope.rag._knowledge": {
        "KnowledgeBase.insert_document": around(knowledge.insert),
        "KnowledgeBase.delete_document": knowledge.delete,
        "KnowledgeBase.search": around(knowledge.search),
    },
    "agentscope.app._service._chat": {
        "ChatService.run": around(service.for_user),
        "ChatService._auto_name_session": around(service.name_session),
    },
    "agentscope.app._service._index_worker": {"IndexWorker.process": around(service.for_user)},
    "agentscope.app._service._knowledge_base": {"KnowledgeBaseService.delete_document": around(service.for_user)},
}


def install(module: ModuleType) -> None:
    """Hook each part of AgentScope once the app imports it."""
    patching.host(
        "agentscope",
        module.__version__,
        supported=">=2.0.11,<3",
        blind_spots=(
            "RealtimeAgent and A2AAgent",
            "memory files outside the local disk, and ReMe's nightly consolidation",
            "chunks that rank below what the vector store returned",
        ),
    )
    for target, hooks in _HOOKS.items():
        for name, wrapper in hooks.items():
            patching.patch(target, name, wrapper)
