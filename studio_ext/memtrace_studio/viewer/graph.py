"""The graph around one node, a few neighbours at a time, as Cytoscape's elements."""

from collections.abc import Iterable
from typing import Any

from fastapi import APIRouter, Response

from memtrace_plugin.attribution.diagnosis import Diagnosis
from memtrace_plugin.errors import InputError
from memtrace_plugin.graph.view import Node, Step
from memtrace_plugin.store.trace import Trace
from memtrace_plugin.terminal import one_line, when
from memtrace_studio import queries, story
from memtrace_studio.viewer.drawing import short, to
from memtrace_studio.viewer.visit import PageNumber, Visiting

router = APIRouter()

Vertex = Node | Step

_NEIGHBOURS = 12
_FIRST_VIEW = 24


@router.get("/graph")
def graph(visit: Visiting, id: str | None = None, step: str | None = None) -> Response:
    trace = visit.trace
    centre = _named(trace, id, step)
    diagnosis = queries.latest_diagnoses(trace.store, [centre.id]).get(centre.id) if id else None
    tones = _tones(trace, diagnosis) if diagnosis else {}
    near = _neighbours(trace, centre, 1)[:_NEIGHBOURS]
    # With a diagnosis, its path is the picture. Without one, a second ring shows what the neighbours lead to.
    further = [] if tones else [each for vertex in near for each in _neighbours(trace, vertex, 1)[:_NEIGHBOURS]]
    vertices = [*list(dict.fromkeys([centre, *near, *further]))[:_FIRST_VIEW], *tones]
    if diagnosis and isinstance(centre, Node):
        vertices += _way_to(trace, centre)
    drawn = _elements(dict.fromkeys(vertices), tones)
    drawn["edges"] += _misses(trace, diagnosis) if diagnosis else []
    return visit.draw(
        "graph.html",
        graph={**drawn, "centre": _name(centre)},
        node=centre if isinstance(centre, Node) else None,
        step=centre,
    )


@router.get("/neighbours")
def neighbours(visit: Visiting, id: str | None = None, step: str | None = None, page: PageNumber = 1) -> dict[str, Any]:
    centre = _named(visit.trace, id, step)
    found = _neighbours(visit.trace, centre, page)
    more = to("neighbours", **_parameters(centre), page=page + 1) if len(found) > _NEIGHBOURS else None
    return {**_elements([centre, *found[:_NEIGHBOURS]], {}), "next": more}


def _named(trace: Trace, variable: str | None, step: str | None) -> Vertex:
    if not variable and not step:
        raise InputError("The graph is drawn around one node: open an answer, a memory or an operation first.")
    return trace.resolve(variable) if variable else trace.step(step or "")


def _neighbours(trace: Trace, vertex: Vertex, page: int) -> list[Vertex]:
    """One page of them, and one more if there is another page."""
    start, end = (page - 1) * _NEIGHBOURS, page * _NEIGHBOURS + 1
    if isinstance(vertex, Step):
        names = list(dict.fromkeys((*vertex.outputs, *vertex.inputs, *vertex.retires)))
        return list(trace.nodes(names[start:end]))
    steps = [*trace.producers([vertex.id]).values(), *trace.some_consumers(vertex.id, end)]
    return list(steps[start:end])


def _way_to(trace: Trace, answer: Node) -> list[Vertex]:
    """The answer's prompt and contexts, back to the retrievals, so that the fact's path is not an island."""
    way: list[Vertex] = []
    waiting = [answer]
    while waiting and len(way) < _FIRST_VIEW:
        way.append(node := waiting.pop(0))
        if step := trace.producer(node.id):
            way.append(step)
            if node.kind in ("answer", "prompt", "context"):
                waiting += [each for each in trace.inputs(step) if each.kind in ("prompt", "context", "query")]
    return way


def _tones(trace: Trace, diagnosis: Diagnosis) -> dict[Vertex, str]:
    tones: dict[Vertex, str] = {}
    for stage in (stage for path in story.paths(diagnosis) for stage in story.stages(diagnosis, path)):
        for node in trace.nodes([stage.variable] if stage.variable else []):
            tones.setdefault(node, "carried" if stage.state == "carried" else "")
        tones |= dict.fromkeys(trace.steps([stage.operation] if stage.operation else []), stage.state)
    return tones | dict.fromkeys(trace.steps(each.operation for each in diagnosis.faults if each.operation), "lost")


def _misses(trace: Trace, diagnosis: Diagnosis) -> list[dict[str, Any]]:
    """An edge that the trace lacks: from a needed text to the operation that should have read it."""
    lost = [(hop.before.variable, hop.operation) for path in diagnosis.paths for hop in path.hops[-1:] if hop.before]
    unread = [(name, step) for name, operation in lost for step in trace.steps([operation]) if name not in step.inputs]
    return [_edge(f"v:{name}", _name(step), "missed") for name, step in unread]


def _elements(vertices: Iterable[Vertex], tones: dict[Vertex, str]) -> dict[str, Any]:
    """Each step comes with its edges, since the page may already hold the other end of any of them."""
    listed = list(vertices)
    edges = []
    for step in (vertex for vertex in listed if isinstance(vertex, Step)):
        own = _name(step)
        edges += [
            _edge(f"v:{name}", own, "retired" if name in step.retires else "")
            for name in dict.fromkeys((*step.inputs, *step.retires))
        ]
        edges += [_edge(own, f"v:{name}") for name in step.outputs]
    return {"nodes": [_node(vertex, tones.get(vertex, "")) for vertex in listed], "edges": edges}


def _node(vertex: Vertex, tone: str) -> dict[str, Any]:
    data = {"id": _name(vertex), "next": to("neighbours", **_parameters(vertex))}
    if isinstance(vertex, Node):
        label = f"{vertex.kind.upper()}\n{one_line(vertex.text, 56)}"
        data |= {"title": vertex.kind.capitalize(), "label": label, "text": short(vertex.text, 600)}
        return {"data": data | {"page": to("variable", id=vertex.id)}, "classes": tone}
    text = short(" · ".join(filter(None, (vertex.name, when(vertex.time), vertex.status, vertex.error))), 600)
    data |= {"title": vertex.kind.capitalize(), "label": vertex.kind, "text": text, "page": to("step", id=vertex.id)}
    return {"data": data, "classes": f"step {'lost' if vertex.status in ('failed', 'skipped') else tone}"}


def _edge(source: str, target: str, label: str = "") -> dict[str, Any]:
    data = {"id": repr((source, target)), "source": source, "target": target, "label": label}
    return {"data": data, "classes": "broken" if label else ""}


def _name(vertex: Vertex) -> str:
    """A variable and an operation may share an id."""
    return f"{'v' if isinstance(vertex, Node) else 'o'}:{vertex.id}"


def _parameters(vertex: Vertex) -> dict[str, str]:
    return {"id" if isinstance(vertex, Node) else "step": vertex.id}
