"""A folder of cases: `*.trace.jsonl`, `cases.jsonl` and `truth.jsonl`."""

import json
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from memtrace_plugin.attribution.diagnosis import Case
from memtrace_plugin.graph.schema import RECORD
from memtrace_plugin.store.importing import import_records
from memtrace_plugin.store.opening import Store, open_store

Row = dict[str, Any]


def read_rows(file: Path) -> list[Row]:
    return [json.loads(line) for line in file.read_text(encoding="utf-8").splitlines() if line.strip()]


def write_rows(file: Path, rows: Iterable[Row]) -> None:
    file.parent.mkdir(parents=True, exist_ok=True)
    file.write_text("".join(json.dumps(row, ensure_ascii=False) + "\n" for row in rows), encoding="utf-8")


def labelled_cases(folder: Path) -> list[tuple[Case, Row]]:
    labels = {label["case"]: label for label in read_rows(folder / "truth.jsonl")}
    return [(Case(**row), labels[row["case"]]) for row in read_rows(folder / "cases.jsonl")]


@contextmanager
def store_of(folder: Path) -> Iterator[Store]:
    """The folder's traces, imported on first use into a store inside it."""
    place = folder / ".memtrace" / "trace.db"
    is_new = not place.exists()
    with open_store(place, create=True) as store:
        for file in sorted(folder.glob("*.trace.jsonl")) if is_new else ():
            import_records(store, ((file.name, RECORD.validate_python(row)) for row in read_rows(file)))
        yield store


def group_of(case: str) -> str:
    """The conversation that a case belongs to, which a fit leaves out whole."""
    return case.split("/")[0]


class Script:
    """Writes the trace of a scripted memory pipeline."""

    def __init__(self, scope: str, time: str) -> None:
        self.scope, self.time = scope, time
        self.rows: list[Row] = []

    def variable(self, kind: str, text: str, **fields: Any) -> Row:
        return self._add("variable", kind, text=text, **fields)

    def operation(self, kind: str, inputs: Iterable[Row], outputs: Iterable[Row] = ()) -> str:
        ids = {"inputs": [row["id"] for row in inputs], "outputs": [row["id"] for row in outputs]}
        return str(self._add("operation", kind, **ids)["id"])

    def ask(self, question: str, hits: list[Row], reply: str) -> tuple[str, str, str]:
        """Returns the ids of the retrieval, the generation and the answer."""
        query = self.variable("query", question)
        context = self.variable("context", "\n".join(hit["text"] for hit in hits))
        retrieve = self.operation("retrieve", [query, *hits], [context])
        prompt = self.variable("prompt", f"{context['text']}\n\n{question}")
        self.operation("assemble", [query, context], [prompt])
        answer = self.variable("answer", reply)
        return retrieve, self.operation("generate", [prompt], [answer]), answer["id"]

    def _add(self, type_: str, kind: str, **fields: Any) -> Row:
        common = {"type": type_, "id": f"{self.scope}/{len(self.rows)}", "kind": kind, "scope": self.scope}
        self.rows.append(common | {"time": self.time} | fields)
        return self.rows[-1]


def fault(error_type: str, operation: str | None) -> Row:
    return {"error_type": error_type, "operation": operation}
