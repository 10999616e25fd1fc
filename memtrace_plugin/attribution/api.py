"""`memtrace.diagnose`, for a notebook or a test."""

import os
from collections.abc import Iterable

from memtrace_plugin import plugins
from memtrace_plugin.attribution.batches import save
from memtrace_plugin.attribution.diagnosis import Case, Diagnosis, Method
from memtrace_plugin.attribution.follow import Diagnoser
from memtrace_plugin.attribution.model.options import ModelOptions
from memtrace_plugin.graph.view import Selection
from memtrace_plugin.recording import recorder
from memtrace_plugin.recording.handles import Variable
from memtrace_plugin.store.opening import open_store
from memtrace_plugin.store.trace import Trace


def diagnose(
    answer: str | Variable,
    expected: str,
    *,
    question: str | None = None,
    evidence: Iterable[str] = (),
    scope: str | None = None,
    experiment: str | None = None,
    replay: bool = False,
    method: Method = "follow",
    store: str | os.PathLike[str] | None = None,
) -> Diagnosis:
    """Name the operation behind a wrong answer, and store the diagnosis.

    `answer` is a recorded answer, its id or a unique prefix of that, the host's reply id, or `"last"`. `expected` is
    what it should have said. Bad input raises a `ValueError` that says what to do. This starts no event loop, so it
    can be called inside one.
    """
    recorder.flush()
    reference = answer if isinstance(answer, str) else answer.id
    named = (evidence,) if isinstance(evidence, str) else tuple(evidence)
    case = Case(answer=reference, expected=str(expected), question=question, evidence=named)
    if store is None and recorder.writer is not None:
        store = recorder.writer.location.address
    with recorder.suppressed(), open_store(store) as opened:
        trace = Trace(opened)
        trace.refuse_empty()
        with Diagnoser(trace, ModelOptions(method=method, replay=replay)) as diagnoser:
            diagnosis = diagnoser.diagnose(case, Selection(scope, experiment))
        save(opened, [diagnosis])
        plugins.publish(trace, diagnoses=[diagnosis])
    return diagnosis
