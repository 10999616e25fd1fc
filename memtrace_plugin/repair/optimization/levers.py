"""What can be changed to mend the diagnosed faults: settings, with values from the recorded ranks, and prompts.

An adapter names a setting in an operation's `settings`, and a prompt in its template's `setting`.
"""

import math
from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from typing import Literal, NamedTuple

from memtrace_plugin.attribution.diagnosis import Diagnosis, Fault
from memtrace_plugin.attribution.turn import read_turn
from memtrace_plugin.graph.view import Selection, Step
from memtrace_plugin.repair.patch import version
from memtrace_plugin.store.trace import Trace

Limit = Literal["top_k", "threshold", "window"]

_LIMITS: tuple[Limit, ...] = ("top_k", "threshold", "window")
# The values to try are those that would have served these shares of the blamed cases.
_SHARES = (0.9, 0.75, 0.5)
# A window that is given as a share of the model's context has to leave room for the summary.
_LARGEST_SHARE = 0.9
_RANKED = (None, "rank", "threshold")
# No wording mends these.
_PLUMBING = ("hidden error", "never ran", "late write", "not stored", "input cut", "evicted", "uncovered")


@dataclass(frozen=True)
class SettingLever:
    name: str
    limit: Limit
    value: float
    candidates: tuple[float, ...]
    """The value that serves most cases comes first."""
    cases: frozenset[str] = frozenset()
    reason: str = ""
    needs: tuple[float, ...] = ()
    """The value that each of those cases called for."""

    def serves(self, value: float) -> int:
        return sum(value <= need if self.limit == "threshold" else value >= need for need in self.needs)


@dataclass(frozen=True)
class PromptLever:
    name: str
    text: str
    writes: bool
    """Whether it has a part in building the memory."""
    cases: frozenset[str] = frozenset()

    @property
    def replaces(self) -> str:
        return version(self.text)


@dataclass(frozen=True)
class Levers:
    """Each list has first the lever that most cases blame."""

    settings: list[SettingLever]
    prompts: list[PromptLever]

    @property
    def reading(self) -> set[str]:
        """The names of those that leave the stored memory as it is."""
        writing = {lever.name for lever in self.prompts if lever.writes}
        writing |= {lever.name for lever in self.settings if lever.limit == "window"}
        return ({lever.name for lever in self.settings} | {lever.name for lever in self.prompts}) - writing


class _Need(NamedTuple):
    """The value that one fault called for."""

    step: Step
    limit: Limit
    value: float
    reason: str


def find_levers(trace: Trace, diagnoses: Iterable[Diagnosis]) -> Levers:
    needs: dict[SettingLever, dict[str, float]] = defaultdict(dict)
    blame: dict[PromptLever, set[str]] = defaultdict(set)
    for diagnosis in diagnoses:
        for fault in diagnosis.faults:
            for step in trace.steps([fault.operation] if fault.operation else []):
                for need in _needs(trace, diagnosis, fault, step):
                    if lever := _setting(need.step, need.limit):
                        needs[replace(lever, reason=need.reason)][diagnosis.case] = need.value
                if fault.error_type != "retrieval" and fault.mechanism not in _PLUMBING:
                    for prompt in _prompts(trace, step):
                        blame[prompt].add(diagnosis.case)
    settings = [
        replace(lever, candidates=values, cases=frozenset(by_case), needs=tuple(by_case.values()))
        for lever, by_case in needs.items()
        if (values := _candidates(lever, by_case.values()))
    ]
    prompts = [replace(lever, cases=frozenset(cases)) for lever, cases in blame.items()]
    return Levers(
        sorted(settings, key=lambda lever: (-len(lever.cases), lever.name)),
        sorted(prompts, key=lambda lever: (-len(lever.cases), lever.name)),
    )


def every_lever(trace: Trace, experiment: str, scopes: Iterable[str]) -> Levers:
    """All that these people's history shows to be changeable, with the values that one would try knowing nothing."""
    steps = [step for scope in scopes for step in trace.find_steps(Selection(scope, experiment))]
    settings = dict.fromkeys(lever for step in steps for limit in _LIMITS if (lever := _setting(step, limit)))
    prompts = dict.fromkeys(prompt for step in steps if step.kind != "assemble" for prompt in _prompts(trace, step))
    return Levers(
        [replace(lever, candidates=_scaled(lever, (2, 1 / 2, 1 / 4))) for lever in settings if lever.value],
        list(prompts),
    )


def _setting(step: Step, limit: Limit) -> SettingLever | None:
    names, value = step.attributes.get("settings"), step.attributes.get(limit)
    if isinstance(names, dict) and isinstance(names.get(limit), str) and isinstance(value, int | float):
        return SettingLever(names[limit], limit, value, ())
    return None


