"""Finds where a long run of versions lost a text, without loading the run."""

from collections.abc import Callable
from weakref import WeakKeyDictionary

from memtrace_plugin.attribution.turn import is_window, memory_of
from memtrace_plugin.graph.view import Node
from memtrace_plugin.store.loading import IS_WRITTEN, NODES
from memtrace_plugin.store.tables import variables
from memtrace_plugin.store.trace import Trace

_LONG_RUN = 12
_long: WeakKeyDictionary[Trace, dict[tuple[str | None, ...], bool]] = WeakKeyDictionary()


def is_long(trace: Trace, node: Node) -> bool:
    """Whether a memory has too many versions to read each."""
    if node.kind != "memory" or node.key is None:
        return False
    known, memory = _long.setdefault(trace, {}), (node.experiment, *memory_of(node))
    if memory not in known:
        known[memory] = is_window(node) or len(later_versions(trace, node, _LONG_RUN, after=-1)) == _LONG_RUN
    return known[memory]


def later_versions(trace: Trace, node: Node, limit: int, after: int | None = None) -> list[Node]:
    """The next written versions in order of arrival, which is their order wherever one writer appends to a window."""
    column = variables.c
    same = (column.key == node.key, column.scope == node.scope, column.space == node.space, column.kind == node.kind)
    later = NODES.where(
        *same, column.experiment == node.experiment, IS_WRITTEN, column.position > (after or node.position)
    )
    return trace.nodes_where(later.order_by(column.position).limit(limit)) if node.key is not None else []


def last_version_that(trace: Trace, first: Node, holds: Callable[[Node], bool], before: int) -> Node:
    """Bisects the versions from `first`, which holds, to the position `before`."""
    last, end = first, before
    while last.position + 1 < end:
        middle = (last.position + end) // 2
        found = later_versions(trace, first, 1, after=middle - 1)
        if found and found[0].position < end and holds(found[0]):
            last = found[0]
        else:
            end = middle
    return last
