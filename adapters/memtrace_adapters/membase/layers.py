"""What differs between MemBase's layers: above all, where each keeps its memories."""

import sys
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from typing import Any

Memories = Mapping[str, str]


@dataclass(frozen=True, slots=True)
class Profile:
    """How to read one kind of layer."""

    memories: Callable[[Any], Memories] | None = None
    """The stored memories by key, each as the answering model would see it. None if they cannot be listed."""
    extracts: bool = False
    """Whether a model rewrites the messages, so that storing one can lose a fact."""
    buffered: Callable[[Any], int] | None = None
    """How many of the latest messages wait in its buffer."""
    made_from: Callable[[Any, str], str] | None = None
    """The raw turns behind a memory, where its own text does not quote them."""
    window: bool = False
    """Whether its one memory is the conversation itself."""
    own_adapter: bool = False
    """Whether the system inside it has an adapter of its own, which sees more than a difference does."""


def _window(layer: Any) -> Memories:
    return {"window": "\n".join(layer._message_buffer)} if layer._message_buffer else {}


def _chunks(layer: Any) -> Memories:
    items = layer.memory_layer.search(layer.get_namespace(), limit=sys.maxsize)
    return {item.key: item.value["content"] for item in items}


def _langmem(layer: Any) -> Memories:
    items = layer._store.search(("memories", layer.config.user_id), limit=sys.maxsize)
    # What the model writes is wrapped once more than what `update` writes.
    contents = {item.key: item.value["content"] for item in items}
    return {key: each["content"] if isinstance(each, Mapping) else each for key, each in contents.items()}


def _episodes(layer: Any) -> Memories:
    return {str(cell.event_id): f"{cell.subject}: {cell.episode}" for cell in layer.memory_layer._memcells}


def _episode_turns(layer: Any, key: str) -> str:
    cell = next(cell for cell in reversed(layer.memory_layer._memcells) if str(cell.event_id) == key)
    return "\n".join(turn["content"] for turn in cell.original_data)


def _notes(layer: Any) -> Memories:
    return {key: f"{note.content}\nmemory context: {note.context}" for key, note in layer.memory_layer.memories.items()}


def _passages(layer: Any) -> Memories:
    store = layer.memory_layer.chunk_embedding_store
    return dict(zip(store.hash_ids, store.texts, strict=True))


def _tree(layer: Any) -> Memories:
    return searchable(layer.memory_layer.graph_store.export_graph(include_embedding=False)["nodes"])


def searchable(nodes: Iterable[Mapping[str, Any]]) -> Memories:
    """MemOS's nodes, less those it has archived and the short-lived copies in its working memory."""
    return {
        node["id"]: node["memory"]
        for node in nodes
        if node["metadata"].get("memory_type") != "WorkingMemory" and node["metadata"].get("status") == "activated"
    }


def _in_buffer(layer: Any) -> int:
    return len(layer._message_buffer)


_PROFILES: Mapping[str | None, Profile] = {
    "LongContextLayer": Profile(_window, window=True),
    "NaiveRAGLayer": Profile(_chunks, buffered=_in_buffer),
    "Mem0Layer": Profile(own_adapter=True),
    "EverMemOSLayer": Profile(
        _episodes, extracts=True, buffered=lambda layer: _in_buffer(layer.memory_layer), made_from=_episode_turns
    ),
    "LangMemLayer": Profile(_langmem, extracts=True),
    "AMEMLayer": Profile(_notes),
    "HippoRAGLayer": Profile(_passages, buffered=_in_buffer),
    "MemOSLayer": Profile(_tree, extracts=True),
}


def stock_name(cls: type) -> str | None:
    """A class's name, if it is one of MemBase's own layers."""
    return cls.__name__ if cls.__module__.startswith("membase.layers.") else None


def profile_of(layer: Any) -> Profile:
    """The profile of a layer's own `memtrace_memories`, else of the stock layer that it extends."""
    if callable(getattr(layer, "memtrace_memories", None)):
        return Profile(
            lambda own: {str(key): str(text) for key, text in own.memtrace_memories().items()}, extracts=True
        )
    stock = (_PROFILES.get(stock_name(cls)) for cls in type(layer).__mro__)
    return next(filter(None, stock), Profile())


def name_of(layer: Any) -> str:
    """What a layer calls itself."""
    return str(getattr(layer, "layer_type", type(layer).__name__))
