"""The public calls, in this process."""

import asyncio
import logging
import os
import threading
import types
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime

import pytest

import memtrace_plugin as memtrace
from memtrace_plugin.recording import activation, patching, process, recorder
from tests.stories import ask, remember


def test_every_field_is_recorded(recorded):
    time = datetime(2025, 3, 1, 9, 30, tzinfo=UTC)
    with memtrace.context(experiment="trial", space="notes", time=time):
        said = memtrace.variable("message", "I moved.", scope="ada", speaker="Ada", key=7, attributes={"role": "user"})
        with memtrace.operation("other", inputs=[said]) as outer:  # noqa: SIM117
            with memtrace.operation("update", name="decide", inputs=[said, None], attributes={"model": "m"}) as op:
                old = op.read("home", "Paris")
                op.retire(old)
                new = op.output("memory", "Berlin", key="home")
    trace = recorded.trace()
    step, message, memory = trace.step(op.id), trace.node(said.id), trace.node(new.id)
    for each in (step, message, memory):
        assert (each.scope, each.experiment, each.space, each.time) == ("ada", "trial", "notes", time)
    assert (message.kind, message.text, message.speaker, message.key) == ("message", "I moved.", "Ada", "7")
    assert (message.attributes, step.attributes) == ({"role": "user"}, {"model": "m"})
    assert (memory.kind, memory.text, memory.key, memory.producer) == ("memory", "Berlin", "home", op.id)
    assert (step.kind, step.name, step.status, step.error, step.parent) == ("update", "decide", "ok", None, outer.id)
    assert (step.inputs, step.outputs, step.retires) == ((said.id, old.id), (new.id,), (old.id,))
    assert time < step.started <= step.ended <= datetime.now(UTC)
    assert step.run == recorder.writer.run.id


def test_with_tracing_off_the_calls_do_nothing(store_path):
    remember("Paris.", "Lives in Paris", key="home", replaces="Lives in Rome")
    assert ask("Where?", {"home": "Lives in Paris"}, "Paris")[1].text == "Paris"
    memtrace.expect("Paris")
    assert memtrace.flush()
    assert not store_path.parent.exists()


def test_statuses(recorded):
    error = KeyError("facts")
    with pytest.raises(KeyError) as raised, memtrace.operation("extract"):
        raise error
    assert raised.value is error
    with memtrace.operation("extract"), memtrace.suppressed(), memtrace.operation("add") as unseen:
        unseen.output("memory", "never stored")
    with memtrace.operation("retrieve", inputs=[memtrace.variable("query", "Where?")]):
        pass
    with memtrace.operation("add") as op:
        op.skip("the reply ended first")
    assert [(step.status, step.error) for step in recorded.trace().find_steps()] == [
        ("failed", "KeyError: 'facts'"), ("empty", None), ("empty", None), ("skipped", "the reply ended first"),
    ]  # fmt: skip


def test_a_later_change_by_the_app_does_not_reach_the_trace(recorded):
    request = {"messages": ["one"]}
    with memtrace.operation("generate", attributes={"request": request}) as op:
        pass
    request["messages"].append("two")
    assert recorded.trace().step(op.id).attributes == {"request": {"messages": ["one"]}}


def test_tasks_and_threads_keep_their_own_scope_and_parent(recorded):
    async def turn(scope):
        with memtrace.operation("other", scope=scope):
            await asyncio.sleep(0)
            await asyncio.to_thread(write, scope)

    def write(name):
        with memtrace.operation("add", name=name):
            pass

    async def several(prefix):
        await asyncio.gather(*(turn(f"{prefix}{number}") for number in range(10)))

    threads = [threading.Thread(target=asyncio.run, args=[several(prefix)]) for prefix in "abc"]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    trace = recorded.trace()
    writes = trace.find_steps(kinds=["add"])
    assert len(writes) == 30
    assert all(step.name == step.scope == trace.step(step.parent).scope for step in writes)


