"""The few questions that only Studio and the viewer ask of the store."""

import json
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from typing import Any, Literal

from pydantic import ValidationError
from sqlalchemy import func, select

from memtrace_plugin.attribution.diagnosis import Diagnosis
from memtrace_plugin.graph.view import Selection
from memtrace_plugin.store import notes
from memtrace_plugin.store import tables as table
from memtrace_plugin.store.opening import Store
from memtrace_plugin.store.selecting import selected


def readable(bodies: Iterable[Mapping[str, Any]]) -> Iterator[Diagnosis]:
    """Oldest first. An imported file may hold diagnoses in another tool's form, which are left out."""
    for body in sorted(bodies, key=lambda body: body.get("created") or ""):
        with suppress(ValidationError):
            yield Diagnosis.model_validate(body)


def latest_diagnoses(store: Store, answers: Iterable[str]) -> dict[str, Diagnosis]:
    return {each.answer: each for each in readable(notes.diagnoses(store, answers=answers))}


def ever_blamed(store: Store, answer: str) -> list[str | None]:
    """The operations that any diagnosis of this answer named, those that were replaced included."""
    rows = store.query(select(table.notes.c.body).where(table.notes.c.answer == answer))
    return [fault.operation for each in readable(json.loads(row.body) for row in rows) for fault in each.faults]


def noted_answers(store: Store, kind: Literal["diagnosis", "label"], selection: Selection) -> list[str]:
    """The answers that have such a note, the latest noted first."""
    note, variable = table.notes.c, table.variables.c
    in_selection = select(variable.id).where(variable.id == note.answer, *selected(table.variables, selection))
    statement = select(note.answer).where(note.type == kind, in_selection.exists()).group_by(note.answer)
    return [row.answer for row in store.query(statement.order_by(func.max(note.position).desc()))]


def pulse(store: Store) -> str:
    """Changes whenever the store does."""
    ends = [select(func.max(each.c.position)).scalar_subquery() for each in (table.operations, table.notes)]
    return "-".join(map(str, (store.generation, *store.query(select(*ends))[0])))
