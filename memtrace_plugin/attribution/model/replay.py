"""Puts a verdict to the test: corrects the blamed output and asks the model again, beside an uncorrected control."""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import dataclass

from memtrace_plugin.attribution.diagnosis import Diagnosis, ErrorType, Fault, Replay
from memtrace_plugin.attribution.model.client import ModelClient, ModelError
from memtrace_plugin.attribution.model.correction import Corrected, Corrector
from memtrace_plugin.attribution.model.recorded_call import RecordedCall
from memtrace_plugin.attribution.model.verdicts import noted, overruled, same_verdict, shifted
from memtrace_plugin.attribution.provenance.grounds import grounds_of
from memtrace_plugin.graph.view import Step
from memtrace_plugin.store.trace import Trace

MOST_ALTERNATIVES = 2
# A later candidate this likely is tried even after a confirmation, since restoring a fact early fixes any loss of it.
CLOSE = 0.1
# Likelihood ratios. They are set by judgement, not fitted.
CONFIRMED, REFUTED = 4.0, 0.5

Judge = Callable[[Sequence[str], Sequence[str]], list[bool]]
"""From the needed facts and some answers to whether each answer gives them all."""
DiagnoseAgain = Callable[[Collection[str], str], Diagnosis]
"""From the corrected operations and the answer that still came out wrong."""


@dataclass(frozen=True)
class _Trial:
    answers: tuple[str, ...]
    right: tuple[bool, ...]
    corrected: Corrected

    @property
    def mostly_right(self) -> bool:
        return 2 * sum(self.right) > len(self.right)


def replay(
    trace: Trace, diagnosis: Diagnosis, client: ModelClient, judge: Judge, again: DiagnoseAgain, samples: int
) -> Diagnosis:
    """The diagnosis with each of its faults replayed, and with its verdict and confidence as the replays leave them."""
    grounds = grounds_of(trace, trace.node(diagnosis.answer))
    turn = grounds.turn
    attributes = turn.generate.attributes if turn.generate else {}
    call = RecordedCall.of(attributes.get("request"), grounds.prompt, diagnosis.question)
    if turn.generate is None or call is None:
        reason = "The trace holds neither the request nor the prompt behind this answer."
        return diagnosis.model_copy(update={"replays": (_not_replayable(diagnosis.faults[0], reason),)})

    corrector = Corrector(trace, diagnosis, grounds, call, client)
    replayer = _Replayer(trace, diagnosis, turn.generate, corrector, client, judge, again, samples)
    result = diagnosis
    for fault in diagnosis.faults:
        try:
            replays, proven = replayer.settle(fault)
        except ModelError as error:
            replays, proven = [_not_replayable(fault, str(error))], None
        result = _concluded(trace, result, fault, replays, proven)
    recorded = attributes.get("model")
    if recorded and recorded != client.model and any(each.model for each in result.replays):
        result = noted(result, f"The replay used {client.model}; the answer was written by {recorded}.")
    return result


def _concluded(
    trace: Trace, diagnosis: Diagnosis, fault: Fault, replays: Sequence[Replay], proven: Fault | None
) -> Diagnosis:
    is_main = same_verdict(fault, diagnosis.faults[0])
    if proven and proven is not fault:
        diagnosis = overruled(trace, diagnosis, fault, proven)
        share = proven.probability / max(proven.probability + fault.probability, 0.01)
        confidence = max(0.5, shifted(share, CONFIRMED / REFUTED)) if is_main else None
        diagnosis = noted(diagnosis, "Replay refuted the first verdict and confirmed the next.", confidence=confidence)
    elif proven and is_main:
        diagnosis = noted(diagnosis, "Replay confirmed it.", confidence=shifted(diagnosis.confidence, CONFIRMED))
    elif is_main and replays[0].verdict == "refuted":
        sentence = "Replay refuted it and confirmed no other candidate, so it stands as the likeliest."
        diagnosis = noted(diagnosis, sentence, confidence=shifted(diagnosis.confidence, REFUTED))
    masked = [each.uncovered for each in replays if each.uncovered]
    new = [fault for fault in masked if not any(same_verdict(fault, known) for known in diagnosis.faults)]
    return diagnosis.model_copy(update={"replays": (*diagnosis.replays, *replays), "faults": (*diagnosis.faults, *new)})


