"""The frame of a search that one of AgentScope's own memories makes."""

from __future__ import annotations

from asyncio import CancelledError
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any

import memtrace_plugin as memtrace
from memtrace_adapters import turns
from memtrace_adapters.agentscope.v2 import replies
from memtrace_plugin.recording.handles import Operation, Variable


@dataclass(slots=True)
class Search:
    """`text` is what the host makes of the hits, where that is not their whole text."""

    operation: Operation
    hits: list[Variable] = field(default_factory=list)
    text: str | None = None


@contextmanager
def searching(
    name: str,
    query: str | None,
    *,
    space: str | None = None,
    attributes: Mapping[str, Any] | None = None,
    racing: bool = False,
) -> Iterator[Search]:
    """Record a retrieval, and offer its result to the next prompt however it ends.

    One that is `racing` the reply is looked for only as a step begins. If it ends just after that, it is recorded
    as ending after the step's prompt, which it has missed all the same.
    """
    asked = None if query is None else memtrace.variable("query", query)
    search = Search(memtrace.operation("retrieve", name=name, inputs=[asked], space=space, attributes=attributes))
    try:
        with search.operation.active():
            yield search
    except CancelledError:
        search.operation.skip("The search was still running when the reply ended, and was cancelled.")
        raise
    except Exception as error:
        search.operation.fail(error)
        raise
    finally:
        turns.deliver(search.operation, asked, search.hits, search.text)
        reply = replies.current()
        if racing and reply and reply.too_late is not None:
            reply.too_late.append(search.operation)
        else:
            search.operation.finish()
