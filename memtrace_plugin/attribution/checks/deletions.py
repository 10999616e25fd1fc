"""A memory that was removed with nothing in its place."""

import re

from memtrace_plugin.attribution.checks.finding import Flaw, cite
from memtrace_plugin.attribution.checks.reading import Reading, behind, onward, role, stored_by, succeeded, title
from memtrace_plugin.attribution.text.words import terms
from memtrace_plugin.attribution.turn import is_window
from memtrace_plugin.graph.view import Node, Step

_ASKS_TO_FORGET = re.compile(
    r"(?<!n't )(?<!n’t )(?<!not )(?<!never )\b(?:forget|delete|erase|wipe)\b|(?<![别要])(?:忘记|忘掉|删除|删掉)", re.I
)
_WRITES_AFTER = 20
_SAME_TOPIC = 0.5


def unreplaced_delete(reading: Reading, step: Step) -> Flaw | None:
    trace = reading.trace
    removed = [node for node in trace.nodes(step.retires) if node.kind == "memory" and not is_window(node)]
    if not removed or stored_by(trace, step):
        return None
    causes = [node for node in behind(trace, step) if node.kind in ("message", "fact", "other")]
    said = [node for node in causes if node.kind == "message" and role(node) == "user"]
    if any(_ASKS_TO_FORGET.search(node.text) for node in said[-1:]):
        return None
    news = [node for node in causes if node.kind == "fact"] or said
    if any(stored_by(trace, each) for each in onward(trace, news, 3, lambda each: each.kind in ("extract", "other"))):
        return None
    writes = reading.steps(("add", "update", "summarize"), after=step.position, limit=_WRITES_AFTER)
    later = [node for write in writes if succeeded(write) for node in stored_by(trace, write)]
    # A merge reads the memory that stays beside the one that goes.
    later += [node for node in trace.inputs(step) if node.kind == "memory" and node.id not in step.retires]
    lost = [node for node in removed if not any(_takes_the_place(new, node) for new in later)]
    if not lost:
        return None
    evidence = [cite("deleted", node) for node in lost if node.scope == step.scope][:2]
    if not news:
        return Flaw(
            f"{title(step)} removed a memory, and nothing on its topic was stored afterwards.",
            "If nobody meant to remove it, store it again, and find what in the app calls the delete.",
            tuple(evidence),
        )
    return Flaw(
        f"{title(step)} removed a memory because of newer information, which was never stored.",
        "Have the update step replace a memory that changed, or add the new fact whenever it deletes the old one.",
        (*evidence, *(cite("never stored", node) for node in news[-2:])),
        "superseded",
    )


def _takes_the_place(new: Node, old: Node) -> bool:
    topic = set(terms(old.text))
    return (new.key is not None and new.key == old.key) or len(topic & set(terms(new.text))) >= _SAME_TOPIC * len(topic)
