"""AgentScope's system prompt, context limits and memory middlewares."""

from importlib import import_module
from types import ModuleType

from memtrace_adapters.patches.applying import Arguments, before, prompts, reconfigured, settings, wanted


def install(module: ModuleType) -> None:
    if module.__version__.startswith("1."):
        if wanted("ReActAgent(", "CompressionConfig("):
            before("agentscope.agent", "ReActAgent.__init__", _react_agent)
        if wanted("KnowledgeBase.retrieve("):
            before("agentscope.rag", "SimpleKnowledge.retrieve", _retrieve)
        return
    if wanted("Agent(", "ContextConfig("):
        before("agentscope.agent", "Agent.__init__", _agent)
    if wanted("Mem0Middleware("):
        before("agentscope.middleware", "Mem0Middleware.__init__", _mem0_middleware)
    if wanted("RAGMiddleware.Parameters("):
        before("agentscope.middleware", "RAGMiddleware.__init__", _rag_middleware)


def _react_agent(arguments: Arguments) -> Arguments:
    changed = prompts("ReActAgent", sys_prompt=arguments.get("sys_prompt", ""))
    if config := arguments.get("compression_config"):
        rewrite = prompts("CompressionConfig", compression_prompt=config.compression_prompt)
        changed |= reconfigured("compression_config", config, rewrite)
    return changed


def _retrieve(arguments: Arguments) -> Arguments:
    return settings("KnowledgeBase.retrieve", "limit", "score_threshold")


def _agent(arguments: Arguments) -> Arguments:
    config = arguments.get("context_config") or import_module("agentscope.agent").ContextConfig()
    changes = settings("ContextConfig", "trigger_ratio", "reserve_ratio", "tool_result_limit")
    changes |= prompts("ContextConfig", compression_prompt=config.compression_prompt)
    system_prompt = prompts("Agent", system_prompt=arguments.get("system_prompt", ""))
    return system_prompt | reconfigured("context_config", config, changes)


def _mem0_middleware(arguments: Arguments) -> Arguments:
    return settings("Mem0Middleware", "top_k", "threshold")


def _rag_middleware(arguments: Arguments) -> Arguments:
    parameters = arguments.get("parameters") or import_module("agentscope.middleware").RAGMiddleware.Parameters()
    return reconfigured("parameters", parameters, settings("RAGMiddleware.Parameters", "top_k", "score_threshold"))
