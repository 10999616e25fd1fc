"""Cases from a file: JSON Lines, a JSON list, or CSV as a spreadsheet saves it."""

import csv
import io
import json
import re
import unicodedata
from collections import defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property
from itertools import islice
from pathlib import Path

from memtrace_plugin.attribution.diagnosis import Case
from memtrace_plugin.errors import InputError
from memtrace_plugin.graph.view import EVERYTHING, Node, Selection
from memtrace_plugin.store.trace import Trace

MOST_BYTES = 64 * 2**20
FORMULA = re.compile(r"\s*[=+@＝＋＠－-]|[\t\r]")
"""A cell that starts so would run in a spreadsheet. It is saved behind an apostrophe."""
_HEADER_WITHIN = 30
_SPELLINGS = {
    "case": ("case", "caseid", "id"),
    "answer": ("answer", "answerid", "replyid"),
    "question": ("question", "query"),
    "expected": ("expected", "expectedanswer", "correctanswer", "goldenanswer", "reference", "groundtruth"),
    "scope": ("scope", "user", "userid"),
    "experiment": ("experiment",),
    "evidence": ("evidence",),
}
_COLUMNS = {spelling: column for column, spellings in _SPELLINGS.items() for spelling in spellings}

Row = Mapping[str, object] | str
"""A row's cells by column, or what is wrong with it."""


@dataclass(frozen=True)
class CaseFile:
    cases: list[Case]
    """Each with the whole id of its answer."""
    problems: list[str]
    """One sentence for each row that gave no case."""


def read_cases(path: Path, trace: Trace, selection: Selection = EVERYTHING) -> CaseFile:
    """A bad row costs only itself. A file that cannot be read at all is an InputError."""
    text = _text(path)
    is_json = re.match(r'\s*(\{\s*"|\[\s*[{\]])', text) or path.suffix.lower() in (".json", ".jsonl")
    answers, found = _Answers(trace, selection), CaseFile([], [])
    places: dict[tuple[str | None, str], str] = {}
    for place, row in _json_rows(text, path) if is_json else _csv_rows(text, path):
        try:
            case, answer = _case(row, answers)
            name = case.case or case.answer
            if (first := places.setdefault((answer.experiment, name), place)) != place:
                raise InputError(f"{'the case' if case.case else 'the answer'} {name!r} is already in {first}.")
        except InputError as error:
            found.problems.append(f"{path.name}, {place}: {error}")
        else:
            found.cases.append(case)
    if not found.cases and not found.problems:
        raise InputError(f"{path.name} has no cases: give each a row with `expected`, and `answer` or `question`.")
    return found


def _text(path: Path) -> str:
    try:
        if path.stat().st_size > MOST_BYTES:
            raise InputError(f"{path.name} is over {MOST_BYTES // 2**20} MiB: split it.")
        return path.read_text(encoding="utf-8-sig")
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}.") from error
    except UnicodeDecodeError as error:
        raise InputError(f'{path.name} is not UTF-8 text: save it as "CSV UTF-8" or JSON Lines.') from error


def _column(name: object) -> str | None:
    return _COLUMNS.get(re.sub(r"[\W_]", "", str(name)).casefold())


def _json_rows(text: str, path: Path) -> Iterator[tuple[str, Row]]:
    try:
        whole = json.loads(text, parse_float=str)
    except (ValueError, RecursionError) as error:
        if text.lstrip().startswith("["):
            raise InputError(f"{path.name} is not valid JSON ({error}).") from error
    else:
        for number, value in enumerate(whole if isinstance(whole, list) else [whole], start=1):
            yield f"row {number}", _json_row(value)
        return
    for number, line in enumerate(text.split("\n"), start=1):
        if line.strip():
            try:
                yield f"line {number}", _json_row(json.loads(line, parse_float=str))
            except (ValueError, RecursionError):
                yield f"line {number}", "it is not JSON: write one object on each line."


def _json_row(value: object) -> Row:
    if not isinstance(value, dict):
        return "it is not a JSON object."
    # A column's own name wins over its other spellings.
    names = sorted(value, key=lambda name: name in _SPELLINGS)
    return {column: value[name] for name in names if (column := _column(name))}


