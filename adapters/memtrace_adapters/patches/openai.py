"""A system message that the app itself sends through the `openai` client."""

import atexit
from types import ModuleType
from typing import Any

from memtrace_adapters.patches.applying import Arguments, applied, before, prompts_named, refuse, rewrite_of, wanted
from memtrace_plugin.repair.patch import SYSTEM_MESSAGE, version

_others: set[str] = set()


def install(module: ModuleType) -> None:
    if not wanted(SYSTEM_MESSAGE):
        return
    for host in ("Completions", "AsyncCompletions"):
        before("openai.resources.chat.completions", f"{host}.create", _create)
    # An app's other model calls have system messages too, so only at its end is it clear that ours never came.
    atexit.register(_refuse_unmatched)


def _create(arguments: Arguments) -> Arguments:
    return {"messages": list(map(_rewritten, arguments["messages"]))} if "messages" in arguments else {}


def _rewritten(message: Any) -> Any:
    is_system = isinstance(message, dict) and message.get("role") in ("system", "developer")
    if not is_system or not isinstance(message.get("content"), str):
        return message
    if rewrite := rewrite_of(SYSTEM_MESSAGE, message["content"]):
        return {**message, "content": rewrite.text}
    if not _others:
        _others.add(version(message["content"]))
    return message


def _refuse_unmatched() -> None:
    for prompt in prompts_named(SYSTEM_MESSAGE):
        if _others and prompt not in applied:
            refuse(prompt, *_others)