def _prompts(trace: Trace, step: Step) -> list[PromptLever]:
    """The step's own prompts, or else those of the step that built its prompt or made its decision."""
    inputs = trace.inputs(step)
    if not any(node.kind == "template" for node in inputs):
        makers = trace.producers(node.id for node in inputs if node.kind in ("prompt", "fact", "other"))
        inputs = [node for maker in makers.values() for node in trace.inputs(maker)]
    return [
        PromptLever(node.attributes["setting"], node.text, writes=step.kind != "generate")
        for node in inputs
        if node.kind == "template" and isinstance(node.attributes.get("setting"), str)
    ]


def _needs(trace: Trace, diagnosis: Diagnosis, fault: Fault, step: Step) -> Iterator[_Need]:
    if fault.error_type == "retrieval" and fault.before:
        yield from _missed(step, fault)
    elif fault.error_type == "response" and fault.mechanism != "hidden error":
        yield from _drowned(trace, diagnosis)
    elif fault.mechanism in ("evicted", "summarized", "uncovered"):
        yield from _outgrown(trace, diagnosis, step)


def _missed(retrieval: Step, fault: Fault) -> Iterator[_Need]:
    assert fault.before
    top_k = retrieval.attributes.get("top_k") or 0
    ranked = [each for each in retrieval.attributes.get("candidates") or () if each.get("cut") in _RANKED]
    rank = next((rank for rank, each in enumerate(ranked, start=1) if each.get("key") == fault.before.key), None)
    reason = "the needed memory ranked below the cut"
    if rank is None:
        # Where the system shows no rank below the cut, there is only a guess. Where it does, this one is out of reach.
        if fault.mechanism in ("rank", "partial", "stale") and len(ranked) <= top_k:
            yield _Need(retrieval, "top_k", 2 * top_k, reason)
        return
    if rank > top_k:
        yield _Need(retrieval, "top_k", rank, reason)
    if ranked[rank - 1].get("cut") == "threshold" and (score := ranked[rank - 1].get("score")) is not None:
        yield _Need(retrieval, "threshold", math.floor(100 * score) / 100, "the needed memory scored below it")


def _drowned(trace: Trace, diagnosis: Diagnosis) -> Iterator[_Need]:
    """The model had the fact and missed it. Every hit below the last needed one was only a distraction."""
    hops = [hop for path in diagnosis.paths for hop in path.hops if hop.carried]
    carriers = {excerpt.variable for hop in hops for excerpt in (hop.before, hop.after) if excerpt}
    for retrieval in read_turn(trace, trace.node(diagnosis.answer)).retrievals:
        hits = [node for node in trace.inputs(retrieval) if node.kind == "memory"]
        if ranks := [rank for rank, hit in enumerate(hits, start=1) if hit.id in carriers]:
            yield _Need(retrieval, "top_k", max(ranks), "the model missed a fact among the hits that ranked below it")


def _outgrown(trace: Trace, diagnosis: Diagnosis, eviction: Step) -> Iterator[_Need]:
    """The window would have had to hold all that it held then, and all that was said until the question."""
    window = next((node for node in trace.inputs(eviction) if node.attributes.get("role") == "window"), None)
    lever = _setting(eviction, "window")
    if window is None or lever is None or not window.size:
        return
    answer = trace.node(diagnosis.answer)
    later = trace.find_nodes(
        Selection(window.scope, window.experiment), ["message", "answer"], after=window.position, before=answer.position
    )
    growth = 1 + sum(node.size for node in later) / window.size
    yield _Need(eviction, "window", lever.value * growth, "the fact had left the window")


def _candidates(lever: SettingLever, needed: Iterable[float]) -> tuple[float, ...]:
    # A lower threshold lets more through, where a higher top-k or window does.
    ordered = sorted(needed, reverse=lever.limit == "threshold")
    values = (_like(lever, ordered[math.ceil(share * len(ordered)) - 1]) for share in _SHARES)
    return tuple(value for value in dict.fromkeys(values) if value != lever.value)


def _scaled(lever: SettingLever, factors: Iterable[float]) -> tuple[float, ...]:
    values = (_like(lever, lever.value * factor) for factor in factors)
    return tuple(value for value in dict.fromkeys(values) if value != lever.value)


def _like(lever: SettingLever, value: float) -> float:
    """Of the type and in the range that the setting takes."""
    if lever.limit == "threshold":
        return round(value, 3)
    if isinstance(lever.value, int):
        return math.ceil(value)
    return round(min(value, _LARGEST_SHARE) if lever.value < 1 else value, 3)
