"""MemBase's top-k, answering prompt, Long-Context window and Mem0 prompts."""

from importlib import import_module
from string import Template
from types import ModuleType

from memtrace_adapters.patches import mem0
from memtrace_adapters.patches.applying import Arguments, before, prompts, reconfigured, settings, wanted


def install(module: ModuleType) -> None:
    if wanted("SearchRunnerConfig("):
        before("membase.runners.search", "SearchRunner.__init__", _search)
    if wanted("EvaluationRunnerConfig("):
        before("membase.runners.evaluation", "EvaluationRunner.__init__", _evaluation)
    if wanted("LongContextConfig("):
        before("membase.layers.long_context", "LongContextLayer.__init__", _long_context)
    if wanted("MemoryConfig("):
        before("membase.layers.mem0", "Mem0Layer.__init__", _mem0)


def _search(arguments: Arguments) -> Arguments:
    return reconfigured("config", arguments["config"], settings("SearchRunnerConfig", "top_k"))


def _evaluation(arguments: Arguments) -> Arguments:
    config = arguments["config"]
    default = import_module("membase.inference_utils.prompts").get_prompt("default-question-answering")
    template = config.prompt_template() if config.prompt_template else default
    text = prompts("EvaluationRunnerConfig", prompt_template=template.template).get("prompt_template")
    return reconfigured("config", config, {"prompt_template": lambda: Template(text)} if text else {})


def _long_context(arguments: Arguments) -> Arguments:
    return reconfigured("config", arguments["config"], settings("LongContextConfig", "context_window"))


def _mem0(arguments: Arguments) -> Arguments:
    return reconfigured("config", arguments["config"], mem0.rewrites(arguments["config"]))
