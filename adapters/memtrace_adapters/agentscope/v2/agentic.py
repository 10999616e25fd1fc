"""`AgenticMemoryMiddleware`: an index in the system prompt, and notes that a model selects in the background."""

from __future__ import annotations

import json
from contextlib import suppress
from pathlib import Path
from typing import Any

import memtrace_plugin as memtrace
from memtrace_adapters import chat, turns
from memtrace_adapters.agentscope.v2 import replies, steps
from memtrace_adapters.agentscope.v2.notes import Folder
from memtrace_adapters.agentscope.v2.owners import middlewares
from memtrace_adapters.agentscope.v2.searches import searching
from memtrace_adapters.calls import Hook
from memtrace_plugin.store.values import clean_text

_INDEX = "MEMORY.md"
_MOST_SELECTED = 5


def _folder(middleware: Any) -> Folder:
    return Folder(Path(middleware._get_memory_dir()).absolute(), "agentic_memory")


def _is_local(middleware: Any) -> bool:
    return type(middleware._backend).__name__ == "LocalBackend"


def index(middleware: Any, agent: Any, current_prompt: str) -> Hook:
    """Record the index as a retrieval. The system prompt is built several times a step, to count its tokens."""
    prompt = yield
    reply = replies.current(agent)
    shown = clean_text(prompt.rpartition(f"\n## {_INDEX}\n")[2].strip())
    if reply is None or not _is_local(middleware) or any(each.context.text == shown for each in reply.turn.recalls):
        return
    folder = _folder(middleware)
    if text := Folder(folder.root, folder.system, (_INDEX,)).read().get(_INDEX):
        with searching(
            "agentic_memory.index", None, space=str(folder.root), attributes={"filter": {"key": _INDEX}}
        ) as search:
            search.hits, search.text = [folder.hit(search.operation, _INDEX, text)], shown


def select(middleware: Any, agent: Any, query: str) -> Hook:
    """Record the model's choice among the notes, which it makes from their descriptions alone."""
    folder, instructions = _folder(middleware), middleware._parameters.retrieval_instructions
    with (
        searching("agentic_memory.select", query, space=str(folder.root), racing=True) as search,
        steps.structured_call() as call,
    ):
        setting = "AgenticMemoryMiddleware.Parameters(retrieval_instructions=)"
        search.operation.use(chat.template("agentic_memory.retrieval_instructions", instructions, setting))
        try:
            search.text = (yield) or ""
        finally:
            search.operation.attributes.update(call.attributes)
        notes = folder.read() if _is_local(middleware) else {}
        notes.pop(_INDEX, None)
        named = (
            Path(name).as_posix() for name in json.loads(call.attributes.get("reply", "{}")).get("selected_files", ())
        )
        chosen = [key for key in dict.fromkeys(named) if key in notes][:_MOST_SELECTED]
        search.hits = [folder.hit(search.operation, key, notes[key]) for key in chosen]
        cuts = dict.fromkeys(chosen) | {key: "rerank" for key in notes if key not in chosen}
        search.operation.attributes["candidates"] = [
            {"key": key, "score": None, "cut": cut} for key, cut in cuts.items()
        ]


class ToolWatch:
    """What one tool call does with the agent's notes, be it `Write`, `Edit`, `Read` or a shell."""

    def __init__(self, agent: Any) -> None:
        folders = [_folder(each) for each in middlewares(agent, "AgenticMemoryMiddleware") if _is_local(each)]
        self._before = {folder: folder.read() for folder in folders}

    def settle(self, call: Any, result: str, turn: turns.Turn) -> None:
        """Record the note that it read, or those that it changed."""
        for folder, before in self._before.items():
            if folder.read() != before:
                # The model chose what to note down, so a fact that it left out was lost here.
                writing = memtrace.operation("extract", name="agentic_memory.note", inputs=[*turn.asked, turn.author])
                folder.record_changes(before, writing)
            elif call.name == "Read" and (key := _key_read(call, folder)) in before:
                with searching(
                    "agentic_memory.read", None, space=str(folder.root), attributes={"filter": {"key": key}}
                ) as search:
                    search.hits, search.text = [folder.hit(search.operation, key, before[key])], result


def _key_read(call: Any, folder: Folder) -> str:
    # AgentScope repairs arguments that are not JSON, and the file may be anywhere.
    with suppress(ValueError, KeyError):
        return Path(json.loads(call.input)["file_path"]).relative_to(folder.root).as_posix()
    return ""
