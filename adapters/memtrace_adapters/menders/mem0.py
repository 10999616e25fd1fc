"""Mem0's calls. `memory` is the app's own `Memory` or `MemoryClient`; these spellings suit 1.x and 2.x alike."""

from collections.abc import Mapping

_OWNER_IDS = ("user_id", "agent_id", "run_id")


def add(text: str, scope: str | None, search_filter: Mapping[str, object]) -> str:
    owner = {name: search_filter[name] for name in _OWNER_IDS if isinstance(search_filter.get(name), str)}
    ids = ", ".join(f"{name}={value!r}" for name, value in (owner or {"user_id": scope}).items())
    # With inference on, the extraction that lost the fact would get to lose it again.
    return f"memory.add({text!r}, {ids}, infer=False)"


def update(key: str, text: str) -> str:
    return f"memory.update({key!r}, {text!r})"


def delete(key: str) -> str:
    return f"memory.delete({key!r})"
