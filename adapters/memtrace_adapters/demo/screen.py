"""What the demo prints."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from contextlib import AbstractContextManager
from itertools import count
from pathlib import Path

from rich.console import Console, RenderableType
from rich.padding import Padding
from rich.table import Table
from rich.text import Text

from memtrace_adapters.demo import story
from memtrace_plugin import settings
from memtrace_plugin.attribution.diagnosis import Diagnosis, Replay
from memtrace_plugin.reporting import diagnosis_terminal
from memtrace_plugin.reporting.diagnosis_words import headline
from memtrace_plugin.store.trace import Trace
from memtrace_plugin.terminal import plain


class Screen:
    """Numbered sections, each printed as soon as it is known."""

    def __init__(self, console: Console) -> None:
        self._console, self._numbers = console, count(1)

    def heading(self, title: str) -> None:
        self._console.print(Text(f"\n{next(self._numbers)}. {title}", "bold cyan"))

    def waiting(self, doing: str) -> AbstractContextManager[object]:
        return self._console.status(Text(doing, "dim"))

    def opening(self, app: Path) -> None:
        self._console.print(Text("An assistant on real AgentScope and Mem0, traced by MEMTRACE=1 alone.", "bold"))
        self._console.print("Its model is scripted: a few rules on loopback that answer from the prompt.")
        self._console.print(Text(f"The app: {plain(app)}", "dim"), soft_wrap=True)

    def told(self, process: int, lines: Iterable[str]) -> None:
        housekeeping = Text("(the app tidies its memory)", "dim")
        said = (housekeeping if line == story.TIDY else Text(line) for line in lines)
        self._show(_grid((Text("" if place else f"run {process}", "dim"), line) for place, line in enumerate(said)))

    def asked(self, process: int, questions: Sequence[story.Question], replies: Sequence[str]) -> None:
        self._show(
            _grid(
                (Text("" if place else f"run {process}", "dim"), question.text, _marked(question, reply))
                for place, (question, reply) in enumerate(zip(questions, replies, strict=True))
            )
        )

    def verdicts(self, trace: Trace, diagnoses: Sequence[Diagnosis]) -> None:
        header = [Text(column, "bold") for column in ("expected", "fault", "operation", "sure", "replay")]
        rows = [
            (
                each.expected,
                Text(headline(each.faults[0]), "red"),
                (each.operation and trace.step(each.operation).name) or "",
                f"{each.confidence:.0%}",
                each.replays[0].verdict if each.replays else "",
            )
            for each in diagnoses
        ]
        self._show(_grid([header, *rows]))
        self._show(Text("No language model made these verdicts. The replays ran on the scripted one.", "dim"))

    def in_full(self, diagnosis: Diagnosis) -> None:
        # The replays that rule out the runners-up are in the report.
        self._show(diagnosis_terminal.render(diagnosis.model_copy(update={"replays": diagnosis.replays[:1]})))

    def uncovered(self, diagnosis: Diagnosis, replay: Replay) -> None:
        rows = [("asked", f"{diagnosis.question}  {diagnosis.given}")]
        for label, fault in (("first", diagnosis.faults[0]), ("second", replay.uncovered)):
            rows += [(label, f"{headline(fault)}. {fault.explanation}")] if fault else []
        rows += [("replay", replay.explanation), ("then", replay.corrected_answers[0])]
        self._show(_grid((Text(label, "dim"), text) for label, text in rows))

    def patched(self, file: Path, line: str, was: float, served: Sequence[Diagnosis], replies: Sequence[str]) -> None:
        questions = {question.case: question for question in story.QUESTIONS}
        rows: list[tuple[str, str | Text]] = [
            ("change", f"{line}, from the recorded ranks; it was {was:g}"),
            ("run with", f"MEMTRACE_PATCH={file}"),
        ]
        for diagnosis, reply in zip(served, replies, strict=True):
            question = questions[diagnosis.case]
            rows += [("asked", question.text), ("before", _marked(question, diagnosis.given))]
            rows += [("after", _marked(question, reply))]
        self._show(_grid((Text(label, "dim"), text) for label, text in rows))

    def closing(self, folder: Path, experiment: str, diagnoses: Sequence[Diagnosis]) -> None:
        self.heading("Try these on the trace")
        first, within = diagnoses[0], f"--experiment {experiment}"
        commands = (
            "memtrace ui",
            f'memtrace diagnose {first.answer} --expected "{first.expected}"',
            f"memtrace why {first.answer}",
            f"memtrace check {within}",
            f'memtrace follow "allergic" --scope {story.USER} {within}',
        )
        for command in commands:
            self._console.print(Text(f"   {command}", "cyan"), soft_wrap=True)
        places = {"Report": (folder / "report.html").absolute().as_uri(), "Studio": settings.text("MEMTRACE_STUDIO")}
        self._console.print()
        for label, place in (places | {"Your own app": "memtrace run -- python app.py"}).items():
            if place:
                self._console.print(Text.assemble((f"{label}: ", "bold"), plain(place)), soft_wrap=True)

    def _show(self, content: RenderableType) -> None:
        self._console.print(Padding(content, (0, 0, 0, 3), expand=False))


def _marked(question: story.Question, reply: str) -> Text:
    right = question.is_answered_by(reply)
    return Text.assemble(("right " if right else "wrong ", "bold green" if right else "bold red"), plain(reply))


def _grid(rows: Iterable[Sequence[str | Text]]) -> Table:
    grid = Table.grid(padding=(0, 2))
    grid.add_column(no_wrap=True)
    for row in rows:
        grid.add_row(*(Text(plain(cell)) if isinstance(cell, str) else cell for cell in row))
    return grid
