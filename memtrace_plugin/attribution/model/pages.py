"""The trace as text for a model that searches it: short names, short entries, and nothing beyond the case's reach."""

from __future__ import annotations

import math
from collections.abc import Iterable, Sequence

from memtrace_plugin.attribution.diagnosis import Diagnosis, Excerpt
from memtrace_plugin.attribution.model.prompts import as_data
from memtrace_plugin.attribution.provenance.grounds import grounds_of
from memtrace_plugin.attribution.text.sentences import best_stretch
from memtrace_plugin.attribution.text.words import terms
from memtrace_plugin.graph.view import Node, Step
from memtrace_plugin.store.trace import Trace
from memtrace_plugin.terminal import when

PAGE_SIZE = 4_000
"""Characters in one result."""
GLIMPSE = 240
_LISTED = 6


class BadMove(Exception):
    """The model asked for something that is not there. It is told so, and moves again."""


class Pages:
    def __init__(self, trace: Trace, diagnosis: Diagnosis) -> None:
        self.trace = trace
        self.answer = trace.node(diagnosis.answer)
        grounds = grounds_of(trace, self.answer)
        self.generate, self.scopes = grounds.turn.generate, grounds.turn.scopes
        self.last_steps = grounds.steps
        """The operations that made the answer."""
        self._words = set(terms(f"{diagnosis.question} {diagnosis.expected}"))
        self._names: dict[Node | Step, str] = {}
        self._named: dict[str, Node | Step] = {}

    def is_open(self, record: Node | Step) -> bool:
        """Whether it is this person's, and for an operation, whether it came before the answer."""
        if record.scope not in self.scopes or record.experiment != self.answer.experiment:
            return False
        if isinstance(record, Node) or self.generate is None or record in self.last_steps:
            return True
        return self.trace.precedes(record, self.generate)

    def name(self, record: Node | Step) -> str:
        """A recorded id costs twenty tokens and is easily miscopied. Only what has been shown has a name."""
        if record not in self._names:
            name = f"{'v' if isinstance(record, Node) else 'o'}{len(self._names) + 1}"
            self._names[record], self._named[name] = name, record
        return self._names[record]

    def find(self, names: Sequence[str]) -> list[Node | Step]:
        try:
            return [self._named[name.strip().lower()] for name in names]
        except KeyError as error:
            raise BadMove(f"Nothing that you were shown is named {as_data(error.args[0][:40])}.") from None

    def step(self, names: Sequence[str]) -> Step:
        for record in self.find(names):
            if isinstance(record, Step):
                return record
        raise BadMove('"ids" must name an operation, such as o7.')

    def relevance(self, text: str) -> int:
        return len(self._words.intersection(terms(text)))

    def excerpt(self, node: Node) -> Excerpt:
        text = best_stretch(node.text, self.relevance)
        return Excerpt(variable=node.id, kind=node.kind, text=text, key=node.key, speaker=node.speaker, time=node.time)

    def variable(self, node: Node, text: str | None = None) -> str:
        """One line: the variable's name, and `text` or the words of it that bear most on the question."""
        if not self.is_open(node):
            return f"a {node.kind} of another person"
        shown = best_stretch(node.text if text is None else text, self.relevance, GLIMPSE)
        said = f" by {as_data(node.speaker[:60])} {when(node.time)}" if node.speaker else ""
        part = f" (of {node.size:,} characters)" if shown != node.text else ""
        return f"{self.name(node)} {node.kind}{said}: {as_data(shown)}{part}"

    def heading(self, step: Step) -> str:
        parts = [self.name(step), step.kind, as_data(step.name[:80]) if step.name else "", when(step.time)]
        if step.status != "ok":
            parts += [step.status, as_data(step.error[:GLIMPSE]) if step.error else ""]
        if step is self.generate:
            parts.append("(wrote the wrong answer)")
        return " ".join(filter(None, parts))

    def operation(self, step: Step, *, first: Node | None = None) -> str:
        """An operation with its inputs and outputs. Of many, those that bear most on the question."""
        lines = [self.heading(step)]
        for label, names in (("read", step.inputs), ("wrote", step.outputs), ("removed", step.retires)):
            nodes = self.trace.nodes(names)
            best = sorted(nodes, key=lambda node: (node is not first, -self.relevance(node.text)))[:_LISTED]
            lines += [f"  {label} {self.variable(node)}" for node in nodes if node in best]
            if len(nodes) > len(best):
                lines.append(f"  {label} {len(nodes) - len(best)} more")
        return "\n".join(lines)

    def view(self, names: Sequence[str], words: str, page: int) -> str:
        """A variable's whole text, or all of an operation's variables; with `words`, the lines that hold them."""
        if not names:
            raise BadMove('"ids" must name what to view.')
        record = self.find(names[:1])[0]
        if isinstance(record, Step):
            sides = (("read", record.inputs), ("wrote", record.outputs), ("removed", record.retires))
            lines = [f"{side} {self.variable(node)}" for side, ids in sides for node in self.trace.nodes(ids)]
            return paged(self.heading(record), matching(lines, words), page)
        size = PAGE_SIZE // 4
        whole = matching(record.text.splitlines(), words)
        pieces = [as_data(line[start : start + size]) for line in whole for start in range(0, len(line), size)]
        return paged(f"{self.name(record)} {record.kind}", pieces, page)


def alternatives(words: str) -> list[str]:
    """Plain text between bars. A pattern that a model wrote could take for ever to match."""
    return [word.strip().casefold() for word in words.split("|") if word.strip()]


def matching(lines: Iterable[str], words: str) -> list[str]:
    wanted = alternatives(words)
    return [line for line in lines if not wanted or any(word in line.casefold() for word in wanted)]


def paged(title: str, entries: Sequence[str], page: int) -> str:
    pages: list[list[str]] = []
    room = -math.inf
    for entry in entries:
        if len(entry) > room:
            pages.append([])
            room = PAGE_SIZE
        pages[-1].append(entry)
        room -= len(entry)
    if not pages:
        return f"{title}: nothing."
    page = min(max(page, 1), len(pages))
    return "\n".join([f"{title}, page {page} of {len(pages)}:" if len(pages) > 1 else f"{title}:", *pages[page - 1]])
