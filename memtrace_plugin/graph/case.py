"""The part of the graph that one case needs, as NetworkX.

A variable and an operation may share an id, so the graph's nodes are the `Node` and `Step` objects themselves.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable
from typing import TYPE_CHECKING

import networkx as nx

from memtrace_plugin.graph.view import Node, Step

if TYPE_CHECKING:
    from memtrace_plugin.store.trace import Trace


def ancestry(trace: Trace, starts: Iterable[Node], follow: Callable[[Step], bool] | None = None) -> nx.DiGraph:
    """All that `starts` were built from, through the operations that `follow` accepts."""
    graph = nx.DiGraph()
    frontier = list(starts)
    graph.add_nodes_from(frontier)
    while frontier:
        producers = trace.producers(node.id for node in frontier)
        reached = []
        for node in frontier:
            step = producers.get(node.id)
            if step is None or (follow and not follow(step)):
                continue
            if step not in graph:
                inputs = trace.inputs(step)
                reached += [source for source in inputs if source not in graph]
                graph.add_edges_from((source, step) for source in inputs)
            graph.add_edge(step, node)
        frontier = reached
    return graph


def descent(trace: Trace, starts: Iterable[Node], follow: Callable[[Step], bool] | None = None) -> nx.DiGraph:
    """All that was built from `starts`, through the operations that `follow` accepts."""
    graph = nx.DiGraph()
    frontier = list(starts)
    graph.add_nodes_from(frontier)
    while frontier:
        consumers = trace.consumers_of(node.id for node in frontier)
        entered = []
        for node in frontier:
            for step in consumers[node.id]:
                if follow is None or follow(step):
                    if step not in graph:
                        entered.append(step)
                    graph.add_edge(node, step)
        written = trace.nodes(output for step in entered for output in step.outputs)
        frontier = [node for node in written if node not in graph]
        graph.add_edges_from((step, node) for step in entered for node in trace.outputs(step))
    return graph
