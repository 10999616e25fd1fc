"""From a session's messages to its episodes: the buffer, the boundaries and the first extraction."""

from __future__ import annotations

import sys
from collections.abc import Sequence
from contextvars import ContextVar
from typing import TYPE_CHECKING, Any

import memtrace_plugin as memtrace
from memtrace_adapters import chat, inner_calls
from memtrace_adapters.calls import Hook
from memtrace_adapters.everos import records
from memtrace_plugin.recording import recorder

if TYPE_CHECKING:
    from memtrace_plugin.recording.handles import Operation

# The space and session of the batch that this task has taken in. The task that extracts its episodes inherits them.
_batch: ContextVar[tuple[str | None, str | None]] = ContextVar("memtrace_everos_batch", default=(None, None))


def call_model(client: Any, *_: Any, **__: Any) -> Hook:
    with inner_calls.attached("everos.model"):
        yield


def buffer(ingested: Any, **_: Any) -> Hook:
    with _intake("everos.buffer", ingested):
        yield


def prepare_cells(ingested: Any, **_: Any) -> Hook:
    """Messages that get no cell stay in the buffer, where no search finds them until a later boundary or a flush."""
    with _intake("everos.boundary", ingested) as boundary:
        outcome = yield
        boundary.attributes["outcome"] = outcome.status
        for cell, cell_id in zip(outcome.cells, outcome.memcell_ids, strict=True):
            scope = records.cell_owner(cell) or boundary.scope
            text, key = records.cell_text(cell), records.cell_key(cell)
            boundary.output("other", text, key=key, scope=scope, time=cell.timestamp / 1000, attributes={"id": cell_id})


def detect(merged: Sequence[Any], *, prompt: str | None = None, **_: Any) -> Hook:
    """Only here are the messages that waited in the buffer to be seen."""
    if boundary := recorder.current():
        boundary.inputs.clear()
        _read_messages(boundary, merged)
        default = getattr(sys.modules["everalgo.boundary.chat"], "BATCH_BOUNDARY_DETECT_PROMPT_EN", "")
        boundary.use(chat.template("everos.boundary_detection", prompt or default, "boundary_detection.yaml"))
        yield


def _intake(name: str, ingested: Any) -> Operation:
    space = records.space_of(ingested.app_id, ingested.project_id)
    _batch.set((space, ingested.session_id))
    operation = records.operation("other", name, ingested.session_id, space, ingested.session_id)
    _read_messages(operation, ingested.messages)
    return operation


def _read_messages(operation: Operation, messages: Sequence[Any]) -> None:
    """A user's message is their own. The others' belong to the first user, and else to the session."""
    operation.scope = next((each.sender_id for each in messages if each.role == "user"), operation.scope)
    for message in messages:
        operation.use(
            memtrace.variable(
                "message",
                message.text,
                scope=message.sender_id if message.role == "user" else operation.scope,
                space=operation.space,
                time=message.timestamp,
                key=message.message_id,
                speaker=message.sender_name or message.sender_id,
                attributes={"role": message.role},
                id=chat.lasting_id("everos", operation.space, message.message_id, message.text),
            )
        )


def extract(extractor: Any, cell: Any, prompt: str | None, memcell_id: str) -> Hook:
    """If this fails, the cell has left the buffer all the same, and never gets an episode."""
    space, session = _batch.get()
    with records.operation("extract", "everos.extract_episode", records.cell_owner(cell), space, session) as extraction:
        records.read_cell(extraction, cell)
        default = getattr(sys.modules[type(extractor).__module__], "EPISODE_GENERATION_PROMPT", "")
        extraction.use(chat.template("everos.episode_extract", prompt or default, "episode_extract.yaml"))
        text = (yield).episode.strip()
        extraction.output("fact", text, key=records.draft_key(memcell_id, text), time=cell.timestamp / 1000)
