"""Many cases at once: split by scope, diagnosed here or on a cluster, and stored."""

from __future__ import annotations

import uuid
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime
from functools import partial
from itertools import chain
from typing import TYPE_CHECKING

from memtrace_plugin.attribution.diagnosis import Case, Diagnosis
from memtrace_plugin.attribution.evidence import SPOKEN
from memtrace_plugin.attribution.follow import Diagnoser
from memtrace_plugin.batch import map_scopes
from memtrace_plugin.errors import InputError
from memtrace_plugin.graph.schema import StoredDiagnosis
from memtrace_plugin.graph.view import EVERYTHING, Node, Selection, Step
from memtrace_plugin.store import notes
from memtrace_plugin.store.opening import Store, open_store
from memtrace_plugin.store.trace import Trace

if TYPE_CHECKING:
    from memtrace_plugin.attribution.model.options import ModelOptions


@dataclass(frozen=True)
class Undiagnosed:
    case: Case
    reason: str


def diagnose_all(
    store: Store, cases: Iterable[Case], options: ModelOptions | None = None, scheduler: str | None = None
) -> Iterator[Diagnosis | Undiagnosed]:
    """One result a case, scope by scope. Each diagnosis is stored before it is given."""
    trace, groups = Trace(store), dict[tuple[str | None, str | None], list[Case]]()
    for case in cases:
        try:
            answer = trace.answer(case.answer)
        except InputError as error:
            yield Undiagnosed(case, str(error))
        else:
            groups.setdefault((answer.scope, answer.experiment), []).append(
                case.model_copy(update={"answer": answer.id})
            )
    results: Iterable[Iterable[Diagnosis | Undiagnosed]]
    if scheduler:
        results = map_scopes(partial(_on_worker, store.location.address, options), groups.values(), scheduler)
    else:
        results = (_diagnose_scope(store, options, group) for group in groups.values())
    for result in chain.from_iterable(results):
        if isinstance(result, Diagnosis):
            save(store, [result])
        yield result


def save(store: Store, diagnoses: Iterable[Diagnosis]) -> None:
    notes.save(
        store,
        (
            StoredDiagnosis(id=uuid.uuid4().hex, created=datetime.now(UTC), **diagnosis.model_dump(mode="json"))
            for diagnosis in diagnoses
        ),
    )


def failed_cases(trace: Trace, selection: Selection = EVERYTHING) -> list[Case]:
    """The answers that their latest judge marked wrong. One that was left unjudged is judged here."""
    latest: dict[Node, Step] = {}
    for judge in trace.find_steps(selection, ["judge"]):
        answer = next((node for node in trace.inputs(judge) if node.kind == "answer"), None)
        judged = answer in latest and latest[answer].attributes.get("correct") is not None
        if answer and not (judged and judge.attributes.get("correct") is None):
            latest[answer] = judge
    cases = []
    with Diagnoser(trace) as diagnoser:
        for answer, judge in latest.items():
            inputs, correct = trace.inputs(judge), judge.attributes.get("correct")
            expected = [node.text for node in inputs if node.kind == "expected" and node.text.strip()]
            if correct or not expected:
                continue
            asked = next((node for node in inputs if node.kind == "query"), None) or trace.question(answer)
            question = asked.text if asked else ""
            if correct is None and any(diagnoser.accepts(question, each, answer.text) >= 0.5 for each in expected):
                continue
            evidence = trace.nodes(judge.attributes.get("evidence") or ())
            cases.append(
                Case(
                    answer=answer.id,
                    expected=expected[0],
                    case=str(judge.attributes.get("case") or answer.id),
                    question=question,
                    evidence=tuple(node.id for node in evidence if node.kind in SPOKEN and node.scope == answer.scope),
                )
            )
    return cases


def _diagnose_scope(
    store: Store, options: ModelOptions | None, cases: Sequence[Case]
) -> Iterator[Diagnosis | Undiagnosed]:
    # A trace keeps all that it loads, so each scope gets its own.
    with Diagnoser(Trace(store), options) as diagnoser:
        for case in cases:
            try:
                yield diagnoser.diagnose(case)
            except InputError as error:
                yield Undiagnosed(case, str(error))


def _on_worker(address: str, options: ModelOptions | None, cases: Sequence[Case]) -> list[Diagnosis | Undiagnosed]:
    with open_store(address) as store:
        return list(_diagnose_scope(store, options, cases))
