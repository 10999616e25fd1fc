"""A diagnosis on a terminal."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from typing import Protocol

from rich.console import Group, RenderableType
from rich.padding import Padding
from rich.table import Table
from rich.text import Text

from memtrace_plugin.attribution.diagnosis import Diagnosis, FactPath, Fault, Origin
from memtrace_plugin.reporting.diagnosis_words import drawn_paths, headline, replay_lines, rows, sides
from memtrace_plugin.terminal import counted, one_line, plain, when

_WIDTH = 400
"""Characters shown of one text."""
_VERDICT_STYLES = {"confirmed": "bold green", "refuted": "bold red"}


class Call(Protocol):
    """A call that would mend the user's memory."""

    @property
    def call(self) -> str: ...
    @property
    def reason(self) -> str: ...


def render(diagnosis: Diagnosis, mends: Sequence[Call] = ()) -> RenderableType:
    parts: list[RenderableType] = []
    for section in _sections(diagnosis, mends):
        parts += [section, Text()]
    return Group(*parts[:-1])


def summary(diagnoses: Sequence[Diagnosis]) -> RenderableType:
    """A line a case, and how often each error type came up."""
    table = Table(box=None, pad_edge=False, header_style="bold")
    for column in ("case", "expected", "fault", "operation", "sure"):
        table.add_column(column, overflow="fold", justify="right" if column == "sure" else "left")
    for each in diagnoses:
        fault = headline(each.faults[0]) + (f" (+{len(each.faults) - 1})" if len(each.faults) > 1 else "")
        fault += f", {each.replays[0].verdict}" if each.replays else ""
        cells = (each.case, one_line(each.expected, 32), fault, each.operation or "", f"{each.confidence:.0%}")
        table.add_row(*map(_text, cells))
    counts = ", ".join(f"{count} {name}" for name, count in Counter(d.error_type for d in diagnoses).most_common())
    return Group(table, Text(), Text(f"{counted(len(diagnoses), 'answer')}: {counts}."))


def _sections(diagnosis: Diagnosis, mends: Sequence[Call]) -> Iterator[RenderableType]:
    yield _labelled([("Question", diagnosis.question), ("Answer", diagnosis.given), ("Expected", diagnosis.expected)])
    for number, fault in enumerate(diagnosis.faults):
        yield _fault(fault, diagnosis.confidence if number == 0 else None)
    for path in drawn_paths(diagnosis):
        yield _path(path)
    if diagnosis.origin:
        yield _origin(diagnosis.origin)
    for replay in diagnosis.replays:
        title = Text.assemble(("Replay: ", "bold"), (replay.verdict, _VERDICT_STYLES.get(replay.verdict, "bold")))
        title.append(f"  {plain(replay.operation or '')}", "dim")
        yield _section(title, _text(replay.explanation), _labelled(replay_lines(replay)))
    sure = [_text(sentence) for sentence in diagnosis.basis]
    if rival := diagnosis.runner_up:
        at = f" at {rival.operation}" if rival.operation else ""
        sure.append(_text(f"Runner-up ({rival.probability:.0%}): {rival.error_type}{at}. {rival.explanation}"))
    sure += [_text(gap, "yellow") for gap in diagnosis.gaps if gap not in diagnosis.faults[0].explanation]
    if diagnosis.tokens.calls:
        sure.append(_text(f"{diagnosis.tokens.total:,} tokens in {counted(diagnosis.tokens.calls, 'model call')}."))
    yield _section(Text(f"How sure: {diagnosis.confidence:.0%}", "bold"), *sure)
    if advice := list(dict.fromkeys(fault.advice for fault in diagnosis.faults if fault.advice)):
        yield _section(Text("What to change", "bold"), *(_text(each) for each in advice))
    if mends:
        yield Group(Text("To mend this user's memory (not run)", "bold"), *map(_mend, mends))


def _mend(mend: Call) -> RenderableType:
    # Never wrapped, so that it can be pasted.
    call = Text(f"  {plain(mend.call)}", "cyan", no_wrap=True, overflow="ignore")
    return Group(Text(f"  # {plain(mend.reason)}", "dim"), call)


def _fault(fault: Fault, confidence: float | None) -> RenderableType:
    blames = fault.error_type not in ("judge", "annotation", "unknown")
    title = Text(plain(headline(fault)), "bold red" if blames else "bold yellow")
    if confidence is None:
        title = Text.assemble(("Also ", "bold"), title)
    if fault.operation:
        title.append(f"  operation {plain(fault.operation)}", "not bold default")
    return _section(title, _text(fault.explanation))


def _path(path: FactPath) -> RenderableType:
    title = _text(f'The path of "{one_line(path.fact, 80)}"', "bold")
    if path.fate == "answered":
        return Text.assemble(title, ": it reached the answer.")
    if not (path.said or path.hops):
        return Text.assemble(title, ": no recorded message gives it.")
    grid = _grid()
    for row in rows(path):
        about = _text(f"{when(row.time)}  {row.source}".strip(), "dim")
        lines: list[RenderableType] = [about, *([_text(row.text)] if row.text else [])]
        if row.lost:
            before, after = row.lost.before, row.lost.after
            change = _grid()
            if before:
                change.add_row(Text(sides(path)[0], "dim"), _text(before.text, "green"))
            if path.fate != "judge":
                change.add_row(
                    Text(sides(path)[1], "dim"), _text(after.text, "red") if after else Text("(nothing)", "red")
                )
            lines.append(change)
        grid.add_row(Text(row.label, "bold red" if row.lost else "green"), Group(*lines))
    return _section(title, grid)


def _origin(origin: Origin) -> RenderableType:
    firsts = {each.text: each for each in reversed(origin.chain)}
    chain = [
        (f"{when(each.time)} {each.kind}".strip(), each.text) for each in origin.chain if firsts[each.text] is each
    ]
    return _section(Text("Where the wrong answer came from", "bold"), _text(origin.explanation), _labelled(chain))


def _section(title: Text, *body: RenderableType) -> RenderableType:
    return Group(title, Padding(Group(*body), (0, 0, 0, 2), expand=False))


def _labelled(pairs: Iterable[tuple[str, str]]) -> Table:
    grid = _grid()
    for label, text in pairs:
        grid.add_row(_text(label, "dim"), Text(one_line(text, _WIDTH)))
    return grid


def _grid() -> Table:
    grid = Table.grid(padding=(0, 2))
    grid.add_column(no_wrap=True)
    grid.add_column(overflow="fold")
    return grid


def _text(text: str, style: str = "") -> Text:
    return Text(one_line(text, 2 * _WIDTH), style)
