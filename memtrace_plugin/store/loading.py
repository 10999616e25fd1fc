"""Variables and operations by id, loaded in batches and kept, with each hit joined to its write."""

import json
from collections import defaultdict
from collections.abc import Iterable
from functools import cmp_to_key, partial
from typing import Any

from sqlalchemy import Select, and_, bindparam, select

from memtrace_plugin.graph import order
from memtrace_plugin.graph.times import restore
from memtrace_plugin.graph.view import Node, Step
from memtrace_plugin.store import texts
from memtrace_plugin.store.database import in_groups
from memtrace_plugin.store.opening import Store
from memtrace_plugin.store.rows import READ, RETIRED, WRITTEN
from memtrace_plugin.store.tables import edges, operations, variables
from memtrace_plugin.store.tables import texts as text_table

VALUES: Any = bindparam("values", expanding=True)
_PRODUCER = select(edges.c.operation).where(edges.c.variable == variables.c.id, edges.c.role == WRITTEN).limit(1)
IS_WRITTEN = _PRODUCER.exists()
# A short text comes with its row; a long one waits until it is asked for.
NODES = select(variables, _PRODUCER.scalar_subquery(), text_table.c.body).outerjoin(
    text_table,
    and_(variables.c.size <= texts.WHOLE, text_table.c.digest == variables.c.digest, text_table.c.branch == 0),
)
_NODES_BY_ID = NODES.where(variables.c.id.in_(VALUES))
# The key only filters, which `|| ''` tells the planner: one key, such as "profile", may be every user's.
_KEYED_BY_DIGEST = NODES.where(
    variables.c.digest.in_(VALUES),
    variables.c.key.is_not(None),
    (variables.c.key + "").in_(bindparam("keys", expanding=True)),
)
_STEPS_BY_ID = select(operations).where(operations.c.id.in_(VALUES))
_EDGES_OUT = select(edges).where(edges.c.variable.in_(VALUES))
_LINEAGE_SEARCH = 200


