"""The graph in a store, read lazily. A `Trace` keeps what it has loaded, so make a new one to see new records."""

from collections.abc import Collection, Iterable, Iterator
from contextlib import contextmanager
from datetime import datetime
from functools import cmp_to_key
from itertools import pairwise
from typing import Any, NamedTuple

from sqlalchemy import Select, Table, case, func, literal_column, or_, select

from memtrace_plugin.errors import InputError
from memtrace_plugin.graph import order
from memtrace_plugin.graph.kinds import Liveness
from memtrace_plugin.graph.schema import Gap
from memtrace_plugin.graph.times import restore
from memtrace_plugin.graph.view import EVERYTHING, Node, Selection, Step
from memtrace_plugin.store import notes
from memtrace_plugin.store.loading import IS_WRITTEN, NODES, VALUES, Loader
from memtrace_plugin.store.opening import Store, open_store
from memtrace_plugin.store.selecting import selected
from memtrace_plugin.store.tables import aliases, operations, variables
from memtrace_plugin.store.values import clean_name

# A literal, since only that lets the planner use the partial index.
_IS_ANSWER = variables.c.kind == literal_column("'answer'")
_QUESTION_SEARCH = 12


class ScopeSummary(NamedTuple):
    scope: str | None
    experiment: str | None
    messages: int
    memories: int
    answers: int
    first: datetime | None
    last: datetime | None


def _page(
    statement: Select[Any],
    table: Table,
    kinds: Collection[str],
    after: int,
    before: int,
    newest: bool,
    limit: int | None,
    offset: int,
) -> Select[Any]:
    if kinds:
        statement = statement.where(table.c.kind.in_(sorted(kinds)))
    if after:
        statement = statement.where(table.c.position > after)
    if before:
        statement = statement.where(table.c.position < before)
    position = table.c.position
    return statement.order_by(position.desc() if newest else position).limit(limit).offset(offset or None)


