"""Carries a corrected output down to the model call that wrote the answer.

A correction is made only of what the blamed operation had to work with. The expected answer never enters a prompt.
"""

from __future__ import annotations

import json
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from itertools import pairwise

import networkx as nx

from memtrace_plugin.attribution.diagnosis import Diagnosis, Excerpt, Fault
from memtrace_plugin.attribution.model.client import ModelClient
from memtrace_plugin.attribution.model.recorded_call import RecordedCall
from memtrace_plugin.attribution.provenance.grounds import Grounds
from memtrace_plugin.attribution.text.dates import mentions
from memtrace_plugin.attribution.text.sentences import contains
from memtrace_plugin.attribution.text.words import with_digits
from memtrace_plugin.attribution.turn import is_window
from memtrace_plugin.graph.case import ancestry
from memtrace_plugin.graph.view import Node, Step
from memtrace_plugin.store.trace import Trace

# A memory up to this size is restored whole, and of a longer one the passage that gives the fact.
WHOLE_MEMORY = 6_000
MOST_RERUNS = 3


@dataclass(frozen=True)
class Change:
    """What is different below an operation: texts to swap where they stand, else a line to add."""

    line: str
    swaps: tuple[tuple[str, str], ...] = ()

    def applied(self, call: RecordedCall, after: Sequence[str]) -> RecordedCall:
        swaps = [(old, new) for old, new in self.swaps if call.holds(old)]
        for old, new in swaps:
            call = call.swapped(old, new)
        return call if swaps else call.with_line(self.line, after)


@dataclass
class Corrected:
    """The answer's call with some faults corrected, and how the corrections got there."""

    call: RecordedCall
    descriptions: list[str] = field(default_factory=list)
    rerun: list[Step] = field(default_factory=list)
    assumed: list[Step] = field(default_factory=list)
    blocked: Step | None = None
    """An operation that let nothing through, and so would not have let the correction through."""


