"""Variables and operations as `--json` prints them."""

from typing import Any

from memtrace_plugin.graph.view import Node, Step


def variable_row(node: Node) -> dict[str, Any]:
    names = ("id", "kind", "text", "scope", "experiment", "time", "key", "speaker")
    return {name: getattr(node, name) for name in names}


def operation_row(step: Step | None) -> dict[str, Any] | None:
    names = ("id", "kind", "name", "status", "error", "time")
    return {name: getattr(step, name) for name in names} if step else None
