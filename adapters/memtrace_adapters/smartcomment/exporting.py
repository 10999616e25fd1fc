"""Write our records as one smartcomment graph, with MemBase's categories.

Each record also rides in its node's or operation's metadata, since smartcomment has no place for a scope, a key or
a status. Importing the file again gives the same records.
"""

import json
import shutil
import tempfile
import uuid
from collections.abc import Iterable, Iterator
from datetime import datetime
from typing import IO, Any

from memtrace_adapters.smartcomment.source import NO_NODE, OURS
from memtrace_plugin.graph.schema import Operation, Record, Variable, fields_of

_SESSION = "memtrace"
_CATEGORY_AND_CLASS = {
    "memory": ("memory_entry", None),
    "query": ("message & query", "query"),
    "context": ("memory_context", "context"),
    "template": ("prompt", None),
    "answer": ("llm_response", "prediction"),
    "expected": ("golden_answers", "golden_answers"),
}
_OPERATION_CATEGORY = {
    "extract": "extraction",
    "add": "update",
    "delete": "deletion",
    "summarize": "update",
    "retrieve": "retrieval",
    "assemble": "evaluation",
    "generate": "evaluation",
    "judge": "evaluation",
    "other": "operation",
}


def write(records: Iterable[Record], out: IO[str]) -> None:
    """Write a graph that smartcomment's `ExecNetwork.import_graph` loads."""
    with tempfile.TemporaryFile("w+", encoding="utf-8") as edges, tempfile.TemporaryFile("w+", encoding="utf-8") as ops:
        graph = _Writer(_List(out), _List(edges), _List(ops))
        out.write(f'{{"graph_id": "{graph.id}", "data": {{"nodes": [')
        for record in records:
            graph.add(record)
        for name, spooled in (("edges", edges), ("operations", ops)):
            out.write(f'\n], "{name}": [')
            spooled.seek(0)
            shutil.copyfileobj(spooled, out)
    session = _json(graph.common(None) | {"category": "session"})
    out.write(f'\n], "sessions": [{session}]}}, {_json(graph.header())[1:]}\n')


def _json(value: object) -> str:
    return json.dumps(value, ensure_ascii=False, default=datetime.isoformat)


class _List:
    def __init__(self, out: IO[str]) -> None:
        self._out = out
        self.count = 0

    def append(self, item: dict[str, Any]) -> None:
        self._out.write(f"{',' if self.count else ''}\n{_json(item)}")
        self.count += 1


class _Writer:
    def __init__(self, nodes: _List, edges: _List, ops: _List) -> None:
        self.id = f"graph-{uuid.uuid4().hex}"
        self._nodes, self._edges, self._ops = nodes, edges, ops
        self._created = datetime.now()
        self._node_ids: dict[str, str] = {}
        self._marks: set[str] = set()
        self._notes: list[dict[str, Any]] = []
        self._scopes: set[str | None] = set()
        self._experiments: set[str | None] = set()

    def add(self, record: Record) -> None:
        if isinstance(record, Variable):
            self._variable(record)
        elif isinstance(record, Operation):
            self._operation(record)
        else:
            self._notes.append(fields_of(record))

    def common(self, when: datetime | None) -> dict[str, Any]:
        created = (when or self._created).replace(tzinfo=None).isoformat(" ", "milliseconds")
        return {
            "created_at": created,
            "filename": "<memtrace>",
            "lineno": 0,
            "graph_id": self.id,
            "session_id": _SESSION,
        }

    def header(self) -> dict[str, Any]:
        def only(names: set[str | None]) -> str | None:
            return next(iter(names)) if len(names) == 1 else None

        return {
            "user_id": only(self._scopes),
            "project_id": only(self._experiments),
            "strict": False,
            "driver_type": "in_memory",
            "created_at": self.common(None)["created_at"],
            "metadata": {OURS: self._notes},
        }

    def _variable(self, variable: Variable) -> None:
        self._scopes.add(variable.scope)
        self._experiments.add(variable.experiment)
        category, class_name = _CATEGORY_AND_CLASS.get(variable.kind, (variable.kind, None))
        fields = fields_of(variable)
        # smartcomment refuses a name with no letter or digit.
        name = variable.id if any(map(str.isalnum, variable.id)) else f"variable {variable.id}"
        self._node_ids[variable.id] = self._node(name, class_name, category, fields.pop("text"), fields, variable.time)

    def _node(
        self, name: str, class_name: str | None, category: str, value: str, ours: object, when: datetime | None
    ) -> str:
        node_id = f"{class_name}:{name}@1" if class_name else f"{name}@1"
        own = {"name": name, "version": 1, "class_name": class_name, "full_node_id": node_id, "value": value}
        self._nodes.append(own | {"category": category, "metadata": {OURS: ours}} | self.common(when))
        return node_id

    def _mark(self, name: str, class_name: str | None, category: str, value: str) -> str:
        """A node that smartcomment's conventions call for, and that is none of our variables."""
        if name not in self._marks:
            self._marks.add(name)
            self._node(name, class_name, category, value, None, None)
        return f"{class_name}:{name}@1" if class_name else f"{name}@1"

    def _operation(self, operation: Operation) -> None:
        category = _OPERATION_CATEGORY.get(operation.kind, operation.kind)
        common = self.common(operation.started or operation.time) | {"op_id": operation.id, "category": category}
        self._ops.append(
            common | {"op_name": operation.name or operation.kind, "metadata": {OURS: fields_of(operation)}}
        )
        for source, target in self._links(operation):
            ends = {"source_full_node_id": source, "target_full_node_id": target}
            self._edges.append(common | {"edge_id": f"edge-{self._edges.count}"} | ends)

    def _links(self, operation: Operation) -> Iterator[tuple[str, str]]:
        sources, targets, retired = (
            [self._node_ids[name] for name in dict.fromkeys(names)]
            for names in (operation.inputs, operation.outputs, operation.retires)
        )
        if operation.kind == "delete" and not retired and operation.status == "ok":
            retired = sources
        for node in retired:
            yield node, self._mark("deleted", "delete_marker", "marker", "DELETED")
        if operation.kind == "judge" and (correct := operation.attributes.get("correct")) is not None:
            score = str(float(bool(correct)))
            targets.append(self._mark(f"score {score}", "judge_score", "variable", score))
        if bool(sources) != bool(targets):
            nothing = [self._mark(NO_NODE.removesuffix("@1"), None, "sentinel", "NONE")]
            sources, targets = sources or nothing, targets or nothing
        yield from ((source, target) for source in sources for target in targets)