def _csv_rows(text: str, path: Path) -> Iterator[tuple[str, Row]]:
    csv.field_size_limit(max(csv.field_size_limit(), MOST_BYTES))
    separator, start, header = _header(text, path)
    columns = [_column(name) for name in header]
    for column in filter(None, columns):
        if columns.count(column) > 1:
            names = " and ".join(repr(name) for name in header if _column(name) == column)
            raise InputError(f"{path.name} has the columns {names}, which both mean `{column}`: rename one.")
    width = max(index for index, name in enumerate(header, start=1) if name.strip())
    number = start
    try:
        for number, cells in islice(enumerate(_reader(text, separator), start=1), start, None):
            if any(cell.strip() for cell in cells[width:]):
                yield (
                    f"row {number}",
                    f"it has more cells than the header: put quotes around text that holds {separator!r}.",
                )
            elif any(cell.strip() for cell in cells) and cells != header:
                yield (
                    f"row {number}",
                    {column: _unguarded(cell) for column, cell in zip(columns, cells, strict=False) if column},
                )
    except csv.Error as error:
        yield f"row {number + 1}", f"it and the rows below cannot be read ({error}): check its quotes."


def _unguarded(cell: str) -> str:
    return cell[1:] if cell.startswith("'") and FORMULA.match(cell, 1) else cell


def _reader(text: str, separator: str) -> Iterator[list[str]]:
    # Strict, or a quote that is never closed would swallow the rows below it.
    return csv.reader(
        io.StringIO(re.sub(r'"[ ]+(?=[,;\t|\n]|$)', '"', text)), delimiter=separator, skipinitialspace=True, strict=True
    )


def _header(text: str, path: Path) -> tuple[str, int, list[str]]:
    """The separator, the header's row number and its cells. A title or Excel's `sep=` line may stand above it."""
    head = text.split("\n", _HEADER_WITHIN)[:_HEADER_WITHIN]
    rows = [
        (separator, number, cells)
        for separator in ",;\t|"
        for number, cells in enumerate(csv.reader(head, delimiter=separator, skipinitialspace=True), start=1)
    ]
    best = max(rows, key=lambda row: len(set(map(_column, row[2])) - {None}))
    columns = set(map(_column, best[2]))
    lacking = ["`expected`"] * ("expected" not in columns)
    lacking += ["`answer` or `question`"] * columns.isdisjoint(("answer", "question"))
    if lacking:
        raise InputError(
            f"{path.name}, row {best[1]}: the header needs a column called {', and one called '.join(lacking)}."
        )
    return best


def _case(row: Row, answers: "_Answers") -> tuple[Case, Node]:
    if isinstance(row, str):
        raise InputError(row)
    cells = {column: _cell(column, value) for column, value in row.items()}
    if not cells.get("expected"):
        raise InputError("`expected` is missing: say what the answer should have been.")
    answer = answers.find(cells)
    case = Case(
        case=cells.get("case") or None,
        answer=answer.id,
        question=cells.get("question") or None,
        expected=cells["expected"],
        evidence=tuple(re.findall(r"[^,;\s]+", cells.get("evidence", ""))),
    )
    return case, answer


def _cell(column: str, value: object) -> str:
    if isinstance(value, dict):
        raise InputError(f"`{column}` is an object: give text.")
    if isinstance(value, list):
        return ", ".join(_cell(column, part) for part in value)
    return "" if value is None else str(value).strip()


def wording(text: str) -> str:
    """Without the case, spacing and marks that change when a person or a spreadsheet retypes a text."""
    return " ".join(re.findall(r"\w+", unicodedata.normalize("NFKC", text).casefold())) or text


@dataclass
class _Answers:
    trace: Trace
    selection: Selection

    @cached_property
    def by_question(self) -> dict[str, list[Node]]:
        index = defaultdict(list)
        for answer in self.trace.answers(self.selection):
            if question := self.trace.question(answer):
                index[wording(question.text)].append(answer)
        return index

    def find(self, cells: Mapping[str, str]) -> Node:
        named, question = cells.get("answer"), cells.get("question")
        scope = cells.get("scope") or self.selection.scope
        experiment = cells.get("experiment") or self.selection.experiment
        if not (named or question):
            raise InputError("`answer` and `question` are both missing: give one.")
        # A sheet's `answer` column often holds what the agent said, and a short reply may be the start of some id.
        exact = self.trace.nodes([named] if named else [])
        asked = self.by_question.get(wording(question), []) if question and not exact else []
        fitting = [
            answer
            for answer in asked
            if scope in (None, answer.scope)
            and experiment in (None, answer.experiment)
            and (not named or wording(named) == wording(answer.text))
        ]
        if len(fitting) > 1:
            examples = ", ".join(answer.id for answer in fitting[:3])
            raise InputError(
                f"the question was answered {len(fitting)} times ({examples}): "
                f"give its `answer`, `scope` or `experiment`."
            )
        if fitting:
            return fitting[0]
        if named:
            return self.trace.answer(named, Selection(scope, experiment, self.selection.since, self.selection.until))
        raise InputError(f"no answer to {str(question)[:80]!r} is recorded: `memtrace answers` lists the questions.")
