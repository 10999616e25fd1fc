"""Changing a diagnosis's verdict, so that all its fields still agree."""

from __future__ import annotations

from memtrace_plugin.attribution.diagnosis import Diagnosis, FactPath, Fault, Hop
from memtrace_plugin.store.trace import Trace


def same_verdict(one: Fault, other: Fault) -> bool:
    return (one.error_type, one.operation) == (other.error_type, other.operation)


def overruled(trace: Trace, diagnosis: Diagnosis, old: Fault, new: Fault) -> Diagnosis:
    """With `new` in the place of `old`, which becomes the runner-up."""
    faults: dict[tuple[str, str | None], Fault] = {}
    for fault in (new if same_verdict(fault, old) else fault for fault in diagnosis.faults):
        faults.setdefault((fault.error_type, fault.operation), fault)
    main = next(iter(faults.values()))
    paths = [
        _redirected(trace, path, new) if (path.fate, path.operation) == (old.error_type, old.operation) else path
        for path in diagnosis.paths
    ]
    changes = {
        "error_type": main.error_type,
        "operation": main.operation,
        "faults": tuple(faults.values()),
        "runner_up": old,
        "alternatives": (old, *(fault for fault in diagnosis.alternatives if not same_verdict(fault, new))),
        "paths": tuple(paths),
    }
    return diagnosis.model_copy(update=changes)


def noted(diagnosis: Diagnosis, sentence: str, *, confidence: float | None = None) -> Diagnosis:
    confidence = diagnosis.confidence if confidence is None else confidence
    return diagnosis.model_copy(update={"basis": (*diagnosis.basis, sentence), "confidence": round(confidence, 3)})


def shifted(probability: float, ratio: float) -> float:
    """The probability after evidence with this likelihood ratio. Evidence for it never lowers it."""
    bounded = min(max(probability, 0.01), 0.99)
    after = bounded * ratio / (bounded * ratio + 1 - bounded)
    return max(probability, min(after, 0.99)) if ratio > 1 else min(probability, after)


def _redirected(trace: Trace, path: FactPath, fault: Fault) -> FactPath:
    hops: list[Hop] = []
    if fault.operation:
        step = trace.step(fault.operation)
        hops = [hop for hop in path.hops if hop.carried and trace.precedes(trace.step(hop.operation), step)]
        lost = Hop(operation=step.id, kind=step.kind, name=step.name, time=step.time, carried=False)
        hops.append(lost.model_copy(update={"before": fault.before, "after": fault.after}))
    changes = {"fate": fault.error_type, "operation": fault.operation, "probability": fault.probability}
    return path.model_copy(update={**changes, "hops": tuple(hops)})
