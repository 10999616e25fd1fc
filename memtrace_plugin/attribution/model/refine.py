"""What a language model adds to a diagnosis once the fact has been followed: a search of its own, and replay."""

from __future__ import annotations

from collections.abc import Callable, Sequence

from memtrace_plugin.attribution.diagnosis import Diagnosis
from memtrace_plugin.attribution.model.client import ModelClient
from memtrace_plugin.attribution.model.methods import searched, second_opinion
from memtrace_plugin.attribution.model.options import ModelOptions
from memtrace_plugin.attribution.model.replay import DiagnoseAgain, replay
from memtrace_plugin.store.trace import Trace

UNSURE = 0.5

Accepts = Callable[[str, str, str], float]
"""From a question, the expected answer and an answer to the probability that the answer is right."""


def refine(
    trace: Trace,
    diagnosis: Diagnosis,
    client: ModelClient,
    options: ModelOptions,
    accepts: Accepts,
    again: DiagnoseAgain,
    evidence: Sequence[str] = (),
) -> Diagnosis:
    """Raises ModelError only if the chosen method cannot do without the model."""
    client = client.metered()
    spent = diagnosis.tokens
    if options.method != "follow":
        diagnosis = searched(trace, diagnosis, client.metered(options.tokens), options, evidence)
    elif _is_open_question(diagnosis, client):
        diagnosis = second_opinion(trace, diagnosis, client.metered(options.tokens - spent.total), options.system)

    def judge(facts: Sequence[str], answers: Sequence[str]) -> list[bool]:
        return [all(accepts(diagnosis.question, fact, answer) > 0.5 for fact in facts) for answer in answers]

    if options.replay:
        diagnosis = replay(trace, diagnosis, client, judge, again, options.samples)
    return diagnosis.model_copy(update={"tokens": spent + client.meter.tokens})


def _is_open_question(diagnosis: Diagnosis, client: ModelClient) -> bool:
    # A model that could not read the shortlist will not do better on the graph, and no search finds missing history.
    return diagnosis.confidence < UNSURE and diagnosis.probe == client.model and diagnosis.error_type != "unknown"