def test_a_cancelled_task_leaves_a_skipped_operation(recorded):
    async def write():
        with memtrace.operation("add", inputs=[memtrace.variable("message", "I moved.")]):
            await asyncio.Event().wait()

    async def app():
        task = asyncio.create_task(write())
        await asyncio.sleep(0)
        task.cancel()
        await task

    with pytest.raises(asyncio.CancelledError):
        asyncio.run(app())
    (step,) = recorded.trace().find_steps()
    assert (step.status, step.error, len(step.inputs)) == ("skipped", "stopped by CancelledError", 1)


def test_a_mistake_in_a_call_costs_one_warning(recorded, caplog):
    del os.environ["MEMTRACE_STRICT"]
    for _ in range(3):
        with memtrace.operation("remember", inputs=["not a variable"], time="soon"):
            pass
    assert [step.kind for step in recorded.trace().find_steps()] == ["other"] * 3
    assert len(caplog.records) == 3


def test_sampling_keeps_a_user_whole(read_trace):
    os.environ["MEMTRACE_SAMPLE"] = "50%"
    memtrace.enable()
    for _ in range(3):
        for user in range(100):
            remember("Paris.", "Lives in Paris", key="home", scope=f"user-{user}")
    assert memtrace.flush()
    kept = read_trace().scopes()
    assert 35 < len(kept) < 65
    assert {summary.messages for summary in kept} == {3}


def test_enabling_twice_changes_nothing_and_another_store_takes_over(recorded, read_trace, tmp_path):
    writer = recorder.writer
    memtrace.enable()
    assert recorder.writer is writer
    memtrace.variable("message", "here")
    first = os.environ["MEMTRACE_STORE"]
    memtrace.enable(tmp_path / "other.db")
    memtrace.variable("message", "there")
    activation.disable()
    stores = (first, tmp_path / "other.db")
    assert [[node.text for node in read_trace(store).find_nodes()] for store in stores] == [["here"], ["there"]]


def test_expect_judges_the_last_answer_of_a_scope(recorded):
    _, answer = ask("Where?", {}, "Paris")
    ask("Where?", {}, "Rome", scope="bob")
    memtrace.expect("Berlin", scope="ada", correct=False, case="home")
    trace = recorded.trace()
    (judge,) = trace.find_steps(kinds=["judge"])
    assert [(node.kind, node.text) for node in trace.inputs(judge)] == [("answer", "Paris"), ("expected", "Berlin")]
    assert (judge.inputs[0], judge.scope, judge.attributes) == (answer.id, "ada", {"correct": False, "case": "home"})


def test_a_hook_is_installed_once_and_bypassed_while_nothing_is_recorded():
    class Memory:
        def add(self, text):
            return text.upper()

    calls = []
    for _ in range(2):
        patching.patch(Memory, "add", lambda wrapped, instance, args, kwargs: calls.append(args) or wrapped(*args))
    assert (Memory().add("off"), calls) == ("OFF", [])
    memtrace.enable()
    assert (Memory().add("on"), calls) == ("ON", [("on",)])


def test_an_unsupported_version_gets_one_warning(caplog, monkeypatch):
    monkeypatch.setattr(process, "hosts", {})
    assert [patching.host("notes", found, supported=">=2,<3") for found in ("2.1", "3.0", "3.0")] == [
        True,
        False,
        False,
    ]
    assert [record.getMessage() for record in caplog.records] == [
        "memtrace: notes 3.0 is not supported, so its trace may be incomplete: install notes>=2,<3."
    ]


def test_a_hosts_swallowed_errors_are_heard_and_still_logged(caplog):
    with patching.logged("notes") as heard:
        for name in ("notes.store", "notestore"):
            logging.getLogger(name).error("lost")
    assert [record.name for record in heard] == ["notes.store"]
    assert len(caplog.records) == 2


def test_a_hosts_thread_pool_carries_the_operation(recorded):
    host = types.ModuleType("host")
    host.ThreadPoolExecutor = ThreadPoolExecutor
    patching.carry_context(host)
    with memtrace.operation("other") as op, host.ThreadPoolExecutor() as pool:
        assert pool.submit(recorder.current).result() is op
