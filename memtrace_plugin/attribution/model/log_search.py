"""The MemTrace paper's second method: every operation in one log, in order of time, searched as with grep."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator, Sequence
from functools import cmp_to_key

from memtrace_plugin.attribution.model.investigation import Move
from memtrace_plugin.attribution.model.pages import BadMove, Pages, alternatives, matching, paged
from memtrace_plugin.attribution.model.prompts import as_data
from memtrace_plugin.graph import order
from memtrace_plugin.graph.view import Node, Selection, Step

_AROUND = 2
_LINES_PER_HIT = 3


class LogSearch:
    name = "search"
    actions: tuple[str, ...] = ("grep", "log")

    def __init__(self, pages: Pages, evidence: Sequence[Node]) -> None:
        self._pages, self._evidence = pages, evidence
        trace, experiment = pages.trace, pages.answer.experiment
        found = [
            step
            for scope in pages.scopes
            for step in trace.find_steps(Selection(scope, experiment), shared=scope is None)
        ]
        self._log = sorted(filter(pages.is_open, found), key=cmp_to_key(order.compare))

    def overview(self) -> str:
        kinds = ", ".join(f"{count} {kind}" for kind, count in Counter(step.kind for step in self._log).items())
        lines = [f"The log has {len(self._log)} operations: {kinds}.", "Those that made the answer:"]
        lines += [self._pages.heading(step) for step in self._pages.last_steps if self._pages.is_open(step)]
        if self._evidence:
            lines += ["The fact was said in:", *map(self._pages.variable, self._evidence)]
        return "\n".join(lines)

    def start(self) -> str:
        steps = [step for step in self._pages.last_steps if self._pages.is_open(step)]
        return paged("The end of the log", [self._pages.operation(step) for step in steps], 1)

    def act(self, move: Move) -> str:
        if move.action == "log":
            step = self._pages.step(move.ids)
            at = self._log.index(step)
            window = self._log[max(0, at - _AROUND) : at + _AROUND + 1]
            return paged(f"Around {self._pages.name(step)}", list(map(self._pages.operation, window)), move.page)
        if not alternatives(move.words):
            raise BadMove('"words" must say what to look for.')
        hits = [hit for step in self._log if (hit := self._hit(step, move.words))]
        return paged(f"Operations that hold {as_data(move.words[:200])}", hits, move.page)

    def _hit(self, step: Step, words: str) -> str:
        # Other questions' searches and prompts repeat the same memories, and would bury the writes.
        if step.kind in ("retrieve", "assemble", "generate", "judge") and step not in self._pages.last_steps:
            return ""
        read, wrote = (dict(self._lines(ids, words)) for ids in ((*step.inputs, *step.retires), step.outputs))
        # A line that a long text only hands on is no event, or a window would match at each of its versions.
        passed = {line for line in read.keys() & wrote.keys() if read[line].key and read[line].key == wrote[line].key}
        lines = [
            f"  {side} {self._pages.variable(node, line)}"
            for side, found in (("read", read), ("wrote", wrote))
            for line, node in [item for item in found.items() if item[0] not in passed][:_LINES_PER_HIT]
        ]
        return "\n".join([self._pages.heading(step), *lines]) if lines or matching([step.error or ""], words) else ""

    def _lines(self, ids: Sequence[str], words: str) -> Iterator[tuple[str, Node]]:
        for node in filter(self._pages.is_open, self._pages.trace.nodes(ids)):
            if matching([node.text], words):
                yield from ((line, node) for line in matching(node.text.splitlines(), words))
