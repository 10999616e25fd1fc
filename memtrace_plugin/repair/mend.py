"""The memory system's own calls that put one person's memory right. They are printed, and never run."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from typing import Literal, NamedTuple, Protocol

from memtrace_plugin import plugins
from memtrace_plugin.attribution.diagnosis import Diagnosis, Excerpt, Fault
from memtrace_plugin.graph.view import Node, Selection, Step
from memtrace_plugin.store.trace import Trace

_FALSE_CLAIMS = {
    "stale": "is out of date",
    "invented": "holds a claim that nobody made",
    "misattributed": "holds another person's fact",
    "planted": "came from a planted message",
}
_RECENT = 50


class Mender(Protocol):
    """A module of the entry point group `memtrace.menders`, named as a memory's `system` attribute."""

    def add(self, text: str, scope: str | None, search_filter: Mapping[str, object]) -> str: ...
    def update(self, key: str, text: str) -> str: ...
    def delete(self, key: str) -> str: ...


@dataclass(frozen=True)
class Mend:
    action: Literal["restore", "revert", "retract"]
    call: str
    """One line of Python, in which `memory` is the app's own object."""
    reason: str
    system: str
    key: str | None = None


class _Place(NamedTuple):
    """One person's memories in one store."""

    system: str
    scope: str | None
    experiment: str | None
    space: str | None


def mends(trace: Trace, diagnosis: Diagnosis) -> list[Mend]:
    """The calls that bring back what this answer lacked, and take away the false memory that it drew on."""
    found: list[Mend] = []
    origin = diagnosis.origin
    if origin and origin.mechanism in _FALSE_CLAIMS:
        # A memory that also gives the right answer must stay.
        carriers = {hop.after.variable for path in diagnosis.paths for hop in path.hops if hop.carried and hop.after}
        holders = trace.nodes(excerpt.variable for excerpt in origin.chain if excerpt.variable not in carriers)
        found += _retract(trace, holders, _FALSE_CLAIMS[origin.mechanism], revert=origin.mechanism != "stale")
    for fault in diagnosis.faults:
        if fault.before and not any(mend.action == "revert" and mend.key == fault.before.key for mend in found):
            found += _restore_lost(trace, diagnosis, fault, fault.before)
    return list(dict.fromkeys(found))


def retractions(trace: Trace, tainted: Iterable[Node], steps: Iterable[Step] = ()) -> list[Mend]:
    """The calls that undo a planted message, given the variables and the operations that descend from it."""
    nodes = list(tainted)
    found = list(_retract(trace, nodes, _FALSE_CLAIMS["planted"], revert=True))
    ids, keys = {node.id for node in nodes}, {node.key for node in nodes}
    for step in steps:
        for removed in trace.nodes(step.retires):
            if removed.kind == "memory" and removed.id not in ids and removed.key not in keys:
                found += _restore(trace, removed.text, _place(removed), "A planted message had this memory removed.")
    return list(dict.fromkeys(found))


def _retract(trace: Trace, holders: Iterable[Node], why: str, *, revert: bool) -> Iterator[Mend]:
    memories = {node.id: node for node in holders if node.kind == "memory"}
    for memory in memories.values():
        system = _place(memory).system
        mender = _mender(system)
        if mender is None or memory.key is None or trace.ended_by(memory):
            continue
        sound = [version for version in trace.versions(memory) if version.id not in memories]
        if revert and sound:
            call = mender.update(memory.key, sound[-1].text)
            yield Mend("revert", call, f"The latest version of this memory {why}.", system, memory.key)
        else:
            yield Mend("retract", mender.delete(memory.key), f"This memory {why}.", system, memory.key)


def _restore_lost(trace: Trace, diagnosis: Diagnosis, fault: Fault, lost: Excerpt) -> Iterator[Mend]:
    if fault.error_type not in ("extraction", "update", "deletion") and fault.mechanism != "scope":
        return
    source = trace.node(lost.variable)
    if source.attributes.get("role") in ("window", "summary"):
        return
    here = Selection(diagnosis.scope, diagnosis.experiment)
    known = [source, *trace.find_nodes(here, ["memory"], newest=True, limit=_RECENT)]
    places = [_place(node) for node in known if node.scope == diagnosis.scope]
    # Where nothing was ever stored, the system is known by its operation's name, such as `mem0.extract`.
    for step in trace.steps([fault.operation] if fault.operation else []):
        places.append(_Place((step.name or "").partition(".")[0], diagnosis.scope, diagnosis.experiment, step.space))
    place = next((place for place in places if _mender(place.system)), None)
    if place is None:
        return
    text = source.text
    if source.kind == "message":
        # "I" and "yesterday" mean nothing without their speaker and day.
        said = ", ".join(filter(None, (source.speaker, source.time.strftime("%Y-%m-%d") if source.time else None)))
        text = f"{lost.text} ({said})" if said else lost.text
    reason = {"extraction": "was said and never stored", "retrieval": "is stored under another id"}
    # Added beside the memory that replaced it, whose own news an overwrite would lose in turn.
    yield from _restore(trace, text, place, f"This fact {reason.get(fault.error_type, 'was stored, then lost')}.")


def _restore(trace: Trace, text: str, place: _Place, reason: str) -> Iterator[Mend]:
    """Add the text under the ids that the app searches by, unless it is there already."""
    mender, here = _mender(place.system), Selection(place.scope, place.experiment)
    recent = trace.find_nodes(here, ["memory"], newest=True, limit=_RECENT)
    if mender is None or any(node.producer and node.text == text and not trace.ended_by(node) for node in recent):
        return
    searches = trace.find_steps(here, ["retrieve"], newest=True, limit=_RECENT)
    filters = (step.attributes.get("filter") for step in searches if step.space == place.space)
    search_filter = next((each for each in filters if isinstance(each, dict)), {})
    yield Mend("restore", mender.add(text, place.scope, search_filter), reason, place.system)


def _place(memory: Node) -> _Place:
    return _Place(str(memory.attributes.get("system")), memory.scope, memory.experiment, memory.space)


def _mender(system: str) -> Mender | None:
    return next((entry.load() for entry in plugins.registered("menders") if entry.name == system), None)
