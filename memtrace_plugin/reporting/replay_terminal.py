"""The part of a diagnosis's screen that shows its replays."""

from collections import Counter
from collections.abc import Iterator, Sequence

from rich.console import RenderableType
from rich.padding import Padding
from rich.table import Table
from rich.text import Text

from memtrace_plugin.attribution.diagnosis import Diagnosis, Replay
from memtrace_plugin.terminal import one_line

_WIDTH = 300
_STYLES = {"confirmed": "bold green", "refuted": "bold red", "not replayable": "bold yellow"}


def replay_lines(diagnosis: Diagnosis) -> list[RenderableType]:
    lines: list[RenderableType] = []
    for replay in diagnosis.replays:
        about = " · ".join(one_line(part) for part in (replay.operation, replay.model) if part)
        title = Text.assemble(("Replay ", "bold"), (replay.verdict, _STYLES[replay.verdict]), "  ", (about, "dim"))
        rows = Table.grid(padding=(0, 2))
        rows.add_column(style="bold", no_wrap=True)
        rows.add_column(overflow="fold")
        for label, text in _rows(replay):
            rows.add_row(label, text)
        lines += ["", title, _indented(Text(one_line(replay.explanation, 2 * _WIDTH)))]
        lines += [_indented(rows)] if rows.row_count else []
    return lines


def _rows(replay: Replay) -> Iterator[tuple[str, Text]]:
    if replay.correction:
        yield "Correction", Text(one_line(replay.correction, 2 * _WIDTH))
    if replay.control_answers:
        yield "Control", _answers(replay.control_answers, replay.control_right)
        yield "Corrected", _answers(replay.corrected_answers, replay.corrected_right)
    if fault := replay.uncovered:
        yield "Masked fault", Text(one_line(f"{fault.error_type} at {fault.operation}: {fault.explanation}", _WIDTH))
    for label, ids in (("Run again", replay.rerun), ("Assumed", replay.assumed)):
        if ids:
            yield label, Text(one_line(", ".join(ids), _WIDTH), "dim")


def _answers(answers: Sequence[str], right: int) -> Text:
    commonest = Counter(answers).most_common(1)[0][0]
    style = "green" if 2 * right > len(answers) else "red"
    return Text.assemble((f"{right} of {len(answers)} right", style), f"  “{one_line(commonest, _WIDTH)}”")


def _indented(part: RenderableType) -> RenderableType:
    return Padding(part, (0, 0, 0, 2), expand=False)
