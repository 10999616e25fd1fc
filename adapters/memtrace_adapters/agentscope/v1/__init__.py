"""AgentScope 1.x: an agent's replies, its working memory, its long-term memory and its knowledge bases."""

from collections.abc import Callable
from operator import attrgetter
from types import ModuleType

from memtrace_adapters.agentscope.v1 import compression, knowledge, long_term, models, replies, working
from memtrace_adapters.agentscope.v1.families import hook_family
from memtrace_adapters.calls import Hook, around
from memtrace_plugin.recording import patching

_Hooks = dict[str, Callable[..., Hook]]

_REACT_HOOKS: _Hooks = {
    "__init__": replies.created,
    "_acting": replies.acting,
    "_compress_memory_if_needed": compression.compress,
    "_retrieve_from_knowledge": knowledge.consult,
}
# By base class: the methods that its subclasses define.
_FAMILY_HOOKS: dict[str, _Hooks] = {
    "agent.AgentBase": {"reply": replies.reply, "observe": replies.observe},
    "formatter.TruncatedFormatterBase": {"_truncate": models.truncate},
    "memory.MemoryBase": {
        "add": working.add,
        "get_memory": working.get_memory,
        "delete": working.delete,
        "delete_by_mark": working.delete_by_mark,
        "clear": working.clear,
        "update_compressed_summary": compression.update_summary,
        "update_messages_mark": compression.update_marks,
    },
    "memory.LongTermMemoryBase": {"record": long_term.record, "retrieve": long_term.retrieve},
    "rag.KnowledgeBase": {"add_documents": knowledge.add_documents, "retrieve": knowledge.retrieve},
    "session.SessionBase": {"load_session_state": working.load, "save_session_state": working.save},
}


def install(module: ModuleType) -> None:
    """Hook the AgentScope that the app imported. Its own class hooks are no use: concurrent replies skip them."""
    patching.host(
        "agentscope",
        module.__version__,
        supported=">=1.0.21,<2",
        blind_spots="the inside of ReMe's long-term memories, and realtime agents",
    )
    patching.patch(module.agent.AgentBase, "__call__", around(replies.reply))
    for method, hook in _REACT_HOOKS.items():
        patching.patch(module.agent.ReActAgent, method, around(hook))
    patching.patch(module.formatter.TruncatedFormatterBase, "format", around(models.format_messages))
    hook_family(module.model.ChatModelBase, {"__call__": models.call})
    for base, hooks in _FAMILY_HOOKS.items():
        hook_family(attrgetter(base)(module), {method: around(hook) for method, hook in hooks.items()})
