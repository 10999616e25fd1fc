import asyncio
import json

import pytest

import memtrace_plugin as memtrace
from memtrace_plugin.store import notes
from tests.attribution.plots import ask, rewrite, small_talk, tell

HOSTILE = "[bold red]x[/] \x1b[2J <img src=x onerror=alert(1)>"


@pytest.fixture
def update(recorded):
    small_talk()
    update, version = rewrite(
        tell(f"I moved to Berlin. {HOSTILE}", "User lives in Berlin")[1], "User lives in Paris", name="tidy"
    )
    ask("Where do I live?", [version], "You live in Paris.")
    return update.id


def test_the_screen_tells_the_story_and_keeps_text_as_text(update, cli):
    screen = cli("diagnose", "last", "--expected", "Berlin").out
    story = [
        "You live in Paris.",
        "Update: overwritten",
        update,
        "I moved to Berlin.",
        "LOST",
        "before  User lives in Berlin",
    ]
    story += ["after   User lives in Paris", "How sure", "What to change"]
    places = [screen.index(words) for words in story]
    assert places == sorted(places)
    assert "[bold red]x[/]" in screen
    assert "\x1b" not in screen


def test_json_has_the_contracts_fields_and_is_stored(update, cli, recorded):
    (row,) = cli("diagnose", "last", "--expected", "Berlin", "--json").rows
    assert (row["question"], row["error_type"], row["operation"]) == ("Where do I live?", "update", update)
    assert {"error_type", "operation", "mechanism", "explanation"} <= row["faults"][0].keys()
    (stored,) = notes.diagnoses(recorded.trace().store)
    assert (stored["case"], stored["confidence"]) == (row["case"], row["confidence"])


def test_a_bad_row_costs_only_itself(update, cli, tmp_path):
    rows = [
        {"case": "bad", "answer": "nowhere", "expected": "x"},
        {"case": "good", "answer": "last", "expected": "Berlin"},
    ]
    (tmp_path / "cases.jsonl").write_text("\n".join(map(json.dumps, rows)), encoding="utf-8")
    result = cli("diagnose", "--cases", "cases.jsonl", "--json", code=3)
    assert [(row["case"], row["operation"]) for row in result.rows] == [("good", update)]
    assert "nowhere" in result.err


def test_failed_takes_what_a_judge_rejected_and_judges_the_unjudged(update, cli):
    memtrace.expect("Berlin", correct=False, case="rejected")
    for case, answer, correct in (
        ("accepted", "Paris", True),
        ("right", "The cello.", None),
        ("wrong", "The tuba.", None),
    ):
        ask("Which instrument do I play?", [], answer)
        memtrace.expect("cello", correct=correct, case=case)
    assert [row["case"] for row in cli("diagnose", "--failed", "--json").rows] == ["rejected", "wrong"]
    assert "2 answers: 1 update, 1 retrieval." in cli("diagnose", "--failed").out
    assert cli("diagnose", "--failed", "--scope", "bob").out == ""


@pytest.mark.parametrize(
    ("arguments", "advice"),
    [
        ([], "Give one of"),
        (["last"], "--expected"),
        (["last", "--failed", "--expected", "x"], "Give one of"),
        (["--failed", "--expected", "x"], "leave them out"),
        (["nowhere", "--expected", "x"], "memtrace answers"),
        (["last", "--expected", " ? "], "is empty"),
        (["last", "--expected", "x" * 5000], "key facts"),
        (["last", "--expected", "x", "--evidence", "nowhere"], "no variable"),
        (["last", "--expected", "x", "--method", "guess"], "no method"),
        (["last", "--expected", "x", "--replay"], "MEMTRACE_MODEL"),
        (["--failed", "--replay"], "MEMTRACE_MODEL"),
    ],
)
def test_bad_input_gets_one_sentence(update, cli, arguments, advice):
    result = cli("diagnose", *arguments, code=2)
    assert advice in result.err
    assert (result.out, result.err.count("\n")) == ("", 1)


def test_inside_an_event_loop_and_as_html(update):
    async def in_a_loop():
        return memtrace.diagnose("last", expected="Berlin")

    html = asyncio.run(in_a_loop())._repr_html_()
    assert "Update: overwritten" in html
    assert "&lt;img" in html
    assert "<img" not in html


@pytest.mark.slow
def test_in_a_real_kernel():
    from jupyter_client.manager import start_new_kernel

    cell = """
import asyncio, memtrace_plugin as memtrace
asyncio.get_running_loop()
memtrace.enable()
with memtrace.context(scope="ada"):
    with memtrace.operation("add", inputs=[memtrace.variable("message", "I moved to Berlin.")]) as op:
        memory = op.output("memory", "Ada lives in Berlin", key="home")
    with memtrace.operation("generate", inputs=[memtrace.variable("query", "Where do I live?"), memory]) as op:
        op.output("answer", "In Paris.")
memtrace.diagnose("last", expected="Berlin")
"""
    manager, client = start_new_kernel(startup_timeout=300)
    messages = []
    try:
        reply = client.execute_interactive(cell, output_hook=messages.append, timeout=300)
    finally:
        client.stop_channels()
        manager.shutdown_kernel(now=True)
    assert reply["content"]["status"] == "ok", reply["content"]
    (shown,) = [message["content"]["data"] for message in messages if message["msg_type"] == "execute_result"]
    assert "Response: ignored" in shown["text/html"]
