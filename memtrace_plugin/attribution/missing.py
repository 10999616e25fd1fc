"""What is known to be missing from the history behind an answer."""

from memtrace_plugin.attribution.evidence import SPOKEN
from memtrace_plugin.attribution.inquiry import Inquiry
from memtrace_plugin.attribution.phrases import phrase
from memtrace_plugin.attribution.turn import is_window
from memtrace_plugin.graph.schema import Gap
from memtrace_plugin.graph.view import Selection
from memtrace_plugin.terminal import counted, when

_ROOTS_CHECKED = 200
_GAPS_SHOWN = 3


def recorded_gaps(inquiry: Inquiry) -> list[str]:
    """A sentence for each gap that began before the answer."""
    answer, generate = inquiry.turn.answer, inquiry.turn.generate
    answered = generate and (generate.ended or generate.started)
    gaps = [
        gap
        for gap in inquiry.trace.gaps(answer.scope, answer.experiment)
        if not (gap.since and answered and gap.since > answered)
    ]
    return list(dict.fromkeys(map(_described, gaps)))[-_GAPS_SHOWN:]


def untraced(inquiry: Inquiry) -> list[str]:
    """A sentence for each sign in the graph that something happened and was not recorded."""
    trace, turn = inquiry.trace, inquiry.turn
    index = inquiry.index.of(turn.answer.scope, turn.answer.experiment)
    stored = [*trace.nodes(index.unwritten(_ROOTS_CHECKED)), *turn.nodes.values()]
    roots = {
        node.key or node.id
        for node in stored
        if node.kind in ("memory", "fact") and not node.producer and node.size and not trace.writes_of(node)
        if not is_window(node) or node.id in turn.nodes
    }
    signs = []
    if turn.generate is None:
        signs.append(phrase("missing", "generate"))
    if roots:
        signs.append(phrase("missing", "roots", count=counted(len(roots), "memory was", "memories were")))
    extractions = trace.find_steps(
        Selection(turn.answer.scope, turn.answer.experiment), ["extract"], limit=_ROOTS_CHECKED
    )
    if any(step.outputs and not step.inputs for step in extractions):
        signs.append(phrase("missing", "sources"))
    said = trace.nodes(index.ids(SPOKEN, 4))
    if not inquiry.candidates and all(node in (turn.answer, turn.question) for node in said):
        signs.append(phrase("missing", "messages"))
    return signs


def _described(gap: Gap) -> str:
    span = "".join(f" {word} {when(time)} UTC" for word, time in (("from", gap.since), ("until", gap.until)) if time)
    count = counted(gap.count, "record is", "records are") if gap.count else "History is"
    return phrase("missing", "gap", count=count, when=span, reason=gap.reason.rstrip("."))
