"""`memtrace import` and `memtrace export`."""

import json
import os
import sqlite3
import tempfile
import tracemalloc
from contextlib import closing
from datetime import timedelta, timezone
from pathlib import Path

import pytest
from hypothesis import HealthCheck, given
from hypothesis import settings as hypothesis_settings
from hypothesis import strategies as st

from memtrace_plugin.graph import tracefile
from memtrace_plugin.graph.kinds import OPERATION_KINDS, VARIABLE_KINDS
from tests.stories import ask, remember

MESSAGE = {"type": "variable", "id": "m", "kind": "message", "text": "I live in Zürich.", "scope": "ada"}
MEMORY = {"type": "variable", "id": "f", "kind": "memory", "text": "Lives in Zürich", "scope": "ada"}
ADD = {"type": "operation", "id": "add", "kind": "add", "inputs": ["m"], "outputs": ["f"], "scope": "ada"}


def file_of(*records, name="trace.jsonl"):
    lines = [record if isinstance(record, str) else json.dumps(record) for record in records]
    Path(name).write_text("\n".join(lines), encoding="utf-8")
    return Path(name)


names = st.none() | st.text(st.characters(codec="utf-8", exclude_characters="\0"), min_size=1, max_size=8)
zones = st.none() | st.integers(-12, 12).map(lambda hours: timezone(timedelta(hours=hours)))
times = st.none() | st.builds(
    lambda time, zone: time.replace(year=1900 + time.year % 200, tzinfo=zone).isoformat(),
    st.datetimes().filter(lambda time: (time.month, time.day) != (2, 29)),
    zones,
)
values = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats(allow_nan=False, allow_infinity=False) | st.text(max_size=9),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.text(max_size=4), inner, max_size=3),
    max_leaves=5,
)
common = {"scope": names, "experiment": names, "space": names, "time": times, "unheard_of": values}
common["attributes"] = st.dictionaries(st.text(max_size=4), values, max_size=2)
long_texts = st.builds(lambda lines: "\n".join(lines * 60), st.lists(st.text(max_size=30), max_size=6))


@st.composite
def graphs(draw):
    records, known = [], []
    for number in range(draw(st.integers(1, 5))):
        new = [f"v{number}.{each}" for each in range(draw(st.integers(1, 2)))]
        for name in new:
            own = {"kind": st.sampled_from(sorted(VARIABLE_KINDS)), "text": st.text() | long_texts, "key": names}
            records.append({"type": "variable", "id": name, **draw(st.fixed_dictionaries(common | own))})
        earlier = st.lists(st.sampled_from(known), max_size=3, unique=True) if known else st.just([])
        own = {"kind": st.sampled_from(sorted(OPERATION_KINDS)), "inputs": earlier, "retires": earlier, "run": names}
        own["status"] = st.sampled_from(["ok", "empty", "failed", "skipped"])
        records.append(
            {"type": "operation", "id": f"o{number}", "outputs": new[1:], **draw(st.fixed_dictionaries(common | own))}
        )
        known += new
    return records


def said(records):
    """By id, less the fields that say nothing."""
    return {
        (record["type"], record["id"]): {
            name: value for name, value in record.items() if name == "unheard_of" or value not in (None, [], {})
        }
        for record in records
        if record["type"] != "header"
    }


@hypothesis_settings(max_examples=30, suppress_health_check=list(HealthCheck))
@given(graphs())
def test_export_then_import_gives_the_same_graph(cli, records):
    exports = [records]
    for _ in range(2):
        with tempfile.TemporaryDirectory() as folder:
            os.environ["MEMTRACE_STORE"] = str(Path(folder, "trace.db"))
            cli("import", file_of(*exports[-1]))
            exports.append([json.loads(line) for line in cli("export").out.split("\n")[:-1]])
    assert said(exports[1]) == said(records)
    assert exports[2] == exports[1]
    assert exports[1][0] == {"type": "header", "format": 1}


@pytest.mark.slow
def test_a_whole_store_moves_to_postgres_with_its_diagnoses(recorded, cli, postgres_server):
    remember("I moved to Berlin.", "Likes moving", key="home")
    ask("Where do I live?", {"home": "Likes moving"}, "Paris \0.")
    (before,) = cli("diagnose", "last", "--expected", "Berlin", "--json").rows
    cli("export", "--out", "all.jsonl")

    os.environ["MEMTRACE_STORE"] = postgres_server.new_database()
    assert "hunter2secret" not in cli("import", "all.jsonl").err
    moved = cli("export").rows
    assert moved == [json.loads(line) for line in Path("all.jsonl").read_text(encoding="utf-8").splitlines()]
    assert [row["operation"] for row in moved if row["type"] == "diagnosis"] == [before["operation"]]
    (after,) = cli("diagnose", "last", "--expected", "Berlin", "--json").rows
    assert (after["operation"], after["confidence"]) == (before["operation"], before["confidence"])


def test_importing_twice_changes_nothing(any_store, cli):
    file = file_of(MESSAGE, MEMORY, ADD)
    assert cli("import", file, "--json").rows == [{"file": "trace.jsonl", "variables": 2, "operations": 1}]
    before = cli("export").out
    assert "nothing new" in cli("import", file).out
    assert cli("export").out == before


