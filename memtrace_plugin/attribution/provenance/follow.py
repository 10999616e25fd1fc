"""What a user said on a topic, and what became of it."""

from contextlib import ExitStack, closing
from dataclasses import dataclass, replace
from functools import cmp_to_key, partial
from typing import Any, Literal

from memtrace_plugin.attribution.provenance.rewording import stems
from memtrace_plugin.attribution.provenance.rows import operation_row, variable_row
from memtrace_plugin.attribution.provenance.search import LONGEST_QUERY
from memtrace_plugin.attribution.provenance.spread import Carrier, Spread, spread, whole
from memtrace_plugin.attribution.provenance.topic import ENOUGH, Statement, Topic, statements, subject_of
from memtrace_plugin.attribution.text.embedding import load_embedder, model_for
from memtrace_plugin.attribution.text.sentences import contains
from memtrace_plugin.attribution.turn import is_window, memory_of
from memtrace_plugin.errors import InputError
from memtrace_plugin.graph import order
from memtrace_plugin.graph.kinds import WRITE_KINDS
from memtrace_plugin.graph.times import in_utc
from memtrace_plugin.graph.view import Node, Selection, Step
from memtrace_plugin.store.trace import Trace

Outcome = Literal["live", "overwritten", "deleted", "never stored", "unknown"]
_LATEST_ANSWERS = 500


@dataclass(frozen=True)
class Fate:
    said: Node
    words: str
    """The part of the message that is on the topic."""
    fate: Outcome
    step: Step | None
    """The operation that decided it."""
    reason: str
    memories: tuple[Node, ...]
    """The versions that held it, oldest first."""
    replacement: Node | None
    """What overwrote it."""
    reached: tuple[Node, ...]
    """Later answers on the topic whose prompts held it."""
    missed: tuple[Node, ...]
    """Those whose prompts did not."""

    def as_json(self) -> dict[str, Any]:
        lists = {name: list(map(variable_row, getattr(self, name))) for name in ("memories", "reached", "missed")}
        return {
            "said": variable_row(self.said),
            "words": self.words,
            "fate": self.fate,
            "operation": operation_row(self.step),
            "reason": self.reason,
            "replacement": self.replacement and variable_row(self.replacement),
            **lists,
        }


@dataclass(frozen=True)
class _Verdict:
    fate: Outcome
    step: Step | None
    reason: str
    replacement: Node | None = None


def follow(trace: Trace, text: str, selection: Selection, limit: int = 5) -> list[Fate]:
    """The fate of each of the `limit` messages that bear most on `text`, oldest first."""
    if len(text) > LONGEST_QUERY:
        raise InputError(f"The topic is longer than {LONGEST_QUERY:,} characters: give a few words of it.")
    if not stems(text):
        raise InputError('There is no topic to follow in that: name one, as in `memtrace follow "my allergy"`.')
    with ExitStack() as stack:
        if embedder := load_embedder(model_for(text), trace.store.cache_folder):
            stack.enter_context(closing(embedder))
        topic = Topic(subject_of(text), embedder)
        found = statements(trace, topic, selection, limit)
        told = {statement.message.text for statement in found}
        return [_fate(trace, statement, topic, told) for statement in found]


def _fate(trace: Trace, statement: Statement, topic: Topic, told: set[str]) -> Fate:
    said, start = statement.message, whole(statement.message)
    if stems(said.text) - stems(" ".join(statement.clauses)):
        start = Carrier(said, statement.clauses, sure=True)
    found = spread(trace, [start], partial(_still_on, topic))
    stored = [each.node for each in found.carriers.values() if each.node.kind == "memory" and each.sure]
    stored.sort(key=lambda node: node.position)
    windows, memories = list(filter(is_window, stored)), [node for node in stored if not is_window(node)]
    verdict = _stored(trace, said, memories) if memories else _unstored(trace, said, found, windows)
    live = [node for node in memories if _ender(trace, node) is None]
    if live and (lacking := _lacking(statement, topic, live)):
        verdict = replace(verdict, reason=f"{verdict.reason} As stored, it lacks “{lacking}”.")
    reached, missed = _answers(trace, statement, topic, found, told)
    words = " ".join(statement.clauses).rstrip(",，;；")
    return Fate(
        said, words, verdict.fate, verdict.step, verdict.reason, tuple(memories), verdict.replacement, reached, missed
    )


def _still_on(topic: Topic, carrier: Carrier) -> bool:
    """Where shared words cannot tell, a first version counts if it is on the topic. An overwrite stays on it too."""
    rewritten = carrier.via is not None and carrier.via.kind == "memory" and not is_window(carrier.via)
    return not rewritten and max(topic.scores(carrier.passages)) >= ENOUGH


