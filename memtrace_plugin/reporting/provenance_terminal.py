"""The screens of `memtrace follow`, `memtrace impact` and `memtrace search`."""

from collections.abc import Iterator, Sequence

from rich.console import Group, RenderableType
from rich.padding import Padding
from rich.table import Table
from rich.text import Text

from memtrace_plugin.attribution.provenance.follow import Fate
from memtrace_plugin.attribution.provenance.impact import Impact, Touched
from memtrace_plugin.attribution.provenance.rewording import stems
from memtrace_plugin.attribution.provenance.search import Match
from memtrace_plugin.attribution.text.sentences import best_stretch
from memtrace_plugin.attribution.turn import memory_of
from memtrace_plugin.graph.view import Node
from memtrace_plugin.store.trace import Trace
from memtrace_plugin.terminal import counted, one_line, when

_WIDTH = 300
_ANSWERS_SHOWN, _MEMORIES_SHOWN, _TOUCHED_SHOWN = 3, 3, 20
_FATE_COLOURS = {"live": "green", "unknown": "yellow"}


def follow_screen(trace: Trace, fates: Sequence[Fate]) -> RenderableType:
    return Group(*[line for fate in fates for line in ("", *_fate(trace, fate))][1:])


def _fate(trace: Trace, fate: Fate) -> Iterator[RenderableType]:
    said = fate.said
    speaker = said.speaker if said.speaker not in (None, "user") else said.scope or "The user"
    yield Text.assemble((f"{one_line(speaker, 40)} said ", "cyan"), f"“{one_line(fate.words, _WIDTH)}”  ", _place(said))
    rows = _grid()
    decided = _dim(fate.step.id, when(fate.step.time)) if fate.step else ""
    outcome = Text(fate.fate, f"bold {_FATE_COLOURS.get(fate.fate, 'red')}")
    rows.add_row(outcome, Text.assemble(one_line(fate.reason, _WIDTH), "  ", decided))
    for memory in list({memory_of(each): each for each in fate.memories}.values())[-_MEMORIES_SHOWN:]:
        rows.add_row("stored as", _quoted(memory, fate.words))
    if fate.replacement:
        rows.add_row("became", _quoted(fate.replacement))
    for label, answers in (("reached", fate.reached), ("missed", fate.missed)):
        if len(answers) > _ANSWERS_SHOWN:
            rows.add_row(label, _dim(counted(len(answers) - _ANSWERS_SHOWN, "earlier answer")))
        for answer in answers[-_ANSWERS_SHOWN:]:
            question = trace.question(answer)
            exchange = f"{one_line(question.text if question else '', 120)} → {one_line(answer.text, 120)}  "
            rows.add_row(label, Text.assemble(exchange, _place(answer)))
    yield _indented(rows)


def impact_screen(impact: Impact) -> RenderableType:
    start = impact.start
    lines: list[RenderableType] = [Text.assemble((f"{start.kind.title()}  ", "bold"), _quoted(start))]
    latest = {memory_of(each.node): each for each in impact.memories}
    parts = (
        ("Memories made from it", list(latest.values()), ("holds it", "may hold it")),
        ("Memories removed because of it", impact.removed, ("removed", "perhaps")),
        ("Answers", impact.answers, ("repeats it", "was shown it")),
        ("Tool calls", impact.tool_calls, ("repeats it", "was shown it")),
    )
    for title, touched, labels in parts:
        if touched:
            lines += ["", Text(f"{title} ({len(touched):,})", "bold"), _indented(_touched(touched, labels, start))]
    if len(lines) == 1:
        lines += ["", Text("It influenced no memory, answer or tool call.")]
    if impact.truncated:
        lines += ["", Text("It spread further than can be listed: these are the earliest.", "yellow")]
    return Group(*lines)


def _touched(touched: Sequence[Touched], labels: tuple[str, str], start: Node) -> Table:
    rows = _grid()
    shown = sorted(touched, key=lambda each: not each.sure)[:_TOUCHED_SHOWN]
    for each in shown:
        state = {True: ", live", False: ", ended", None: ""}[each.live if labels[0] != "removed" else None]
        label = Text(labels[not each.sure] + state, "red" if each.sure and each.live is not False else "")
        user = _dim(f"· for {each.node.scope or 'everyone'}") if each.node.scope != start.scope else ""
        rows.add_row(label, Text.assemble(_quoted(each.node, start.text), " " if user else "", user))
    if len(touched) > len(shown):
        rows.add_row("", _dim(f"and {len(touched) - len(shown):,} more, which --json lists"))
    return rows


def search_screen(matches: Sequence[Match]) -> RenderableType:
    lines: list[RenderableType] = []
    for match in matches:
        node = match.node
        state = {True: ("live ", "green"), False: ("ended ", "red"), None: ("", "")}[match.live]
        whose = _dim(node.id, when(node.time), node.scope, node.experiment, node.speaker)
        lines += [
            Text.assemble(state, (node.kind, "bold"), "  ", whose),
            _indented(Text(one_line(match.excerpt, _WIDTH))),
        ]
    return Group(*lines)


def _grid() -> Table:
    rows = Table.grid(padding=(0, 2))
    rows.add_column(no_wrap=True, min_width=12)
    rows.add_column(overflow="fold")
    return rows


def _quoted(node: Node, about: str = "") -> Text:
    """Of a long text, the stretch that is most like `about`."""
    wanted = stems(about)
    text = best_stretch(node.text, lambda sentence: len(wanted & stems(sentence)), _WIDTH) if about else node.text
    return Text.assemble(one_line(text, _WIDTH), "  ", _place(node))


def _place(node: Node) -> Text:
    return _dim(node.id, when(node.time), node.experiment)


def _dim(*parts: str | None) -> Text:
    return Text(" · ".join(one_line(part, _WIDTH) for part in parts if part), "dim")


def _indented(lines: RenderableType) -> RenderableType:
    return Padding(lines, (0, 0, 0, 2), expand=False)
