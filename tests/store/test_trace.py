"""What the graph means once it is read, on SQLite and on PostgreSQL."""

import json
from datetime import datetime

import pytest
from sqlalchemy import inspect

import memtrace_plugin as memtrace
from memtrace_plugin.errors import InputError
from memtrace_plugin.graph import case
from memtrace_plugin.graph.view import Selection
from memtrace_plugin.recording import recorder
from memtrace_plugin.store import tables
from tests.stories import ask, remember

pytestmark = pytest.mark.usefixtures("any_store")


def test_the_tables_in_the_code_are_those_that_the_migration_makes(read_trace):
    made = inspect(read_trace().store.connection)
    assert set(made.get_table_names()) == {*tables.metadata.tables, "memtrace_version"}
    for name, table in tables.metadata.tables.items():
        assert [column["name"] for column in made.get_columns(name)] == table.columns.keys()


def test_a_hit_joins_the_version_that_it_read(recorded):
    first = remember("I live in Paris.", "Lives in Paris", key="home")
    early, _ = ask("Where?", {"home": "Lives in Paris"}, "Paris")
    second = remember("I moved to Berlin.", "Lives in Berlin", key="home", replaces="Lives in Paris")
    late, _ = ask("Where?", {"home": "Lives in Berlin"}, "Berlin")

    trace = recorded.trace()
    paris, berlin = trace.node(first.outputs[0].id), trace.node(second.outputs[0].id)
    early, late = trace.step(early.id), trace.step(late.id)
    assert (early.inputs[1], late.inputs[1]) == (paris.id, berlin.id)
    assert trace.versions(berlin) == [paris, berlin]
    assert (trace.ended_by(paris).id, trace.ended_by(berlin)) == (second.id, None)
    assert (trace.liveness(paris, late), trace.liveness(berlin, early)) == ("ended", "unwritten")
    assert [step.id for step in trace.consumers(paris.id)] == [early.id, second.id]
    assert len(trace.some_consumers(paris.id, 1)) == 1


def test_a_text_that_returns_joins_its_latest_write(recorded):
    remember("Paris.", "Lives in Paris", key="home")
    remember("Berlin.", "Lives in Berlin", key="home")
    back = remember("Paris again.", "Lives in Paris", key="home")
    search, _ = ask("Where?", {"home": "Lives in Paris"}, "Paris")
    assert recorded.trace().step(search.id).inputs[1] == back.outputs[0].id


def test_a_hit_with_no_write_is_a_root(recorded):
    search, _ = ask("Where?", {"home": "Lives in Oslo"}, "Oslo")
    trace = recorded.trace()
    hit = trace.inputs(trace.step(search.id))[1]
    assert (hit.text, hit.producer, trace.writes_of(hit)) == ("Lives in Oslo", None, [])


def test_experiments_do_not_share_keys(recorded):
    with memtrace.context(experiment="one"):
        written = remember("Paris.", "Lives in Paris", key="home")
    with memtrace.context(experiment="two"):
        search, _ = ask("Where?", {"home": "Lives in Paris"}, "Paris")
        remember("Berlin.", "Lives in Berlin", key="home")
    trace = recorded.trace()
    assert trace.inputs(trace.step(search.id))[1].producer is None
    assert trace.ended_by(trace.node(written.outputs[0].id)) is None


@pytest.mark.parametrize("fails", [False, True])
def test_a_delete_retires_what_it_read_unless_it_failed(recorded, fails):
    written = remember("Paris.", "Lives in Paris", key="home")
    with memtrace.operation("delete", scope="ada") as op:
        op.read("home", "Lives in Paris")
        if fails:
            op.fail("no such index")
    trace = recorded.trace()
    assert trace.ended_by(trace.node(written.outputs[0].id)) == (None if fails else trace.step(op.id))


def test_a_write_that_overlaps_a_search_was_possibly_live(recorded):
    with memtrace.operation("add", scope="ada") as write:
        memory = write.output("memory", "Lives in Berlin", key="home")
        search, _ = ask("Where?", {}, "I do not know")
    trace = recorded.trace()
    assert trace.liveness(trace.node(memory.id), trace.step(search.id)) == "possibly"


def test_a_search_joins_a_write_whose_host_has_its_clock_a_year_ahead(cli, read_trace, tmp_path):
    def host(name, year, variable, operation):
        clock = {"started": f"{year}-01-01T00:00:00Z", "ended": f"{year}-01-01T00:00:01Z", "time": f"{year}-01-01"}
        memory = {"type": "variable", "id": variable, "kind": "memory", "text": "Berlin", "key": "home", "scope": "ada"}
        records = [memory, {"type": "operation", "id": name, "run": name, "scope": "ada", **clock, **operation}]
        (tmp_path / name).write_text("\n".join(map(json.dumps, records)), encoding="utf-8")
        cli("import", tmp_path / name)

    host("reader", 2025, "hit", {"kind": "retrieve", "inputs": ["hit"]})
    host("writer", 2026, "written", {"kind": "add", "outputs": ["written"]})
    trace = read_trace()
    assert trace.step("reader").inputs == ("written",)
    assert trace.liveness(trace.node("written"), trace.step("reader")) == "live"