class Trace(Loader):
    def __init__(self, store: Store) -> None:
        super().__init__(store)
        self._versions: dict[tuple[object, ...], list[Node]] = {}
        self._successors: dict[str, Node] = {}

    precedes = staticmethod(order.precedes)

    def refuse_empty(self) -> None:
        if not self.find_nodes(limit=1) and not self.find_steps(limit=1):
            raise InputError(f"The trace at {self.store.location} is empty: `memtrace doctor` says why that may be.")

    def node(self, name: str) -> Node:
        if found := self.nodes([name]):
            return found[0]
        raise InputError(f"The trace has no variable {name!r}: find its id with `memtrace search`.")

    def step(self, name: str) -> Step:
        if found := self.steps([name]):
            return found[0]
        raise InputError(f"The trace has no operation {name!r}: take its id from `memtrace why` or a diagnosis.")

    def inputs(self, step: Step) -> list[Node]:
        return self.nodes(step.inputs)

    def outputs(self, step: Step) -> list[Node]:
        return self.nodes(step.outputs)

    def producer(self, name: str) -> Step | None:
        return self.producers([name]).get(name)

    def producers(self, ids: Iterable[str]) -> dict[str, Step]:
        """The operation that wrote each variable. Roots are left out."""
        written = {node.id: node.producer for node in self.nodes(ids) if node.producer}
        steps = {step.id: step for step in self.steps(written.values())}
        return {name: steps[producer] for name, producer in written.items() if producer in steps}

    def consumers(self, name: str) -> list[Step]:
        return self.consumers_of([name])[name]

    def some_consumers(self, name: str, limit: int) -> list[Step]:
        """Up to `limit` of them, without loading the rest: a template may have millions."""
        node = self.node(name)
        names = [name, *(twin.id for twin in (self.twins(node) if node.producer else ()) if not twin.producer)]
        return [step for step in self.steps_naming(names, limit) if name in step.inputs or name in step.retires]

    def consumers_of(self, ids: Iterable[str]) -> dict[str, list[Step]]:
        """The operations that read or retired each variable, in order."""
        wanted = list(ids)
        return {name: [] for name in wanted} | self.users(self.nodes(wanted))

    def children(self, name: str) -> list[Step]:
        return self.steps_where(select(operations).where(operations.c.parent == name).order_by(operations.c.position))

    def versions(self, node: Node) -> list[Node]:
        """Every version of this memory, oldest first. Hits of unknown origin count; hits that join a write do not."""
        if node.key is None:
            return [node]
        identity = (node.key, node.scope, node.experiment, node.space, node.kind)
        if identity not in self._versions:
            family = self.family(node.key, node.scope)
            same = [each for each in family if (each.experiment, each.space, each.kind) == identity[2:]]
            self._load_twins(each for each in same if not each.producer)
            roots = [
                each for each in same if not each.producer and (not self.writes_of(each) or self.consumers(each.id))
            ]
            found = self._versions[identity] = roots + self._in_write_order([each for each in same if each.producer])
            self._successors.update((old.id, new) for old, new in pairwise(found))
        return self._versions[identity]

    def _in_write_order(self, written: list[Node]) -> list[Node]:
        producers = self.producers(node.id for node in written)
        by_clock = cmp_to_key(order.compare)
        waiting = {node.id: node for node in sorted(written, key=lambda node: by_clock(producers[node.id]))}
        ordered = []
        # Lineage outranks the clock: a version comes after any that its writer read.
        for name in list(waiting):
            stack = [waiting.pop(name)] if name in waiting else []
            while stack:
                read = next((each for each in producers[stack[-1].id].inputs if each in waiting), None)
                if read is None:
                    ordered.append(stack.pop())
                else:
                    stack.append(waiting.pop(read))
        return ordered

    def ended_by(self, node: Node) -> Step | None:
        """The operation that retired this version or wrote the next one; None while it is live."""
        enders = [
            step
            for step in self.consumers(node.id)
            if node.id in step.retires
            or (node.key is not None and any((new.key, new.kind) == (node.key, node.kind) for new in self.outputs(step)
                                             if new.space == node.space))
        ]  # fmt: skip
        self.versions(node)
        successor = self._successors.get(node.id)
        while successor and not successor.producer:
            successor = self._successors.get(successor.id)
        if successor and (step := self.producer(successor.id)):
            enders.append(step)
        return min(enders, key=cmp_to_key(order.compare), default=None)

    def liveness(self, node: Node, step: Step) -> Liveness:
        """Whether `step` could have found this version: live, possibly (a write overlapped), unwritten or ended."""
        if node.id in step.inputs:
            return "live"
        writer, ender = self.producer(node.id), self.ended_by(node)
        if ender and not order.overlap(ender, step) and order.precedes(ender, step):
            return "ended"
        if writer and not order.overlap(writer, step) and not order.precedes(writer, step):
            return "unwritten"
        return "possibly" if any(each and order.overlap(each, step) for each in (writer, ender)) else "live"

    def find_nodes(
        self,
        selection: Selection = EVERYTHING,
        kinds: Collection[str] = (),
        *,
        shared: bool = False,
        key: str | None = None,
        after: int = 0,
        before: int = 0,
        newest: bool = False,
        limit: int | None = None,
        offset: int = 0,
    ) -> list[Node]:
        """Variables in order of arrival, between the positions `after` and `before`. With `shared`, those of no scope.

        Hits are among them: `writes_of` tells a hit that joins a write from a root.
        """
        statement = NODES.where(*selected(variables, selection))
        if shared:
            statement = statement.where(variables.c.scope.is_(None))
        if key is not None:
            statement = statement.where(variables.c.key == clean_name(key))
        return self.nodes_where(_page(statement, variables, kinds, after, before, newest, limit, offset))

    def find_steps(
        self,
        selection: Selection = EVERYTHING,
        kinds: Collection[str] = (),
        *,
        shared: bool = False,
        statuses: Collection[str] = (),
        after: int = 0,
        before: int = 0,
        newest: bool = False,
        limit: int | None = None,
        offset: int = 0,
    ) -> list[Step]:
        """Operations, as `find_nodes` gives variables."""
        statement = select(operations).where(*selected(operations, selection))
        if shared:
            statement = statement.where(operations.c.scope.is_(None))
        if statuses:
            statement = statement.where(operations.c.status.in_(sorted(statuses)))
        return self.steps_where(_page(statement, operations, kinds, after, before, newest, limit, offset))

    def answers(
        self, selection: Selection = EVERYTHING, *, newest: bool = False, limit: int | None = None, offset: int = 0
    ) -> list[Node]:
        """Answers by time, oldest first unless `newest`. A later prompt's read of an answer is not one."""
        time, position = variables.c.time, variables.c.position
        given = or_(variables.c.key.is_(None), time.is_not(None), IS_WRITTEN)
        ordering = (time.desc().nulls_last(), position.desc()) if newest else (time.asc().nulls_first(), position.asc())
        statement = NODES.where(_IS_ANSWER, given, *selected(variables, selection))
        return self.nodes_where(statement.order_by(*ordering).limit(limit).offset(offset or None))

    def answer(self, reference: str, selection: Selection = EVERYTHING) -> Node:
        """The answer with this id, host's reply id or unique prefix of either, or `last`."""
        if reference == "last":
            if found := self.answers(selection, newest=True, limit=1):
                return found[0]
            where = "this selection" if selection != EVERYTHING else str(self.store.location)
            raise InputError(f"No answer is recorded in {where}: `memtrace doctor` says why a trace may be empty.")
        return self.resolve(reference, ["answer"], selection)

    def resolve(self, reference: str, kinds: Collection[str] = (), selection: Selection = EVERYTHING) -> Node:
        """The variable with this id or key, or a unique prefix of either. A key gives its latest version."""
        reference = clean_name(reference.strip())
        narrowed = NODES.where(*selected(variables, selection))
        if kinds:
            narrowed = narrowed.where(variables.c.kind.in_(sorted(kinds)))
        what = " or ".join(sorted(kinds)) or "variable"
        lister = "memtrace answers" if what == "answer" else "memtrace search"
        columns = (variables.c.id, variables.c.key)
        tests = [column == reference for column in columns]
        tests.append(or_(*(func.substr(column, 1, len(reference)) == reference for column in columns)))
        for number, test in enumerate(tests if reference else []):
            found = self.nodes_where(narrowed.where(test).order_by(variables.c.position).limit(1000))
            if number == 0 and found:
                return next(iter(self.writes_of(found[0])), found[0])
            found = [node for node in found if not self.writes_of(node)]
            by_id = number == 2 and any(node.id.startswith(reference) for node in found)
            distinct = {node.id if by_id else (node.key, node.scope, node.experiment, node.space) for node in found}
            if len(distinct) > 1:
                examples = ", ".join(node.id for node in found[:3])
                raise InputError(f"{reference!r} fits more than one {what} ({examples}...): give a whole id.")
            if found:
                return found[0] if by_id else self.versions(found[0])[-1]
        raise InputError(f"No {what} has the id {reference!r}: `{lister}` lists them.")

    def question(self, answer: Node) -> Node | None:
        """What an answer answers: the variable that it names, else its nearest query, else its nearest message."""
        if isinstance(named := answer.attributes.get("question"), str) and (found := self.nodes([named])):
            return found[0]
        frontier, message = [answer], None
        for _ in range(_QUESTION_SEARCH):
            steps = self.producers(node.id for node in frontier if node.kind != "memory").values()
            frontier = self.nodes(name for step in steps for name in step.inputs)
            if queries := [node for node in frontier if node.kind == "query"]:
                return queries[0]
            said = [
                node for node in frontier if node.kind == "message" and node.attributes.get("role", "user") == "user"
            ]
            message = message or (said[-1] if said else None)
        return message

    def scopes(self, selection: Selection = EVERYTHING) -> list[ScopeSummary]:
        column = variables.c
        counts = [
            func.count(case((column.kind == kind, func.coalesce(column.key, column.id))).distinct())
            for kind in ("message", "memory", "answer")
        ]
        statement = select(
            column.scope,
            column.experiment,
            *counts,
            func.min(column.time),
            func.max(column.time),
            func.max(column.utc_offset),
        )
        rows = self.store.query(
            statement.where(*selected(variables, selection)).group_by(column.scope, column.experiment)
        )
        found = [ScopeSummary._make((*row[:5], restore(row[5], row[7]), restore(row[6], row[7]))) for row in rows]
        return sorted(found, key=lambda summary: (summary.experiment or "", summary.scope or ""))

    def linked_scopes(self, scope: str | None, experiment: str | None = None) -> set[str]:
        """The other scopes that share one of the host's session or user ids with this one."""
        if scope is None:
            return set()
        here = aliases.c.experiment == (experiment or "")
        own = {row.alias for row in self.store.query(select(aliases.c.alias).where(here, aliases.c.scope == scope))}
        sharing = self._among(select(aliases.c.scope).where(here, aliases.c.alias.in_(VALUES)), {scope, *own})
        named = self._among(
            select(variables.c.scope)
            .where(variables.c.scope.in_(VALUES), variables.c.experiment == experiment)
            .distinct(),
            own - {scope},
        )
        return {row.scope for row in (*sharing, *named)} - {scope}

    def gaps(self, scope: str | None, experiment: str | None = None) -> list[Gap]:
        """The gaps that may touch this scope."""
        return notes.gaps(self.store, scope, experiment)


@contextmanager
def open_trace() -> Iterator[Trace]:
    """The trace at MEMTRACE_STORE, for a command that has nothing to say of an empty one."""
    with open_store() as store:
        trace = Trace(store)
        trace.refuse_empty()
        yield trace
