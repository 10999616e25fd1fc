"""What every host's hooks share: the patch in force, the version check, and the note in the trace."""

import inspect
import os
from collections.abc import Callable
from difflib import get_close_matches
from functools import cache
from pathlib import Path
from typing import Any

from memtrace_plugin.errors import InputError
from memtrace_plugin.recording.faults import guard, warn_once
from memtrace_plugin.recording.patching import patch
from memtrace_plugin.recording.recorder import operation
from memtrace_plugin.repair.patch import SYSTEM_MESSAGE, Patch, Prompt, Setting, read_patch, version

Arguments = dict[str, Any]

_ARGUMENTS = {
    "Agent": "system_prompt",
    "CompressionConfig": "compression_prompt",
    "ContextConfig": "trigger_ratio reserve_ratio tool_result_limit compression_prompt",
    "EvaluationRunnerConfig": "prompt_template",
    "KnowledgeBase.retrieve": "limit score_threshold",
    "LongContextConfig": "context_window",
    "Mem0Middleware": "top_k threshold",
    "Memory.add": "prompt",
    "Memory.get_all": "top_k limit",
    "Memory.search": "top_k limit threshold",
    "MemoryClient.search": "top_k threshold",
    "MemoryConfig": "custom_instructions custom_fact_extraction_prompt custom_update_memory_prompt",
    "RAGMiddleware.Parameters": "top_k score_threshold",
    "ReActAgent": "sys_prompt",
    "SearchRunnerConfig": "top_k",
}
NAMES = [SYSTEM_MESSAGE, *(f"{owner}({each}=)" for owner, listed in _ARGUMENTS.items() for each in listed.split())]
"""What the built-in hooks change. A misspelt name would otherwise do nothing, and say nothing."""

applied: set[Setting | Prompt] = set()


@cache
def active() -> Patch:
    try:
        found = read_patch(Path(os.environ["MEMTRACE_PATCH"]))
    except InputError as error:
        warn_once("patch", f"no patch is applied. {error}")
        return Patch()
    for change in found.changes:
        if change.name not in NAMES:
            like = "".join(f" Did you mean {name}?" for name in get_close_matches(change.name, NAMES, n=1))
            warn_once(change, f"{change.name} is not applied by any built-in hook.{like}")
    return found


def wanted(*prefixes: str) -> bool:
    return any(change.name.startswith(prefixes) for change in active().changes)


def settings(owner: str, *arguments: str) -> Arguments:
    """The patch's values for those of `owner`'s arguments that it changes."""
    return {
        argument: _apply(change).value
        for argument in arguments
        for change in active().changes
        if isinstance(change, Setting) and change.name == f"{owner}({argument}=)"
    }


def prompts(owner: str, **texts: str) -> Arguments:
    """The patch's texts for those of `owner`'s arguments whose present text it was made for."""
    changed = {}
    for argument, text in texts.items():
        name = f"{owner}({argument}=)"
        if rewrite := rewrite_of(name, text):
            changed[argument] = rewrite.text
        elif others := prompts_named(name):
            refuse(others[0], version(text))
    return changed


def prompts_named(name: str) -> list[Prompt]:
    return [change for change in active().changes if isinstance(change, Prompt) and change.name == name]


def rewrite_of(name: str, text: str) -> Prompt | None:
    # The new text itself is no other version: a hook has run twice, or the change has been made permanent.
    matching = (prompt for prompt in prompts_named(name) if text == prompt.text or version(text) == prompt.replaces)
    return next(map(_apply, matching), None)


@cache
def refuse(prompt: Prompt, found: str) -> None:
    refusal = f"the patch was made for version {prompt.replaces} of that prompt, and this is {found}"
    warn_once((prompt, found), f"{prompt.name} is left as it is: {refusal}. Run `memtrace optimize` again.")
    _record(prompt, refusal)


@cache
def before(module: str, target: str, change: Callable[[Arguments], Arguments]) -> None:
    """Call `change` with the arguments of each call of `target`, by name, and pass on the ones that it returns."""

    def wrapper(wrapped: Callable[..., Any], instance: object, args: tuple[Any, ...], kwargs: Arguments) -> Any:
        with guard("applying the patch"):
            names = list(inspect.signature(wrapped).parameters)[: len(args)]
            changed = change(dict(zip(names, args, strict=False)) | kwargs)
            args = (*(changed.pop(name, value) for name, value in zip(names, args, strict=False)), *args[len(names) :])
            kwargs = kwargs | changed
        return wrapped(*args, **kwargs)

    patch(module, target, wrapper, always=True)


def reconfigured(argument: str, config: Any, changes: Arguments) -> Arguments:
    """A changed copy of a Pydantic config, as the app may use its own elsewhere."""
    return {argument: config.model_copy(update=changes)} if changes else {}


def _apply(change: Any) -> Any:
    if change not in applied:
        applied.add(change)
        _record(change)
    return change


def _record(change: Setting | Prompt, refusal: str | None = None) -> None:
    details = {"file": Path(os.environ["MEMTRACE_PATCH"]).name, "digest": active().digest, **vars(change)}
    with operation("other", name="patch", attributes={"patch": details}) as op:
        if refusal:
            op.skip(refusal)
