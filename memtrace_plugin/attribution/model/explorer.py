"""Iterative subgraph search, after the MemTrace paper: forward from the evidence, one variable at a time."""

from __future__ import annotations

from collections.abc import Sequence

from memtrace_plugin.attribution.model.investigation import Move
from memtrace_plugin.attribution.model.pages import BadMove, Pages, paged
from memtrace_plugin.attribution.turn import is_window
from memtrace_plugin.graph.view import Node, Step

FRONTIER = 16


class Explorer:
    name = "explore"
    actions: tuple[str, ...] = ("next", "page")

    def __init__(self, pages: Pages, starts: Sequence[Node], suspects: Sequence[Step] = ()) -> None:
        self._pages = pages
        self._suspects = [step for step in suspects if pages.is_open(step)]
        self._frontier = [node for node in dict.fromkeys(starts) if pages.is_open(node)][:FRONTIER]
        self._explored: list[Node] = []
        self._shown: set[Step] = set()
        self._entries: list[str] = []

    def overview(self) -> str:
        steps = "\n".join(self._pages.heading(step) for step in self._pages.last_steps if self._pages.is_open(step))
        waiting = "\n".join(self._pages.variable(node) for node in self._frontier)
        parts = [f"The operations that made the answer:\n{steps}", f"The frontier:\n{waiting or 'empty'}"]
        if self._suspects:
            parts.append("\n".join(["The likeliest to be at fault:", *map(self._pages.heading, self._suspects)]))
        return "\n\n".join(parts)

    def start(self) -> str:
        return self._advance()

    def act(self, move: Move) -> str:
        if move.action == "page":
            return self._page(move.page)
        if not self._frontier and not move.ids:
            raise BadMove("The frontier is empty: add a variable, or give your verdict.")
        records = self._pages.find(move.ids)
        known = {*self._frontier, *self._explored}
        new = [node for node in dict.fromkeys(records) if isinstance(node, Node) and node not in known]
        if len(self._frontier) + len(new) > FRONTIER:
            raise BadMove(f"The frontier holds {FRONTIER} variables, so it has room for fewer than you named.")
        self._frontier += new
        return self._advance()

    def _advance(self) -> str:
        if not self._frontier:
            return "The frontier is empty."
        node = min(self._frontier, key=lambda node: node.position)
        self._frontier.remove(node)
        self._explored.append(node)
        trace = self._pages.trace
        last = self._unchanged_until(node)
        around = dict.fromkeys([trace.producer(node.id), *trace.consumers(last.id), trace.ended_by(last)])
        steps = [step for step in around if step and self._pages.is_open(step)]
        # Every other question's search that found this memory reads it too, and has no bearing on this answer.
        steps = [step for step in steps if step.kind not in ("retrieve", "assemble") or step in self._pages.last_steps]
        self._entries = [
            f"{self._pages.heading(step)} (shown before)"
            if step in self._shown
            else self._pages.operation(step, first=last)
            for step in steps
        ]
        self._shown.update(steps)
        if last.kind == "memory" and not any(last.id in step.inputs for step in self._pages.last_steps):
            self._entries.append("No operation that made the answer read it.")
        return self._page(1)

    def _page(self, number: int) -> str:
        if not self._explored:
            raise BadMove("There is no current variable.")
        return paged(f"Now at {self._pages.variable(self._explored[-1])}\nIts operations", self._entries, number)

    def _unchanged_until(self, node: Node) -> Node:
        """Skips the versions of a window that only add to it, which would take a move each."""
        if not is_window(node):
            return node
        trace = self._pages.trace
        versions = trace.versions(node)
        lines = set(node.text.splitlines())
        most = max(map(self._pages.relevance, lines), default=0)
        watched = [line for line in lines if self._pages.relevance(line) == most]
        for later in versions[versions.index(node) + 1 :] if node in versions else ():
            writer = trace.producer(later.id)
            if not (writer and self._pages.is_open(writer) and all(line in later.text for line in watched)):
                break
            node = later
        return node
