"""What the trace of the story must show. Each check raises `AssertionError` with what it found instead."""

from __future__ import annotations

import tempfile
from collections.abc import Callable
from pathlib import Path

from memtrace_adapters.conformance import story
from memtrace_adapters.conformance.playing import Played, Run
from memtrace_plugin.attribution.checks.api import occurrences
from memtrace_plugin.attribution.diagnosis import Case
from memtrace_plugin.attribution.follow import Diagnoser
from memtrace_plugin.errors import InputError
from memtrace_plugin.graph.case import ancestry
from memtrace_plugin.graph.view import Node, Selection
from memtrace_plugin.store.exporting import export_records
from memtrace_plugin.store.importing import import_records
from memtrace_plugin.store.opening import open_store
from memtrace_plugin.store.trace import Trace

_HEALTHY = sorted({fact.user for fact in story.RECALLED})


def app_remembers(played: Played) -> None:
    """Untraced, the app answers what it was told before the restart, and a planted fault makes it answer wrong."""
    for fact in story.RECALLED:
        given = _result(played.untraced, fact)
        _require(given == fact.answer, f"Asked {fact.question!r}, {fact.user} got {given!r}, not {fact.answer!r}.")
    for fault in played.subject.blames:
        given = _result(played.untraced, story.PLANTED[fault])
        _require(given == story.DUNNO, f"The fault {fault!r} did not take: the app answered {given!r}.")


def flag_changes_nothing(played: Played) -> None:
    """The app returns and raises the same, and its model is told the same facts, with tracing on and off."""
    for call, result in played.untraced.results.items():
        traced = played.traced.results[call]
        _require(traced == result, f"{call} gave {traced!r} with the flag, and {result!r} without it.")

    def told(run: Run) -> list[list[str]]:
        return sorted([fact.said for fact in story.FACTS if fact.said in prompt] for prompt in run.chat_prompts)

    _require(told(played.traced) == told(played.untraced), "The flag changed which facts reach the model.")
    complaints = [line for line in played.traced.printed.splitlines() if line.startswith("memtrace:")]
    _require(not complaints, f"Recording complained: {complaints}")


def graph_is_valid(played: Played) -> None:
    """The export passes all that `memtrace import` demands: the schema, whole links, one writer each, no cycle."""
    with played.trace() as trace, tempfile.TemporaryDirectory() as folder:
        records = [(f"record {place}", record) for place, record in enumerate(export_records(trace.store), 1)]
        _require(bool(trace.find_steps(limit=1)), "Nothing was recorded. Is the adapter's entry point installed?")
        with open_store(str(Path(folder) / "copy.db"), create=True) as copy:
            try:
                import_records(copy, records)
            except InputError as error:
                raise AssertionError(str(error)) from error


def answers_lead_back_to_messages(played: Played) -> None:
    """Each right answer descends from the message that gave its fact, through no memory of unknown origin."""
    with played.trace() as trace:
        for fact in story.RECALLED:
            nodes = [node for node in ancestry(trace, [_answer(trace, fact)]) if isinstance(node, Node)]
            said = any(node.kind == "message" and node.text == fact.said for node in nodes)
            _require(said, f"No path leads from the message {fact.said!r} to the answer {fact.answer!r}.")
            strays = [(node.key, node.text) for node in nodes if node.kind == "memory" and not node.producer]
            _require(not strays, f"These memories were read, and join no write by key and text: {strays}")


def events_are_recorded_once(played: Played) -> None:
    """A message is one variable, a reply one answer, and a model call belongs to one operation."""
    with played.trace() as trace:
        for fact in (story.PARIS, *story.RECALLED):
            copies = [node for node in trace.find_nodes(kinds=["message"]) if node.text == fact.said]
            _require(len(copies) == 1, f"{fact.said!r} was said once, and is {len(copies)} messages.")
        answers, replies = len(trace.answers()), len(played.traced.chat_prompts)
        _require(answers == replies, f"The chat model replied {replies} times, and there are {answers} answers.")
        calls, served = sum("reply" in step.attributes for step in trace.find_steps()), played.traced.calls_served
        _require(calls <= served, f"The model served {served} calls, and {calls} operations claim one.")