def _not_replayable(fault: Fault, reason: str) -> Replay:
    return Replay(operation=fault.operation, verdict="not replayable", explanation=reason)


@dataclass
class _Replayer:
    trace: Trace
    diagnosis: Diagnosis
    generate: Step
    corrector: Corrector
    client: ModelClient
    judge: Judge
    again: DiagnoseAgain
    samples: int

    def __post_init__(self) -> None:
        self._answers: dict[tuple[str, int], str] = {}

    def settle(self, fault: Fault) -> tuple[list[Replay], Fault | None]:
        """The replays that it took to decide on this fault, and the fault that they proved, if any."""
        facts = fault.facts or (self.diagnosis.expected,)
        first = self._test(fault, facts)
        rivals = [
            other
            for other in self.diagnosis.alternatives
            if other.operation and other.before and (not other.facts or set(other.facts) & set(facts))
        ][:MOST_ALTERNATIVES]
        replays = [first]
        if first.verdict == "refuted":
            for other in rivals:
                # An unlikely candidate that helps only with a second correction is no better than the first.
                replays.append(self._test(other, facts, unmask=other.probability >= CLOSE))
                if replays[-1].verdict == "confirmed":
                    return replays, other
        if first.verdict != "confirmed":
            return replays, None
        for other in (other for other in rivals if other.probability >= CLOSE and self._is_below(fault, other)):
            if (later := self._test(other, facts, unmask=bool(first.uncovered))).verdict == "confirmed":
                cleared = "The correction helps, but so does a later one: a copy of the fact outlived this operation."
                update = {"verdict": "refuted", "explanation": cleared, "uncovered": None}
                return [first.model_copy(update=update), later], other
            replays.append(later)
        return replays, fault

    def _is_below(self, fault: Fault, other: Fault) -> bool:
        if not (fault.operation and other.operation and fault.before and other.before):
            return False
        # With the same text to restore, the two replays would be one and the same.
        differs = fault.before.text != other.before.text
        return differs and self.trace.precedes(self.trace.step(fault.operation), self.trace.step(other.operation))

    def _test(self, fault: Fault, facts: Sequence[str], *, unmask: bool = True) -> Replay:
        if fault.operation is None:
            return _not_replayable(fault, "No operation is blamed, so there is nothing to correct.")
        if fault.before is None:
            return _not_replayable(fault, "No text that gave the fact is known, so there is nothing to restore.")
        control, trial = self._try([], facts), self._try([fault], facts)
        tested = Replay(
            operation=fault.operation,
            verdict="confirmed",
            model=self.client.model,
            control_answers=control.answers,
            control_right=sum(control.right),
        )

        if fault.error_type == "response" and (trial.mostly_right or control.mostly_right):
            return self._report(tested, trial, "The prompt was enough: with nothing new in it, the answer is right.")
        if control.mostly_right:
            reason = "The answer is right without the correction too, so this model does not repeat the failure."
            return self._report(tested, trial, reason, verdict="not replayable")
        if trial.mostly_right:
            return self._report(tested, trial, "With the correction the answer is right, and without it wrong.")
        if not trial.corrected.descriptions:
            reason = "The prompt has nothing to take out, and the model fails on it again."
            return self._report(tested, trial, reason, verdict="not replayable")
        for masked in self._masked(fault, trial) if unmask else ():
            if (both := self._try([fault, masked], facts)).mostly_right:
                wrong = trial.answers[trial.right.index(False)]
                reason = f"Corrected alone, it still gives a wrong answer (“{wrong[:200]}”): it hid a second fault."
                return self._report(tested, both, f"{reason} With both corrected it is right.", uncovered=masked)
        return self._report(tested, trial, "With the correction the answer is still wrong.", verdict="refuted")

    def _report(self, tested: Replay, trial: _Trial, explanation: str, **changes: object) -> Replay:
        corrected = trial.corrected
        rerun = dict.fromkeys(step.id for step in (*corrected.rerun, self.generate))
        found = {
            "explanation": explanation,
            "correction": " ".join(corrected.descriptions),
            "corrected_answers": trial.answers,
            "corrected_right": sum(trial.right),
            "rerun": tuple(rerun),
            "assumed": tuple(dict.fromkeys(step.id for step in corrected.assumed)),
        }
        return tested.model_copy(update=found | changes)

    def _try(self, faults: Sequence[Fault], facts: Sequence[str]) -> _Trial:
        draws = [self.corrector.correct(faults, sample) for sample in range(self.samples)]
        answers = tuple(self._answer(draw.call, sample) for sample, draw in enumerate(draws))
        return _Trial(answers, tuple(self.judge(facts, answers)), draws[0])

    def _answer(self, call: RecordedCall, sample: int) -> str:
        # The control serves every candidate, and is paid for once.
        key = (repr(call.request), sample)
        if key not in self._answers:
            self._answers[key] = call.answer(self.client, sample).text.strip()
        return self._answers[key]

    def _masked(self, fault: Fault, trial: _Trial) -> Iterator[Fault]:
        """What else may stand between the corrected fact and the answer, in the order in which the fact meets it."""
        if fault.error_type == "response" or fault.operation is None:
            return
        if blocked := trial.corrected.blocked:
            yield _blocking(fault, blocked)
            return
        for step in trial.corrected.rerun:
            yield _dropping(fault, step)
        again = self.again({fault.operation}, trial.answers[trial.right.index(False)])
        misread = [found for found in again.faults if found.error_type == "response" and found.facts == fault.facts]
        # A fact that was never stored has no copy for the graph to follow, yet the replay put it in the prompt.
        yield misread[0].model_copy(update={"before": fault.before}) if misread else _misreading(fault, self.generate)


