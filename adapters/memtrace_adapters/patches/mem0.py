"""Mem0's search limits and prompts, in 1.x and 2.x."""

from importlib import import_module
from types import ModuleType
from typing import Any

from memtrace_adapters.patches.applying import Arguments, before, prompts, reconfigured, settings, wanted


def install(module: ModuleType) -> None:
    for host in ("Memory", "AsyncMemory"):
        if wanted("Memory.search("):
            before("mem0.memory.main", f"{host}.search", _search)
        if wanted("Memory.get_all("):
            before("mem0.memory.main", f"{host}.get_all", _get_all)
        if wanted("Memory.add("):
            before("mem0.memory.main", f"{host}.add", _add)
        if wanted("MemoryConfig("):
            before("mem0.memory.main", f"{host}.__init__", _construct)
        if wanted("MemoryClient.search("):
            before("mem0.client.main", f"{host}Client.search", _hosted_search)


def rewrites(config: Any) -> Arguments:
    """The new prompts for a Mem0 config. 1.x has defaults for its two, and 2.x appends its one to a fixed text."""
    if hasattr(config, "custom_instructions"):
        return prompts("MemoryConfig", custom_instructions=config.custom_instructions or "")
    defaults = import_module("mem0.configs.prompts")
    return prompts(
        "MemoryConfig",
        custom_fact_extraction_prompt=config.custom_fact_extraction_prompt or defaults.USER_MEMORY_EXTRACTION_PROMPT,
        custom_update_memory_prompt=config.custom_update_memory_prompt or defaults.DEFAULT_UPDATE_MEMORY_PROMPT,
    )


def _search(arguments: Arguments) -> Arguments:
    return settings("Memory.search", "top_k", "limit", "threshold")


def _hosted_search(arguments: Arguments) -> Arguments:
    return settings("MemoryClient.search", "top_k", "threshold")


def _get_all(arguments: Arguments) -> Arguments:
    return settings("Memory.get_all", "top_k", "limit")


def _add(arguments: Arguments) -> Arguments:
    return prompts("Memory.add", prompt=arguments["prompt"]) if arguments.get("prompt") else {}


def _construct(arguments: Arguments) -> Arguments:
    config = arguments.get("config") or import_module("mem0.configs.base").MemoryConfig()
    return reconfigured("config", config, rewrites(config))