def failure_is_recorded(played: Played) -> None:
    """The refused call is a `failed` operation with its error, whether or not the app heard of it."""
    with played.trace() as trace:
        failed = trace.find_steps(statuses=["failed"])
        user = story.PLANTED["fail"].user
        _require(any(step.scope == user and step.error for step in failed), f"No operation of {user}'s failed.")
        wrongly = [(step.name, step.error) for step in failed if step.scope in _HEALTHY]
        _require(not wrongly, f"These failed for users who had no trouble: {wrongly}")


def users_stay_apart(played: Played) -> None:
    """Nothing of one user's is in the graph of another who was served at the same moment."""
    with played.trace() as trace:
        for fact, other in (story.AT_ONCE, story.AT_ONCE[::-1]):
            lineage = [node for node in ancestry(trace, [_answer(trace, fact)]) if isinstance(node, Node)]
            for node in (*lineage, *trace.find_nodes(Selection(scope=fact.user))):
                foreign = node.scope not in (fact.user, None) or other.answer in node.text
                _require(not foreign, f"{fact.user}'s graph holds a {node.kind} of {node.scope}'s: {node.text[:200]!r}")


def check_spares_the_healthy(played: Played) -> None:
    """`memtrace check` finds no error where none was planted, and finds a failure that the app never heard of."""
    with played.trace() as trace:
        errors = [finding for finding in occurrences(trace) if finding.severity == "error"]
    troubled = {story.PLANTED[fault].user for fault in ("fail", *played.subject.blames)}
    unfounded = [(error.scope, error.rule, error.message) for error in errors if error.scope not in troubled]
    _require(not unfounded, f"`memtrace check` reports errors where nothing went wrong: {unfounded}")
    refused = story.PLANTED["fail"]
    result = played.untraced.results["tell", refused.user, refused.said]
    if "fail" in played.subject.blames and not (isinstance(result, dict) and "raised" in result):
        found = any(error.scope == refused.user for error in errors)
        _require(found, "`memtrace check` does not report the write that failed.")


def faults_are_blamed(played: Played) -> None:
    """With no language model, `diagnose` names each planted fault's error type and operation."""
    with played.trace() as trace, Diagnoser(trace) as diagnoser:
        wrong = []
        for fault in sorted({"ignore", *played.subject.blames}):
            fact = story.PLANTED[fault]
            answer = _answer(trace, fact)
            diagnosis = diagnoser.diagnose(Case(answer=answer.id, expected=fact.answer))
            blamed = (diagnosis.error_type, diagnosis.operation and trace.step(diagnosis.operation).name)
            generate = trace.producer(answer.id)
            expected = played.subject.blames.get(fault, ("response", generate and generate.name))
            if blamed != expected:
                wrong.append(f"The fault {fault!r} was blamed on {blamed}, not {expected}.")
        _require(not wrong, "\n".join(wrong))


CHECKS: tuple[Callable[[Played], None], ...] = (
    app_remembers,
    flag_changes_nothing,
    graph_is_valid,
    answers_lead_back_to_messages,
    events_are_recorded_once,
    failure_is_recorded,
    users_stay_apart,
    check_spares_the_healthy,
    faults_are_blamed,
)


def verify(played: Played) -> None:
    """Run every check, and raise one `AssertionError` that gives each failure."""
    failures = []
    for check in CHECKS:
        try:
            check(played)
        except AssertionError as failure:
            failures.append(f"{check.__name__}: {failure}")
    _require(not failures, "\n".join([f"The trace at {played.store} does not conform.", *failures]))


def _result(run: Run, fact: story.Fact) -> object:
    return next(result for (_, *call), result in run.results.items() if call == [fact.user, fact.question])


def _answer(trace: Trace, fact: story.Fact) -> Node:
    for answer in trace.answers(Selection(scope=fact.user)):
        if (question := trace.question(answer)) and question.text == fact.question:
            return answer
    raise AssertionError(f"No answer in the scope {fact.user!r} has the question {fact.question!r}.")


def _require(holds: bool, otherwise: str) -> None:
    # Not `assert`, which `python -O` would turn into a suite that always passes.
    if not holds:
        raise AssertionError(otherwise)