def _blocking(first: Fault, step: Step) -> Fault:
    if step.kind == "retrieve" and step.status not in ("failed", "skipped"):
        explanation = "The search ended after the prompt was built, so a stored fact would have come too late."
        return _second(first, step, "retrieval", "late", explanation, "Wait for the search before calling the model.")
    if step.kind != "retrieve":
        explanation = "No retrieved memory reached the prompt, so a stored fact would not have either."
        return _second(first, step, "retrieval", "dropped", explanation, "Pass the search's results to the model.")
    outcome = "failed" if step.status == "failed" else "never finished"
    explanation = f"The search {outcome} ({step.error or 'no reason was recorded'}), and would have found nothing."
    return _second(first, step, "retrieval", "hidden error", explanation, "Fix the error, and let the app see it.")


def _dropping(first: Fault, step: Step) -> Fault:
    explanation = "Run again with the fact in its input, this rewrite loses it."
    return _second(first, step, "update", "blurred", explanation, "Tell its prompt to keep such details.")


def _misreading(first: Fault, step: Step) -> Fault:
    explanation = "With the fact in the prompt, the model still goes by the other memories there."
    advice = "Retire memories that are out of date, or date them in the prompt and ask for the latest."
    return _second(first, step, "response", "ignored", explanation, advice)


def _second(first: Fault, step: Step, error_type: ErrorType, mechanism: str, explanation: str, advice: str) -> Fault:
    return Fault(
        error_type=error_type,
        operation=step.id,
        mechanism=mechanism,
        explanation=explanation,
        advice=advice,
        probability=first.probability,
        facts=first.facts,
        before=first.before,
    )
