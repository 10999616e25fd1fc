"""Puts a verdict into a diagnosis: its faults, paths, rivals and what it rests on."""

from collections.abc import Sequence

from memtrace_plugin.attribution.cut import Loss
from memtrace_plugin.attribution.diagnosis import Case, Diagnosis, FactPath, Fault, Origin
from memtrace_plugin.attribution.evidence import SPOKEN
from memtrace_plugin.attribution.faults import fault_of, worded
from memtrace_plugin.attribution.inquiry import Inquiry
from memtrace_plugin.attribution.origin import origin_of
from memtrace_plugin.attribution.paths import path_of
from memtrace_plugin.attribution.phrases import phrase
from memtrace_plugin.attribution.text.words import abstains, beyond_abstaining, terms
from memtrace_plugin.attribution.verdict import JUDGE, UNSAID, Verdict
from memtrace_plugin.terminal import one_line

_WORTH_NAMING = 0.03
_MOST_ALTERNATIVES = 3
_CLOSE = 0.4
"""A rival with this share of the main fault's probability is named as the runner-up."""
_FROM_ORIGIN = 0.75
"""The confidence in a verdict that rests on the wrong claim alone. It is set by hand: no labelled case measures it."""


def conclude(
    inquiry: Inquiry, case: Case, verdict: Verdict, confidence: float, gaps: Sequence[str], untraced: Sequence[str]
) -> Diagnosis:
    writer = _Writer(inquiry, verdict, gaps, untraced)
    paths = [writer.path(number, loss) for number, loss in enumerate(verdict.fates)]
    main = verdict.decisive[0]
    lost = [path for path, loss in zip(paths, verdict.fates, strict=True) if loss == main] or paths
    origin = None if main == JUDGE else origin_of(inquiry, lost[0].said)
    faults = [writer.fault(loss, paths, origin) for loss in verdict.decisive]
    alternatives = writer.alternatives(origin)
    basis = _basis(inquiry, case, verdict, lost[0])
    if origin and _expects_nothing(inquiry) and main.error_type in ("annotation", "extraction"):
        # No fact is needed, so none was lost: the fault is whatever brought in the claim.
        faults, alternatives, paths, basis, confidence = [_from_origin(inquiry, origin)], [], [], [], _FROM_ORIGIN
    # Calibration may raise the main fault's probability, which leaves that much less for any other.
    rivals = [
        each.model_copy(update={"probability": round(min(each.probability, 1 - confidence), 4)})
        for each in alternatives
    ]
    close = [fault for fault in rivals if fault.probability >= _CLOSE * confidence]
    answer = inquiry.turn.answer
    return Diagnosis(
        case=case.case or answer.id,
        answer=answer.id,
        question=inquiry.shortlist.question,
        expected=case.expected,
        given=inquiry.given,
        scope=answer.scope,
        experiment=answer.experiment,
        error_type=faults[0].error_type,
        operation=faults[0].operation,
        confidence=round(confidence, 4),
        faults=tuple(faults),
        runner_up=next(iter(close), None),
        alternatives=tuple(rivals),
        paths=tuple(paths),
        origin=origin,
        basis=tuple(basis),
        gaps=(*gaps, *untraced),
    )


