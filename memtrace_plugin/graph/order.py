"""Which of two operations came first, where lineage does not say."""

from memtrace_plugin.graph.times import in_utc
from memtrace_plugin.graph.view import Step


def precedes(first: Step, second: Step) -> bool:
    """Whether `first` ended before `second` did: by their writer's own order, else by the clock."""
    if first.writer != second.writer:
        clocks = (first.ended or first.started, second.ended or second.started)
        for one, other in (clocks, (first.time, second.time)):
            if one and other and in_utc(one) != in_utc(other):
                return in_utc(one) < in_utc(other)
    return first.position < second.position


def overlap(one: Step, other: Step) -> bool:
    """Whether both were running at some moment."""
    if not (one.started and one.ended and other.started and other.ended):
        return False
    return one.started < other.ended and other.started < one.ended


def compare(first: Step, second: Step) -> int:
    """For `functools.cmp_to_key`."""
    return 0 if first.id == second.id else -1 if precedes(first, second) else 1