class Loader:
    """The part of `Trace` that talks to the tables."""

    def __init__(self, store: Store) -> None:
        self.store = store
        self._nodes: dict[str, Node] = {}
        self._steps: dict[str, Step] = {}
        self._unjoined: dict[str, Step] = {}
        self._keyed: dict[tuple[bytes, str | None], list[Node]] = {}
        self._families: dict[tuple[str, str | None], list[Node]] = {}
        self._users: dict[str, list[Step]] = {}
        self._pieces: dict[bytes, texts.Piece] = {}

    def nodes(self, ids: Iterable[str]) -> list[Node]:
        """The variables, in the order asked, each once. One that the store lacks is left out."""
        wanted = dict.fromkeys(ids)
        if missing := [name for name in wanted if name not in self._nodes]:
            self._keep_nodes(self._among(_NODES_BY_ID, missing))
        return [self._nodes[name] for name in wanted if name in self._nodes]

    def steps(self, ids: Iterable[str]) -> list[Step]:
        """The operations, in the order asked, each once. One that the store lacks is left out."""
        wanted = dict.fromkeys(ids)
        if missing := [name for name in wanted if name not in self._steps]:
            self._join(self._recorded_steps(missing))
        return [self._steps[name] for name in wanted if name in self._steps]

    def nodes_where(self, statement: Select[Any]) -> list[Node]:
        """The variables that a narrowing of `NODES` selects."""
        return self._keep_nodes(self.store.query(statement))

    def steps_where(self, statement: Select[Any]) -> list[Step]:
        """The operations that a narrowing of `select(operations)` selects."""
        return self.steps(step.id for step in self._keep_steps(self.store.query(statement)))

    def _among(self, statement: Select[Any], values: Iterable[object]) -> list[Any]:
        return [row for group in in_groups(values) for row in self.store.query(statement, {"values": group})]

    def _text(self, digest: bytes) -> str:
        return texts.load(self.store.database, digest, self._pieces)

    def _attributes(self, inline: str | None, digest: bytes | None) -> dict[str, Any]:
        details = self._text(digest) if digest else inline
        return dict(json.loads(details).get("attributes", {})) if details and details != texts.MISSING else {}

    def _keep_nodes(self, rows: Iterable[Any]) -> list[Node]:
        kept = []
        for row in rows:
            position, name, kind, scope, experiment, space, time, offset, details, details_digest, *rest = row
            if name not in self._nodes:
                key, speaker, digest, size, producer, body = rest
                self._nodes[name] = Node(
                    name, kind, scope, experiment, restore(time, offset), key, space, speaker, producer, size, position,
                    digest, partial(self._text, digest) if body is None else body.decode,
                    partial(self._attributes, details, details_digest),
                )  # fmt: skip
            kept.append(self._nodes[name])
        return kept

    def _keep_steps(self, rows: Iterable[Any]) -> list[Step]:
        kept = []
        for row in rows:
            position, name, kind, scope, experiment, space, time, offset, details, details_digest, *rest = row
            if name not in self._unjoined:
                title, status, error, parent, run, started, ended, links, file = rest
                inputs, outputs, retires = map(tuple, json.loads(links))
                self._unjoined[name] = Step(
                    name, kind, title, status, error, scope, experiment, space, restore(time, offset), restore(started),
                    restore(ended), parent, run, run or file, inputs, outputs, retires, position,
                    partial(self._attributes, details, details_digest),
                )  # fmt: skip
            kept.append(self._unjoined[name])
        return kept

    def _recorded_steps(self, ids: Iterable[str]) -> list[Step]:
        """Operations whose inputs may still be as recorded."""
        wanted = dict.fromkeys(ids)
        self._keep_steps(self._among(_STEPS_BY_ID, [name for name in wanted if name not in self._unjoined]))
        return [self._unjoined[name] for name in wanted if name in self._unjoined]

    def _load_twins(self, nodes: Iterable[Node]) -> None:
        pairs = dict.fromkeys((node.digest, node.key) for node in nodes if node.key is not None)
        for group in in_groups(pair for pair in pairs if pair not in self._keyed):
            found: dict[tuple[bytes, str | None], list[Node]] = {pair: [] for pair in group}
            digests, keys = (list(set(column)) for column in zip(*group, strict=True))
            for twin in self._keep_nodes(self.store.query(_KEYED_BY_DIGEST, {"values": digests, "keys": keys})):
                found.get((twin.digest, twin.key), []).append(twin)
            self._keyed |= found

    def twins(self, node: Node) -> list[Node]:
        """The other variables with this one's key and text: a hit's writes, or a write's hits."""
        if node.key is None:
            return []
        self._load_twins([node])
        return [
            twin
            for twin in self._keyed[node.digest, node.key]
            if twin is not node
            and twin.experiment == node.experiment
            and (twin.space == node.space or None in (twin.space, node.space))
        ]

    def family(self, key: str, scope: str | None) -> list[Node]:
        """Every variable of one scope with this key, in order of arrival."""
        if (key, scope) not in self._families:
            found = self.nodes_where(NODES.where(variables.c.key == key, variables.c.scope == scope))
            self._families[key, scope] = sorted(found, key=lambda node: node.position)
        return self._families[key, scope]

    def writes_of(self, hit: Node) -> list[Node]:
        """The writes that a hit may join, or none for a root of unknown origin."""
        if hit.producer is not None or hit.key is None:
            return []
        written = [twin for twin in self.twins(hit) if twin.producer]
        for scope in (hit.scope, None):
            if near := [twin for twin in written if twin.scope == scope]:
                return near
        if written and any(
            node.producer and node.experiment == hit.experiment for node in self.family(hit.key, hit.scope)
        ):
            return []
        return written

    def _join(self, steps: list[Step]) -> None:
        named = self.nodes(name for step in steps for name in (*step.inputs, *step.retires))
        hits = [node for node in named if node.key is not None and node.producer is None]
        self._load_twins(hits)
        writes = {hit.id: found for hit in hits if (found := self.writes_of(hit))}
        self._recorded_steps(write.producer for found in writes.values() for write in found if write.producer)
        for step in steps:
            joined = {
                name: write.id
                for name in (*step.inputs, *step.retires)
                if name in writes and (write := self._write_read_by(step, writes[name]))
            }
            step.inputs = tuple(dict.fromkeys(joined.get(name, name) for name in step.inputs))
            step.retires = tuple(dict.fromkeys(joined.get(name, name) for name in step.retires))
            if step.status in ("failed", "skipped"):
                step.retires = ()
            elif step.kind == "delete" and not step.retires:
                step.retires = tuple(node.id for node in self.nodes(step.inputs) if node.kind == "memory")
            self._steps[step.id] = step

    def _write_read_by(self, reader: Step, writes: list[Node]) -> Node | None:
        written = {self._unjoined[write.producer]: write for write in writes if write.producer in self._unjoined}
        writers = sorted((step for step in written if step is not reader), key=cmp_to_key(order.compare))
        if earlier := [step for step in writers if order.precedes(step, reader)]:
            return written[earlier[-1]]
        # The read is the proof that the write came first, whatever another machine's clock says.
        for step in writers:
            surely_later = step.run is not None and step.run == reader.run and not order.overlap(step, reader)
            if not surely_later and not self._descends(step, reader):
                return written[step]
        return None

    def _descends(self, step: Step, ancestor: Step) -> bool:
        seen, frontier = {step.id}, [step]
        while frontier and len(seen) < _LINEAGE_SEARCH and ancestor.id not in seen:
            inputs = self.nodes(name for each in frontier for name in each.inputs)
            producers = {write.producer for node in inputs for write in (node, *self.writes_of(node)) if write.producer}
            frontier = self._recorded_steps(producers - seen)
            seen |= producers
        return ancestor.id in seen

    def steps_naming(self, names: list[str], limit: int) -> list[Step]:
        """Up to `limit` operations that read or retired these variables, as recorded."""
        naming = _EDGES_OUT.where(edges.c.role != WRITTEN).limit(limit)
        found = self.steps(row.operation for row in self._among(naming, names)[:limit])
        return sorted(found, key=cmp_to_key(order.compare))

    def users(self, nodes: list[Node]) -> dict[str, list[Step]]:
        """For each variable, the operations that read or retired it, in order."""
        if missing := [node for node in nodes if node.id not in self._users]:
            self._load_users(missing)
        return {node.id: self._users[node.id] for node in nodes}

    def _load_users(self, missing: list[Node]) -> None:
        self._load_twins(node for node in missing if node.producer)
        names = {
            node.id: [node.id, *(twin.id for twin in (self.twins(node) if node.producer else ()) if not twin.producer)]
            for node in missing
        }
        naming = defaultdict(list)
        for variable, role, operation in self._among(_EDGES_OUT, {name for each in names.values() for name in each}):
            if role in (READ, RETIRED):
                naming[variable].append(operation)
        self.steps(operation for each in naming.values() for operation in each)
        for node in missing:
            steps = self.steps(operation for name in names[node.id] for operation in naming[name])
            steps = [step for step in steps if node.id in step.inputs or node.id in step.retires]
            self._users[node.id] = sorted(steps, key=cmp_to_key(order.compare))
