"""What is said about the graph: diagnoses, people's labels, and gaps."""

import json
from collections.abc import Iterable
from typing import Any

from sqlalchemy import ColumnElement, or_, select

from memtrace_plugin.graph.schema import Gap, Label, StoredDiagnosis, fields_of
from memtrace_plugin.graph.view import EVERYTHING, Selection
from memtrace_plugin.store.database import in_groups
from memtrace_plugin.store.opening import Store
from memtrace_plugin.store.rows import Rows
from memtrace_plugin.store.selecting import selected
from memtrace_plugin.store.tables import notes, variables
from memtrace_plugin.store.values import clean_record


def save(store: Store, records: Iterable[StoredDiagnosis | Label | Gap]) -> None:
    """Nothing is overwritten: a newer diagnosis or label of a case needs an id of its own."""
    rows = Rows()
    for record in records:
        rows.add(clean_record(fields_of(record)))
    with store.database.writing():
        rows.write(store.database)


def _bodies(store: Store, kind: str, *conditions: ColumnElement[bool]) -> list[dict[str, Any]]:
    statement = select(notes.c.body).where(notes.c.type == kind, *conditions).order_by(notes.c.position)
    return [json.loads(row.body) for row in store.query(statement)]


def _latest(store: Store, kind: str, selection: Selection, answers: Iterable[str] | None) -> list[dict[str, Any]]:
    conditions = selected(notes, Selection(selection.scope, selection.experiment))
    if selection.since or selection.until:
        conditions.append(
            select(variables.c.id).where(variables.c.id == notes.c.answer, *selected(variables, selection)).exists()
        )
    groups = [[]] if answers is None else [[notes.c.answer.in_(group)] for group in in_groups(answers)]
    bodies = [body for group in groups for body in _bodies(store, kind, *conditions, *group)]
    bodies.sort(key=lambda body: body.get("created") or "")
    return list({(body.get("experiment"), body.get("scope"), body["case"]): body for body in bodies}.values())


def diagnoses(
    store: Store, selection: Selection = EVERYTHING, *, answers: Iterable[str] | None = None
) -> list[dict[str, Any]]:
    """Each case's latest diagnosis, as JSON. `since` and `until` go by the time of its answer."""
    return _latest(store, "diagnosis", selection, answers)


def labels(store: Store, selection: Selection = EVERYTHING, *, answers: Iterable[str] | None = None) -> list[Label]:
    """Each case's latest label."""
    return [Label.model_validate(body) for body in _latest(store, "label", selection, answers)]


def gaps(store: Store, scope: str | None, experiment: str | None) -> list[Gap]:
    in_scope = or_(notes.c.scope == scope, notes.c.scope.is_(None))
    in_experiment = or_(notes.c.experiment == experiment, notes.c.experiment.is_(None))
    return [Gap.model_validate(body) for body in _bodies(store, "gap", in_scope, in_experiment)]
