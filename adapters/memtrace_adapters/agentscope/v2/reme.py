"""`ReMeMiddleware`: notes that an agent of ReMe's own writes after each reply, and a search in the background."""

from __future__ import annotations

from collections import deque
from contextlib import nullcontext
from pathlib import Path
from typing import Any

import memtrace_plugin as memtrace
from memtrace_adapters import chat
from memtrace_adapters.agentscope.v2 import replies
from memtrace_adapters.agentscope.v2.notes import Folder
from memtrace_adapters.agentscope.v2.searches import searching
from memtrace_adapters.calls import Hook
from memtrace_plugin.recording import recorder
from memtrace_plugin.recording.handles import Variable

_SETTINGS = {"top_k": "ReMeMiddleware.Parameters(top_k=)"}

# The index lags some seconds behind the files, so a hit may be of the notes as they were before a recent write.
_earlier: deque[tuple[Folder, dict[str, str]]] = deque(maxlen=16)


def start(middleware: Any) -> Hook:
    """ReMe's watcher and its nightly job start here, and would count for good as part of whichever reply came first."""
    with recorder.suppressed():
        yield


def run_job(middleware: Any, name: str, **arguments: Any) -> Hook:
    """Record a search or a write. The middleware turns the errors of both into warnings."""
    root = Path(middleware._workspace_dir).absolute()
    folder = Folder(root, "reme", ("daily/**/*.md", "digest/**/*.md"), bodies=True)
    if name == "search":
        yield from _search(folder, arguments["query"], arguments.get("limit"))
    elif name == "auto_memory":
        yield from _write_down(folder, arguments.get("session_id", ""))


def _search(folder: Folder, query: str, limit: int | None) -> Hook:
    limits = {"top_k": limit, "settings": _SETTINGS}
    with searching("reme.search", query, space=str(folder.root), attributes=limits, racing=True) as search:
        chunks = (yield).metadata.get("results", ())
        versions = [folder.read(), *(notes for owner, notes in reversed(_earlier.copy()) if owner == folder)]
        best = {chunk["path"]: chunk for chunk in reversed(chunks)}
        ranked = [best[path] for path in dict.fromkeys(chunk["path"] for chunk in chunks)]
        search.hits = [folder.hit(search.operation, chunk["path"], _note_of(chunk, versions)) for chunk in ranked]
        search.text = "\n".join(f"- {chunk['text']}" for chunk in chunks)
        search.operation.attributes["candidates"] = [
            {"key": chunk["path"], "score": chunk["scores"].get("score"), "cut": None} for chunk in ranked
        ]


def _note_of(chunk: dict[str, Any], versions: list[dict[str, str]]) -> str:
    """The whole note that a chunk was cut from. Chunking changes white space and repeats headings."""
    words = chunk["text"].split()
    texts = [text for notes in versions if (text := notes.get(chunk["path"]))]
    same = (text for text in texts if text.split() == words)
    holding = (text for text in texts if set(words) <= set(text.split()))
    return next(same, None) or next(holding, None) or next(iter(texts), str(chunk["text"]))


def _write_down(folder: Folder, session: str) -> Hook:
    reply = replies.current()
    turn, exchange = replies.unwritten.pop(session, (None, reply.exchange() if reply else []))
    with turn.active() if turn else nullcontext():
        yield from _write(folder, exchange)


def _write(folder: Folder, exchange: list[Variable]) -> Hook:
    before = folder.read()
    _earlier.append((folder, before))
    extraction = memtrace.operation("extract", name="reme.auto_memory", inputs=exchange)
    token = replies.in_memory_system.set(True)
    with chat.claimed() as call:
        try:
            yield
        except Exception as error:
            extraction.fail(error)
            raise
        except BaseException as error:
            extraction.skip(f"stopped by {type(error).__name__}")
            raise
        finally:
            replies.in_memory_system.reset(token)
            extraction.attributes.update(call.attributes())
            if call.error and not extraction.status:
                extraction.fail(call.error)
            folder.record_changes(before, extraction)