class Corrector:
    def __init__(
        self, trace: Trace, diagnosis: Diagnosis, grounds: Grounds, call: RecordedCall, client: ModelClient
    ) -> None:
        self._trace, self._diagnosis, self._grounds, self._call, self._client = trace, diagnosis, grounds, call, client
        self._turn, self._memories = grounds.turn, grounds.recalled

    def correct(self, faults: Sequence[Fault], sample: int) -> Corrected:
        corrected = Corrected(self._call)
        repaired = {fault.operation for fault in faults}
        # Of two faults that lost the same text, the first brings it and the second only lets it pass.
        upstream = [fault for fault in reversed(faults) if fault.error_type != "response"]
        lost = {part.before: part for fault in upstream for part in self._parts(fault) if part.before}
        lines = [self._restore(corrected, fault, before, repaired, sample) for before, fault in lost.items()]
        if misread := [fault for fault in faults if fault.error_type == "response"]:
            self._narrow(corrected, misread, lines)
        return corrected

    def _parts(self, fault: Fault) -> list[Fault]:
        """The fault once for each text that it lost: one search may miss several parts of a list."""
        here = [
            path for path in self._diagnosis.paths if (path.fate, path.operation) == (fault.error_type, fault.operation)
        ]
        losses = [path.hops[-1] for path in here if path.hops and not path.hops[-1].carried]
        return [fault, *(fault.model_copy(update={"before": hop.before, "after": hop.after}) for hop in losses)]

    def _restore(
        self, corrected: Corrected, fault: Fault, before: Excerpt, repaired: Collection[str | None], sample: int
    ) -> str:
        change = self._first_change(fault, before)
        line = change.line
        corrected.descriptions.append(f"{'Put back' if change.swaps else 'Added'}: {line}")
        route = self._route(fault)
        for source, step, output in route:
            rewritten = None
            if step.id not in repaired and len(corrected.rerun) < MOST_RERUNS:
                rewritten = self._rerun(step, source, output, change, sample)
            if rewritten:
                corrected.rerun.append(step)
            elif not (step.kind == "update" and is_window(source) and is_window(output)):  # There is one a turn.
                corrected.assumed.append(step)
            change = rewritten or change
        # A window or a summary goes to the prompt by itself. Any other memory has to be found first.
        searched = not route or any(step.kind == "retrieve" for _, step, _ in route)
        blocked = self._blocked() if searched else None
        if blocked and blocked.id not in repaired and fault.error_type != "retrieval":
            corrected.blocked = blocked
            corrected.assumed = [step for step in corrected.assumed if step not in self._grounds.steps]
            return line
        if not route:
            corrected.assumed += [step for step in self._grounds.steps[:-1] if step.id not in repaired]
        corrected.call = change.applied(corrected.call, [node.text for node in self._memories])
        return line

    def _first_change(self, fault: Fault, before: Excerpt) -> Change:
        node = self._trace.node(before.variable)
        line = node.text if node.size <= WHOLE_MEMORY and not is_window(node) else before.text
        if node.kind == "message":
            # The extractor knew who spoke and when, without which "I" and "yesterday" mean nothing.
            day = f" on {node.time.day} {node.time:%B %Y}" if node.time else ""
            line = f"{node.speaker or 'Someone'} said{day}: {line}{_dates_in(line, node)}"
        # Undoing an update would take with it whatever other needed fact the update brought.
        if fault.error_type == "update" and fault.after and len(self._diagnosis.paths) <= 1:
            written = self._trace.node(fault.after.variable)
            if written.kind == "memory" and written.attributes.get("role") not in ("window", "summary"):
                return Change(line, ((written.text, line),))
        return Change(line)

    @cached_property
    def _graph(self) -> nx.DiGraph:
        def passes_on(step: Step) -> bool:
            # An extractor or an earlier reply that was shown a memory does not carry it.
            return step is self._turn.generate or step.kind not in ("extract", "generate", "judge")

        return ancestry(self._trace, [self._trace.node(self._diagnosis.answer)], passes_on)

    def _route(self, fault: Fault) -> list[tuple[Node, Step, Node]]:
        """Each step from the faulty output to the prompt, with what it read and wrote. Empty if there is no way."""
        start = self._trace.node(fault.after.variable) if fault.after else None
        if start is None or start not in self._graph:
            return []
        path = nx.shortest_path(self._graph, start, self._trace.node(self._diagnosis.answer))
        hops = zip(pairwise(path[::2]), path[1::2], strict=True)
        return [(source, step, output) for (source, output), step in hops if step is not self._turn.generate]

    def _blocked(self) -> Step | None:
        searches = self._turn.retrievals
        if searches and all(step.status in ("failed", "skipped") for step in searches):
            return searches[-1]
        if searches and all(map(self._turn.is_late, searches)):
            return searches[-1]
        if self._memories and not any(map(self._grounds.shows, self._memories)):
            return self._turn.assemble
        return None

    def _rerun(self, step: Step, source: Node, output: Node, change: Change, sample: int) -> Change | None:
        """What a recorded rewrite makes of the change. None if it was no model call, or its output is not its reply."""
        if step.kind not in ("update", "summarize"):
            return None
        call, reply = RecordedCall.of(step.attributes.get("request")), step.attributes.get("reply")
        if call is None or not isinstance(reply, str):
            return None
        used = {place: text for place, text in _texts(reply).items() if len(text) > 3 and text in output.text}
        if not used:
            return None
        again = _texts(change.applied(call, [source.text]).run(self._client, sample).text)
        if not used.keys() <= again.keys():
            return None
        swaps = tuple((text, again[place]) for place, text in used.items())
        return Change("\n".join(new for _, new in swaps), swaps)

    def _narrow(self, corrected: Corrected, faults: Sequence[Fault], restored: Sequence[str]) -> None:
        """Leaves in the prompt only the memories that give a needed fact."""
        hops = [hop for path in self._diagnosis.paths for hop in path.hops]
        excerpts = [*(hop.after for hop in hops if hop.carried), *(fault.before for fault in faults)]
        carriers = [excerpt.text for excerpt in excerpts if excerpt and excerpt.kind != "answer"]
        rivals = [
            node.text
            for node in self._memories
            if corrected.call.holds(node.text)
            and not any(contains(node.text, text) or contains(text, node.text) for text in [*carriers, *restored])
        ]
        if rivals:
            corrected.call = corrected.call.without(rivals)
            corrected.descriptions.append(f"Took the other memories ({len(rivals)}) out of the prompt.")
            return
        for fault in faults:
            if fault.before and contains(self._grounds.prompt, fault.before.text):
                corrected.call = corrected.call.with_line(fault.before.text)
                corrected.descriptions.append(f"Repeated at the top of the prompt: {fault.before.text}")


def _dates_in(text: str, message: Node) -> str:
    """What "yesterday" and the like stand for, as a correct extraction would have worked out."""
    notes = []
    for mention in mentions(text, message.time.date()) if message.time else ():
        first, last = (f"{day.day} {day:%B %Y}" for day in (mention.period.first, mention.period.last))
        if mention.relative:
            words = with_digits(text)[mention.start : mention.end]
            notes.append(f" ({words}: {first})" if first == last else f" ({words}: {first} to {last})")
    return "".join(notes)


def _texts(reply: str) -> dict[tuple[object, ...], str]:
    """The strings of a JSON reply by their place in it, or a plain reply whole."""
    try:
        return dict(_leaves(json.loads(reply.strip().removeprefix("```json").strip("`")), ()))
    except ValueError:
        return {(): reply.strip()}


def _leaves(value: object, place: tuple[object, ...]) -> Iterator[tuple[tuple[object, ...], str]]:
    if isinstance(value, str):
        yield place, value
    elif isinstance(value, dict | list):
        for name, inner in value.items() if isinstance(value, dict) else enumerate(value):
            yield from _leaves(inner, (*place, name))
