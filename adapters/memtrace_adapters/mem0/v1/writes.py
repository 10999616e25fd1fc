"""Hooks on the methods by which Mem0 1.x adds to its store."""

from typing import Any

from memtrace_adapters import chat, turns
from memtrace_adapters.calls import Hook
from memtrace_adapters.mem0 import edits, records
from memtrace_adapters.mem0.providers import watching
from memtrace_adapters.mem0.v1.decisions import Write


def add(memory: Any, messages: Any, **options: Any) -> Hook:
    """Follow one `add` through its model calls and actions."""
    ids = records.named_ids(options)
    said = turns.messages(messages, scope=records.scope_of(ids))
    write = Write(memory, said, ids, procedural=bool(options.get("memory_type") and options.get("agent_id")))
    token = edits.current_write.set(write)
    try:
        with chat.claimed(), watching(memory, generate_response=write.called, search=write.searched):
            yield
    except BaseException as error:
        write.close(error)
        raise
    else:
        write.close(None)
    finally:
        edits.current_write.reset(token)


def add_to_graph(memory: Any, *_: Any, **__: Any) -> Hook:
    """The graph store makes model calls of its own, which are neither of the write's two."""
    with watching(memory):
        yield
