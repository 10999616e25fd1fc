"""Posts diagnoses and findings into Studio, each in the reply of the answer that it is about."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from hashlib import sha256

from memtrace_plugin import settings
from memtrace_plugin.attribution.checks.api import RULES
from memtrace_plugin.attribution.checks.finding import Finding
from memtrace_plugin.attribution.diagnosis import Diagnosis
from memtrace_plugin.attribution.turn import enclosing, read_turn
from memtrace_plugin.errors import InputError, require
from memtrace_plugin.graph.view import Node, Selection, Step
from memtrace_plugin.recording.faults import warn_once
from memtrace_plugin.store import notes as stored_notes
from memtrace_plugin.store.trace import Trace
from memtrace_studio import activity, notes, queries, runs, story
from memtrace_studio.activity import Mark
from memtrace_studio.client import NOTE_PREFIX, Json, Message, Reply, Studio, StudioError, Transcript

_TIMEOUT = 5


def publish(trace: Trace, diagnoses: Sequence[Diagnosis], findings: Sequence[Finding]) -> None:
    """The publisher behind MEMTRACE_STUDIO."""
    post(settings.text("MEMTRACE_STUDIO") or "", trace, diagnoses, findings)


def post(address: str, trace: Trace, diagnoses: Sequence[Diagnosis], findings: Sequence[Finding] = ()) -> None:
    """A Studio that is down or slow, or is not Studio, costs one warning."""
    errors = [finding for finding in findings if finding.severity == "error"]
    if not diagnoses and not errors:
        return
    try:
        require("studio", "opentelemetry.sdk", "opentelemetry.exporter.otlp.proto.common")
        poster = _Poster(Studio(address, timeout=_TIMEOUT), trace)
        for diagnosis in diagnoses:
            poster.diagnosis(diagnosis)
        for finding in errors:
            poster.finding(finding)
        poster.send_spans(diagnoses)
    except (StudioError, InputError) as error:
        warn_once("posting", f"the results were not posted to AgentScope Studio: {str(error).rstrip('.')}.")


@dataclass(frozen=True)
class _Place:
    """A reply in Studio, with the timestamp of its last message."""

    run: str
    reply: str
    timestamp: str


class _Poster:
    def __init__(self, studio: Studio, trace: Trace) -> None:
        # Only now is the SDK known to be installed.
        from memtrace_studio.spans import Batch

        studio.version()
        self._studio, self._trace = studio, trace
        self._batch = Batch(studio)
        self._transcripts: dict[str, Transcript | None] = {}
        self._steps: dict[str, Step] = {}

    def diagnosis(self, diagnosis: Diagnosis) -> None:
        answer = self._trace.node(diagnosis.answer)
        place = self._under(answer)
        self._note(place, "diagnosis", notes.of_diagnosis(diagnosis))
        blamed = next(iter(self._trace.steps([diagnosis.operation or ""])), None)
        turn = read_turn(self._trace, answer)
        self._verdict(place, "diagnosis", _mark(diagnosis, diagnosis.error_type), blamed, turn.generate)

        hops = [stage.operation for path in diagnosis.paths for stage in story.stages(diagnosis, path)]
        # Those that an earlier diagnosis blamed are sent again, and so lose their mark.
        named = [*hops, *_blamed(diagnosis), *queries.ever_blamed(self._trace.store, answer.id)]
        self._include([turn.generate, turn.assemble, *turn.retrievals, *self._trace.steps(filter(None, named))])

    def finding(self, finding: Finding) -> None:
        for repeat in finding.repeats:
            step = self._trace.step(repeat.operation)
            answer = self._trace.node(repeat.answer) if repeat.answer else None
            place = self._under(answer) if answer else self._beside(step)
            topic = f"{finding.rule}/{step.id}"
            self._note(place, topic, notes.of_finding(finding, step))
            self._verdict(
                place, topic, Mark(f"✕ {RULES[finding.rule].title}", finding.rule, {"fix": finding.fix}), step, step
            )
            self._include([step])

    def send_spans(self, diagnoses: Sequence[Diagnosis]) -> None:
        marks = self._marks(diagnoses)
        for step in self._steps.values():
            told = activity.stored(self._trace, step)
            self._batch.add(told, runs.host_run(told) or runs.own_run(told).id, marks.get(step.id))
        self._batch.send()

    def _marks(self, diagnoses: Sequence[Diagnosis]) -> dict[str, Mark]:
        """An operation keeps its mark for as long as any answer's latest diagnosis blames it."""
        people = {Selection(each.scope, each.experiment) for each in self._steps.values()}
        earlier = (body for person in people for body in stored_notes.diagnoses(self._trace.store, person))
        latest = {each.answer: each for each in (*queries.readable(earlier), *diagnoses)}
        faulty = {
            fault.operation: _mark(each, fault.error_type)
            for each in latest.values()
            for fault in each.faults
            if fault.operation
        }
        # Studio folds the tree, so the way down to a fault is signposted.
        around = [outer.id for step in self._trace.steps(faulty) for outer in enclosing(self._trace, step)]
        return dict.fromkeys(around, Mark("✕ fault inside", None)) | faulty

    def _include(self, steps: Iterable[Step | None]) -> None:
        self._steps |= {outer.id: outer for step in steps for outer in enclosing(self._trace, step)}

    def _under(self, answer: Node) -> _Place:
        """The answer's own reply. If Studio lacks it, it is posted now, after its question."""
        writer = self._trace.producer(answer.id)
        told = activity.stored(self._trace, writer) if writer else None
        transcript = self._run(told, answer)
        run = transcript.run.id
        hosts = told.inherited("studio_reply") if told else None
        for reply in (runs.reply_id(run, answer.id), hosts):
            if reply in transcript.replies:
                return _Place(run, reply, transcript.replies[reply].timestamp)
        for spoken in filter(None, (self._trace.question(answer), answer)):
            message = runs.chat_message(run, spoken, told.inherited("agent") if told else None)
            self._studio.push(run, message)
            transcript.replies[message.reply] = Reply((message.id,), message.timestamp)
        return _Place(run, message.reply, message.timestamp)

    def _beside(self, step: Step) -> _Place:
        """A reply of our own, for an operation that belongs to no answer."""
        run = self._run(activity.stored(self._trace, step), step).run.id
        return _Place(run, runs.reply_id(run, step.id), runs.timestamp(step.time))

    def _run(self, told: activity.Activity | None, subject: Node | Step) -> Transcript:
        """A run that Studio has is never registered again, which would overwrite its name and status."""
        own = runs.own_run(told) if told else runs.run_for(subject.experiment, subject.scope)
        for run in filter(None, (runs.host_run(told) if told else None, own.id)):
            if run not in self._transcripts:
                self._transcripts[run] = self._studio.transcript(run)
            if found := self._transcripts[run]:
                return found
        self._studio.register(own, "done")
        self._transcripts[own.id] = created = Transcript(own, {})
        return created

    def _note(self, place: _Place, topic: str, content: list[Json]) -> None:
        # After a reload, Studio sorts a reply's messages by their timestamps as text.
        after = place.timestamp + ("" if "." in place.timestamp else ".") + ("1" if topic == "diagnosis" else "2")
        self._studio.push(place.run, Message(_name(place, topic), place.reply, "MemTrace", "assistant", content, after))

    def _verdict(self, place: _Place, topic: str, mark: Mark, blamed: Step | None, beside: Step | None) -> None:
        told = activity.stored(self._trace, blamed) if blamed else None
        self._batch.add_verdict(
            _name(place, topic), mark, told, place.run, beside.started or beside.time if beside else None
        )


def _name(place: _Place, topic: str) -> str:
    """The same each time, so that posting again replaces."""
    return NOTE_PREFIX + sha256(repr((place.run, place.reply, topic)).encode()).hexdigest()[:24]


def _blamed(diagnosis: Diagnosis) -> list[str | None]:
    return [fault.operation for fault in diagnosis.faults]


def _mark(diagnosis: Diagnosis, error_type: str) -> Mark:
    fault = next((each for each in diagnosis.faults if each.error_type == error_type), None)
    details = {"question": diagnosis.question, "expected": diagnosis.expected}
    if fault:
        details |= {"explanation": fault.explanation, "what to change": fault.advice}
    headline = story.HEADLINES[error_type]
    return Mark(headline, None, details) if error_type in story.BLAMELESS else Mark(f"✕ {headline}", headline, details)