def test_of_two_operations_with_one_id_the_first_is_kept(recorded):
    for name, text, flush in [("first", "one", True), ("first", "two", False), ("second", "three", False)]:
        with memtrace.operation("add", id=name, inputs=[memtrace.variable("message", text)]) as op:
            op.output("memory", text, id="chosen")
        assert not flush or memtrace.flush()
    trace = recorded.trace()
    assert [node.text for node in trace.inputs(trace.step("first"))] == ["one"]
    assert (trace.node("chosen").text, trace.node("chosen").producer) == ("one", "first")
    assert trace.step("second").outputs == ()
    (unread,) = [node for node in trace.find_nodes() if node.text == "two"]
    assert trace.store.database.run("SELECT count(*) FROM memtrace_edges WHERE variable = ?", [unread.id]) == [(0,)]


def test_a_growing_window_is_stored_as_its_changes(recorded):
    lines = [f"Turn {number}: {'and so on, ' * 15}" for number in range(400)]
    ids = [memtrace.variable("prompt", "\n".join(lines[:end])).id for end in range(1, 401)]
    trace = recorded.trace()
    ((stored,),) = trace.store.database.run("SELECT sum(length(body)) FROM memtrace_texts")
    assert stored < sum(node.size for node in trace.nodes(ids)) / 20
    assert [trace.node(ids[end - 1]).text for end in (7, 400)] == ["\n".join(lines[:end]) for end in (7, 400)]


def test_equal_texts_are_stored_once(recorded):
    for scope in ("ada", "bob"):
        memtrace.variable("message", "The same words.", scope=scope)
    assert recorded.trace().store.database.run("SELECT count(*) FROM memtrace_texts") == [(1,)]


def test_an_answer_is_named_by_id_prefix_reply_id_or_last(recorded):
    for name, key, day in [("abc1", "reply-9", 2), ("abd2", "reply-8", 1)]:
        with memtrace.operation("generate", time=datetime(2025, 1, day)) as op:
            op.output("answer", name, id=name, key=key)
    trace = recorded.trace()
    assert [trace.answer(name).id for name in ("abd2", "abc", "reply-8", "last")] == ["abd2", "abc1", "abd2", "abc1"]
    with pytest.raises(InputError, match="more than one answer"):
        trace.answer("ab")
    for unknown in ("zzz", "%", "a_c", ""):
        with pytest.raises(InputError, match="No answer has the id"):
            trace.answer(unknown)


def test_selection_and_paging(recorded):
    ids = [memtrace.variable("message", day, scope="ada", time=f"2025-01-0{day}").id for day in range(1, 6)]
    memtrace.variable("message", "other", scope="bob", time="2025-01-03")
    trace = recorded.trace()
    middle = trace.find_nodes(Selection("ada", since=datetime(2025, 1, 2), until=datetime(2025, 1, 4)))
    assert [node.id for node in middle] == ids[1:4]
    assert trace.find_nodes(after=middle[0].position, before=middle[2].position) == [middle[1]]
    assert [node.text for node in trace.find_nodes(newest=True, limit=2)] == ["other", "5"]


def test_scopes_are_linked_only_by_the_hosts_own_ids(recorded):
    for scope, session in [("ada", "s1"), ("s1", None), ("bob", "s2")]:
        with memtrace.operation("add", scope=scope, attributes={"session": session}) as op:
            op.output("memory", scope)
    trace = recorded.trace()
    assert [trace.linked_scopes(scope) for scope in ("ada", "s1", "bob")] == [{"s1"}, {"ada"}, set()]


def test_a_case_is_a_subgraph(recorded):
    written = remember("I live in Paris.", "Lives in Paris", key="home")
    remember("I like tea.", "Likes tea", key="drink")
    _, answer = ask("Where?", {"home": "Lives in Paris"}, "Paris.")
    trace = recorded.trace()
    back = {each.id for each in case.ancestry(trace, [trace.node(answer.id)])}
    forward = {each.id for each in case.descent(trace, [trace.node(written.inputs[0].id)])}
    assert len(back) == 10
    assert back - forward == {trace.question(trace.node(answer.id)).id}


def test_an_adapter_can_note_a_gap(recorded):
    recorder.gap("this layer's writes cannot be seen", scope="ada")
    trace = recorded.trace()
    assert [gap.reason for gap in trace.gaps("ada")] == ["this layer's writes cannot be seen"]
    assert trace.gaps("bob") == []
