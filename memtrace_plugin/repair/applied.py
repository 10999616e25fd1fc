"""What the trace says of the patches that an app ran under."""

from sqlalchemy import select

from memtrace_plugin.graph.view import Step
from memtrace_plugin.store.tables import operations
from memtrace_plugin.store.trace import Trace


def applications(trace: Trace) -> list[Step]:
    """One operation for each change that took effect in each process. Its `patch` attribute gives the change."""
    statement = select(operations).where(operations.c.name == "patch", operations.c.status != "skipped")
    return [step for step in trace.steps_where(statement) if isinstance(step.attributes.get("patch"), dict)]
