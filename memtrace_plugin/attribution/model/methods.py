"""A model's own search of the trace, as the whole method or as a second opinion."""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import closing

from memtrace_plugin.attribution.diagnosis import Diagnosis, Fault
from memtrace_plugin.attribution.index import WordIndex
from memtrace_plugin.attribution.model.client import ModelClient, ModelError
from memtrace_plugin.attribution.model.explorer import Explorer
from memtrace_plugin.attribution.model.investigation import investigate
from memtrace_plugin.attribution.model.log_search import LogSearch
from memtrace_plugin.attribution.model.options import ModelOptions
from memtrace_plugin.attribution.model.pages import Pages
from memtrace_plugin.attribution.model.verdicts import noted, overruled, same_verdict, shifted
from memtrace_plugin.graph.view import Node
from memtrace_plugin.store.trace import Trace
from memtrace_plugin.terminal import counted

STARTING_MESSAGES = 8
# Set by judgement, not fitted: a likelihood ratio, and the probability of a verdict that the graph gives no support.
AGREED, UNSUPPORTED = 2.0, 0.2
_MOST_SUSPECTS = 3


def searched(
    trace: Trace, followed: Diagnosis, client: ModelClient, options: ModelOptions, evidence: Sequence[str]
) -> Diagnosis:
    """The verdict of `options.method` alone. What following the fact found only sets its confidence."""
    pages, given = Pages(trace, followed), trace.nodes(evidence)
    if options.method == "explore":
        outcome = investigate(
            pages, Explorer(pages, given or _starts(pages, followed)), followed, client, options.system
        )
    else:
        outcome = investigate(pages, LogSearch(pages, given), followed, client, options.system)
    bare = followed.model_copy(update={"method": options.method, "probe": client.model, "basis": ()})
    first, moves = followed.faults[0], counted(outcome.moves, "move")
    if outcome.fault is None:
        undecided = Fault(
            error_type="unknown",
            operation=None,
            mechanism="undecided",
            explanation=f"{client.model} gave no verdict in {moves}: {outcome.stopped}.",
            advice="Raise --budget, use a stronger model, or leave out --method.",
            probability=0,
        )
        without = overruled(trace, bare.model_copy(update={"faults": (first,)}), first, undecided)
        return noted(without, "The runner-up is what following the fact found.", confidence=0)
    found = _known(followed, outcome.fault)
    if same_verdict(found, first):
        sentence = f"{client.model} named it in {moves}, and following the fact agrees."
        return noted(bare, sentence, confidence=shifted(followed.confidence, AGREED))
    alone = overruled(trace, bare.model_copy(update={"faults": (first,)}), first, found)
    sentence = f"{client.model} named it in {moves}. Following the fact puts the runner-up first."
    return noted(alone, sentence, confidence=shifted(found.probability, AGREED))


def second_opinion(trace: Trace, diagnosis: Diagnosis, client: ModelClient, system: str) -> Diagnosis:
    """Explores from the texts that last gave the fact. It can tip a close verdict, and not overturn a clear one."""
    pages, first = Pages(trace, diagnosis), diagnosis.faults[0]
    suspects = [first, *diagnosis.alternatives][:_MOST_SUSPECTS]
    starts = trace.nodes(fault.before.variable for fault in suspects if fault.before) or _said(trace, diagnosis)
    steps = trace.steps(fault.operation for fault in suspects if fault.operation)
    try:
        outcome = investigate(pages, Explorer(pages, starts, steps), diagnosis, client, system)
    except ModelError as error:
        return noted(diagnosis, f"The graph was not explored. {error}")
    if outcome.fault is None:
        return noted(diagnosis, f"{client.model} explored the graph and gave no verdict: {outcome.stopped}.")
    found = _known(diagnosis, outcome.fault)
    if same_verdict(found, first):
        sentence = f"{client.model} explored the graph and agreed."
        return noted(diagnosis, sentence, confidence=shifted(diagnosis.confidence, AGREED))
    if any(same_verdict(found, fault) for fault in diagnosis.faults):
        return noted(diagnosis, f"{client.model} explored the graph and named another of these faults.")
    if (support := shifted(found.probability, AGREED)) > diagnosis.confidence:
        sentence = f"The readings were close, and {client.model} chose this one after exploring the graph."
        return noted(overruled(trace, diagnosis, first, found), sentence, confidence=support)
    others = tuple(fault for fault in diagnosis.alternatives if not same_verdict(fault, found))
    doubted = diagnosis.model_copy(update={"runner_up": found, "alternatives": (found, *others)})
    return noted(doubted, f"{client.model} explored the graph and named the runner-up.")


def _known(diagnosis: Diagnosis, named: Fault) -> Fault:
    """The same verdict as following the fact worded it, with its mechanism and advice, if that considered it."""
    considered = (fault for fault in (*diagnosis.faults, *diagnosis.alternatives) if same_verdict(fault, named))
    return next(considered, named.model_copy(update={"probability": UNSUPPORTED}))


def _said(trace: Trace, diagnosis: Diagnosis) -> list[Node]:
    return trace.nodes(path.said.variable for path in diagnosis.paths if path.said)


def _starts(pages: Pages, diagnosis: Diagnosis) -> list[Node]:
    """Where the facts were most likely said, and the messages that share most words with the case."""
    words = f"{diagnosis.question} {diagnosis.expected}"
    with closing(WordIndex(pages.trace)) as index:
        ranked = index.search(words, scopes=pages.scopes, experiment=diagnosis.experiment, kinds=["message"])
    found = pages.trace.nodes(name for name, _ in ranked)
    return list(dict.fromkeys([*_said(pages.trace, diagnosis), *found]))[:STARTING_MESSAGES]