class _Writer:
    def __init__(self, inquiry: Inquiry, verdict: Verdict, gaps: Sequence[str], untraced: Sequence[str]) -> None:
        self._inquiry, self._verdict, self._gaps, self._untraced = inquiry, verdict, gaps, untraced

    def path(self, number: int, loss: Loss | None) -> FactPath:
        inquiry = self._inquiry
        return path_of(inquiry, inquiry.needs[number], self._verdict.outlooks[number], loss and self._named(loss))

    def fault(self, loss: Loss, paths: Sequence[FactPath], origin: Origin | None) -> Fault:
        named, probability = self._named(loss), round(self._verdict.scores[loss], 4)
        lost = [path for path in paths if (path.fate, path.operation) == (named.error_type, named.operation)]
        if named.error_type == "unknown":
            facts, missing = [path.fact for path in lost or paths], " ".join((*self._gaps, *self._untraced))
            mechanism = "queued" if self._was_queued(loss) else "gap" if self._gaps else "untraced"
            fault = worded(self._inquiry, named, mechanism, facts, missing=missing)
            return fault.model_copy(update={"probability": probability})
        arrived = any(path.fate in ("answered", "response") for path in paths)
        return fault_of(self._inquiry, named, lost or paths, probability, origin=origin, others_arrived=arrived)

    def alternatives(self, origin: Origin | None) -> list[Fault]:
        verdict = self._verdict
        rivals = [
            loss for loss, score in verdict.scores.items() if loss not in verdict.decisive and score >= _WORTH_NAMING
        ]
        found = []
        for loss in rivals[:_MOST_ALTERNATIVES]:
            chances = [outlook.likelihood(loss) for outlook in verdict.outlooks]
            found.append(self.fault(loss, [self.path(chances.index(max(chances)), loss)], origin))
        return found

    def _was_queued(self, loss: Loss) -> bool:
        if loss.error_type != "extraction" or loss.operation is None:
            return False
        return bool(self._inquiry.trace.step(loss.operation).attributes.get("queued"))

    def _named(self, loss: Loss) -> Loss:
        """What the trace as a whole makes of a loss that the cut leaves without an operation."""
        trace, turn = self._inquiry.trace, self._inquiry.turn
        if loss == JUDGE:
            judges = [step for step in trace.consumers(turn.answer.id) if step.kind == "judge"]
            rejections = [step for step in judges if step.attributes.get("correct") is False]
            return Loss("judge", rejections[-1].id if rejections else None)
        if (loss == UNSAID and (self._gaps or self._untraced)) or turn.generate is None:
            return Loss("unknown", None)
        if self._was_queued(loss):
            return Loss("unknown", None)
        # The write may be among what was lost.
        return Loss("unknown", None) if loss == Loss("extraction", None) and self._gaps else loss


def _expects_nothing(inquiry: Inquiry) -> bool:
    """Whether the right answer is to give none, as with "not mentioned" but not with "she didn't know the way"."""
    shortlist = inquiry.shortlist
    return abstains(shortlist.expected) and set(beyond_abstaining(shortlist.expected)) <= set(terms(shortlist.question))


def _from_origin(inquiry: Inquiry, origin: Origin) -> Fault:
    generate = inquiry.response
    if origin.mechanism in ("invented", "misattributed", "planted"):
        fault = worded(inquiry, Loss("extraction", origin.operation), origin.mechanism, ())
    else:
        fault = worded(inquiry, generate, "invented", ())
        if origin.mechanism != "model":
            fault = fault.model_copy(update={"mechanism": origin.mechanism, "explanation": origin.explanation})
    written = [each for each in origin.chain if inquiry.trace.node(each.variable).producer == fault.operation]
    return fault.model_copy(update={"probability": _FROM_ORIGIN, "after": next(iter(written), None)})


def _basis(inquiry: Inquiry, case: Case, verdict: Verdict, path: FactPath) -> list[str]:
    fact, main = f'"{one_line(path.fact, 60)}"', verdict.decisive[0]
    readings = verdict.outlooks[inquiry.shortlist.facts.index(path.fact)].readings
    basis = []
    if case.evidence:
        basis.append(phrase("basis", "evidence"))
    elif path.said and path.said.kind in SPOKEN:
        share = sum(readings[name].probability for name in inquiry.lineage.holds[path.said.variable])
        basis.append(phrase("basis", "source", share=min(share, 0.99), fact=fact))
    elif main == UNSAID:
        basis.append(phrase("basis", "no_source", count=len(inquiry.candidates), fact=fact))
    elif main != JUDGE:
        basis.append(phrase("basis", "unwritten", fact=fact))
    return basis