def test_a_scopes_export_holds_what_its_operations_name_and_no_more(any_store, cli):
    shared, other = {**MESSAGE, "id": "t", "scope": None}, {**MESSAGE, "id": "b", "scope": "bob"}
    cli("import", file_of(MESSAGE, MEMORY, shared, other, {**ADD, "inputs": ["m", "t"]}))
    assert [row.get("id") for row in cli("export", "--scope", "ada").rows] == [None, "m", "f", "t", "add"]


def test_a_file_as_windows_saves_it(cli):
    typed = [{**MESSAGE, "type": "VARIABLE"}, {**MEMORY, "kind": "Memory"}, ADD]
    lines = [json.dumps(record, ensure_ascii=False) for record in typed]
    Path("saved.txt").write_bytes(("\r\n" + "\r\n\r\n".join(lines)).encode("utf-8-sig"))
    cli("import", "saved.txt")
    assert said(cli("export").rows) == said([MESSAGE, MEMORY, {**ADD, "status": "ok"}])


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ('{"type": "variable", "id": ', "line 3 is not JSON"),
        ("[1, 2]", "line 3 is not a valid record"),
        ({**MEMORY, "id": "x", "kind": "dream"}, "line 3 is not a valid record (kind:"),
        ({**MEMORY, "id": "x", "time": "01/02/2025"}, "could be day first or month first"),
        ({**MEMORY, "id": "x" * 801}, "longer than 800 bytes"),
        ({**MEMORY, "id": "x\ud800"}, "line 3 is not a valid record"),
        ({**MEMORY, "text": "Lives in Rome"}, "line 3: the variable 'f' already exists with other content"),
        ({**ADD, "inputs": ["nowhere"]}, "line 3: the operation 'add' names the variable 'nowhere'"),
        ({**ADD, "inputs": ["f"]}, "line 3: the operation 'add' depends on its own output"),
        ({**ADD, "kind": "retrieve", "attributes": {"top_k": "many"}}, "top_k"),
        ({**MEMORY, "id": "x", "attributes": json.loads('{"a":' * 70 + "1" + "}" * 70)}, "nested more than 64 deep"),
        ("[" * 100_000, "line 3 is nested too deeply"),
        ({"type": "header", "format": 2}, "from a newer release"),
    ],
    ids=lambda value: str(value)[:30].encode("ascii", "replace").decode(),
)
def test_a_bad_line_is_named_and_nothing_is_stored(cli, read_trace, line, message):
    good = file_of({**MESSAGE, "id": "fine"}, name="good.jsonl")
    refused = cli("import", good, file_of(MESSAGE, MEMORY, line), code=2)
    assert "trace.jsonl" in refused.err
    assert message in refused.err
    assert len(refused.err.splitlines()) == 1
    assert read_trace().find_nodes() == []


def test_a_failed_import_stores_nothing(any_store, cli, read_trace):
    many = [{**MESSAGE, "id": f"m{number}"} for number in range(4100)]
    cli("import", file_of(*many, "not JSON"), code=2)
    assert read_trace().find_nodes() == []


def test_half_an_emoji_in_a_text_is_replaced(cli):
    cli("import", file_of({**MESSAGE, "text": "cut \ud83d", "attributes": {"note": "\ud83d"}}))
    assert [(row["text"], row["attributes"]) for row in cli("export").rows[1:]] == [("cut \ufffd", {"note": "\ufffd"})]


def test_a_line_past_the_limit_is_refused(cli, monkeypatch):
    monkeypatch.setattr(tracefile, "LINE_BYTES", 2**20)
    assert "line 2 is longer than 1 MiB" in cli("import", file_of(MESSAGE, "x" * 2**21), code=2).err


@pytest.mark.parametrize(
    ("content", "message"),
    [(b"", "is empty"), (b"name,age\n", "known format"), (json.dumps(MESSAGE).encode("utf-16"), "UTF-8")],
)
def test_a_foreign_file_is_refused(cli, content, message):
    Path("odd").write_bytes(content)
    assert message in cli("import", "odd", code=2).err


def test_a_deep_first_line_is_looked_at_in_little_memory():
    tracemalloc.start()
    assert not tracefile.recognises(b'{"graph": {"type": "variable"}, "a": ' + b"[" * 20_000)
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert peak < 20 * 2**20


def test_a_missing_file_is_named(cli):
    assert "nowhere.jsonl cannot be used" in cli("import", "nowhere.jsonl", code=2).err


def test_an_export_never_overwrites_the_store(cli, store_path):
    cli("import", file_of(MESSAGE))
    assert "the store itself" in cli("export", "--out", store_path, code=2).err
    assert len(cli("export").rows) == 2


def test_a_store_that_is_missing_empty_foreign_or_newer(cli, store_path, read_trace):
    assert "There is no trace at" in cli("answers", code=2).err
    assert not store_path.parent.exists()
    read_trace().store.database.run("SELECT 1")
    assert "is empty" in cli("answers", code=2).err
    read_trace().store.database.run("UPDATE memtrace_version SET version_num = '2'")
    assert "from a newer release: upgrade" in cli("answers", code=2).err

    os.environ["MEMTRACE_STORE"] = "app.db"
    with closing(sqlite3.connect("app.db")) as other:
        other.execute("CREATE TABLE orders (id)")
    assert "another program's database" in cli("import", file_of(MESSAGE), code=2).err
    os.environ["MEMTRACE_STORE"] = "trace.jsonl"
    assert "cannot be used (file is not a database)" in cli("answers", code=2).err
    os.environ["MEMTRACE_STORE"] = "mysql://localhost/app"
    assert "URL of an unknown kind" in cli("answers", code=2).err
