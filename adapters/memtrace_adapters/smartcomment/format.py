"""smartcomment's graph file as a format of `memtrace import` and `memtrace export`."""

import gc
import re
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from typing import IO, Any

from pydantic import ValidationError

from memtrace_adapters.smartcomment.annotations import annotations_of
from memtrace_adapters.smartcomment.exporting import write
from memtrace_adapters.smartcomment.graphfile import parse
from memtrace_adapters.smartcomment.source import OURS, Graph
from memtrace_adapters.smartcomment.translation import Translation
from memtrace_plugin import settings
from memtrace_plugin.errors import InputError
from memtrace_plugin.graph.schema import RECORD, Label, Record
from memtrace_plugin.graph.tracefile import first_problem

__all__ = ["opened", "read", "recognises", "records_of", "write"]

_OBJECTS_BETWEEN_COLLECTIONS = 200_000
_GRAPH_KEY = re.compile(rb'"(graph_id|driver_type|full_node_id|source_full_node_id)"\s*:')


def recognises(head: bytes) -> bool:
    """Whether a file that starts like this is a graph. Its keys may come in any order."""
    return head.decode("utf-8-sig", "replace").lstrip().startswith("{") and _GRAPH_KEY.search(head) is not None


def read(file: IO[bytes], name: str) -> Iterator[tuple[str, Record]]:
    """A graph as our records, and its annotations, if it has any, as labels."""
    with opened(file, name) as translation:
        yield from records_of(translation, name)
        lineage = translation.lineage
        for index, each in enumerate(annotations_of(translation, name)):
            label = Label(
                id=f"{lineage.graph_id}/annotation-{index}",
                case=each.answer,
                answer=each.answer,
                scope=lineage.scope,
                experiment=lineage.experiment,
                expected=each.expected,
                error_type=each.error_type,
                operation=each.operation,
                note=each.reason,
            )
            yield each.place, label


@contextmanager
def opened(file: IO[bytes], name: str) -> Iterator[Translation]:
    """A graph that has been read and checked, ready for `records_of`."""
    # The graph's millions of small objects all stay alive, and looking them over for garbage took a tenth of the time.
    thresholds = gc.get_threshold()
    gc.set_threshold(_OBJECTS_BETWEEN_COLLECTIONS)
    try:
        with tempfile.TemporaryFile() as spool:
            yield Translation(parse(file, name, spool), settings.experiment())
    finally:
        gc.set_threshold(*thresholds)


def records_of(translation: Translation, name: str) -> Iterator[tuple[str, Record]]:
    """The graph's variables and operations, each with its place in the file."""
    for place, fields in _fields(translation):
        try:
            yield f"{name}: {place}", RECORD.validate_python(fields)
        except ValidationError as error:
            raise InputError(f"{name}: {place} is not valid ({first_problem(error)}): fix or remove it.") from None


def _fields(translation: Translation) -> Iterator[tuple[str, Any]]:
    yield from _exported(translation.graph)
    for op, fields in translation.so_far():
        yield f"the operation {op.id!r}", fields
    for fields in translation.leftovers():
        yield f"the node {fields['id']!r}", fields


def _exported(graph: Graph) -> Iterator[tuple[str, Any]]:
    """The records that `write` put inside a graph, which come back as they were."""
    for node in graph.nodes.values():
        if node.exported:
            value, metadata = node.load()
            if isinstance(metadata[OURS], dict):
                yield f"data.nodes[{node.index}]", {**metadata[OURS], "text": value}
    for index, op in enumerate(graph.ops.values()):
        if OURS in op.metadata:
            yield f"data.operations[{index}]", op.metadata[OURS]
    notes = (graph.header.get("metadata") or {}).get(OURS)
    for index, note in enumerate(notes if isinstance(notes, list) else ()):
        yield f"metadata.{OURS}[{index}]", note