def _lacking(statement: Statement, topic: Topic, memories: list[Node]) -> str:
    """The words of the topic that the user said and no memory kept: a fact may be stored less the detail."""
    lost = (stems(topic.text) & stems(" ".join(statement.clauses))).difference(*(stems(each.text) for each in memories))
    return " ".join(word for word in topic.text.split() if stems(word) and stems(word) <= lost)


def _stored(trace: Trace, said: Node, memories: list[Node]) -> _Verdict:
    enders = {node: _ender(trace, node) for node in memories}
    if live := [node for node, ender in enders.items() if ender is None]:
        writer = trace.producer(live[-1].id)
        elsewhere = live[-1].scope not in (None, said.scope)
        return _Verdict("live", writer, f"It is stored{f' under {live[-1].scope}' if elsewhere else ''}, and live.")
    # While any copy lived it was not lost, so the last loss decides.
    last = max(filter(None, enders.values()), key=cmp_to_key(order.compare))
    lost = next(node for node, ender in enders.items() if ender is last)
    written = [node for node in trace.outputs(last) if node.kind == "memory"]
    successor = next((node for node in written if memory_of(node) == memory_of(lost) or lost.key is None), None)
    if last.kind == "summarize" or (successor and last.kind != "delete"):
        return _Verdict("overwritten", last, f"{_name(last)} rewrote it.", successor or next(iter(written), None))
    return _Verdict("deleted", last, f"{_name(last)} removed it.")


def _ender(trace: Trace, memory: Node) -> Step | None:
    """With no key to tie versions together, an update that read a memory has replaced it."""
    updates = (step for step in trace.consumers(memory.id) if step.kind == "update" and step.outputs)
    return trace.ended_by(memory) or (next(updates, None) if memory.key is None else None)


def _unstored(trace: Trace, said: Node, found: Spread, windows: list[Node]) -> _Verdict:
    evictor = trace.ended_by(windows[-1]) if windows else None
    writes = [
        step
        for step, read in found.readers.items()
        if step.kind in WRITE_KINDS and any(each.sure for each in read) and not any(map(is_window, trace.outputs(step)))
    ]
    if not writes and windows:
        if evictor:
            return _Verdict("overwritten", evictor, f"{_name(evictor)} pushed it out of the conversation's window.")
        return _Verdict("live", trace.producer(windows[0].id), "It is in that conversation's window, and nowhere else.")
    if not writes:
        if gaps := trace.gaps(said.scope, said.experiment):
            return _Verdict("unknown", None, f"No write of it is recorded, and the trace has a gap: {gaps[0].reason}")
        return _Verdict("never stored", None, "No write was ever given this message.")
    facts = [each for each in found.carriers.values() if each.node.kind == "fact" and each.sure]
    if broken := next((step for step in writes if step.status in ("failed", "skipped")), None):
        happened = "failed" if broken.status == "failed" else "never ran"
        return _Verdict(
            "never stored", broken, f"{_name(broken)} {happened}: {broken.error or 'no reason is recorded'}"
        )
    for step in writes:
        known = [node for node in trace.inputs(step) if node.kind == "memory" and not is_window(node)]
        if twins := [node for node in known if any(contains(node.text, fact.node.text) for fact in facts)]:
            return _stored(trace, said, twins)  # Said before, and so not stored a second time.
    if facts:
        return _Verdict("never stored", facts[-1].step, "It was extracted, and nothing stored the fact.")
    outcome = "kept other things from it" if writes[0].outputs else "found nothing to keep"
    return _Verdict("never stored", writes[0], f"{_name(writes[0])} read the message, and {outcome}.")


def _answers(
    trace: Trace, statement: Statement, topic: Topic, found: Spread, told: set[str]
) -> tuple[tuple[Node, ...], tuple[Node, ...]]:
    """Those reached and those missed. A reply to one of the messages that `told` of the topic is neither."""
    said = statement.message
    latest = trace.answers(Selection(said.scope, said.experiment), newest=True, limit=_LATEST_ANSWERS)[::-1]
    later = [answer for answer in latest if answer.experiment == said.experiment and _is_later(answer, said)]
    trace.producers(answer.id for answer in later)
    asked = {answer: question.text for answer in later if (question := trace.question(answer))}
    asked = {answer: question for answer, question in asked.items() if question not in told}
    scores = topic.scores(list(asked.values()))
    on_topic = [
        answer for answer, score in zip(asked, scores, strict=True) if score >= max(ENOUGH, statement.score / 2)
    ]
    reached = {
        answer
        for answer in on_topic
        if (step := trace.producer(answer.id)) and any(each.sure for each in found.readers.get(step, ()))
    }
    return tuple(each for each in on_topic if each in reached), tuple(each for each in on_topic if each not in reached)


def _is_later(answer: Node, said: Node) -> bool:
    if answer.time and said.time and in_utc(answer.time) != in_utc(said.time):
        return in_utc(answer.time) > in_utc(said.time)
    return answer.position > said.position


def _name(step: Step) -> str:
    return step.name or f"The {step.kind} operation"
