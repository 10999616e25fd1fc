import shlex
import sys
from pathlib import Path

import pytest

from memtrace_plugin.repair.evaluation import judges, playing
from memtrace_plugin.repair.evaluation.conversations import Question
from memtrace_plugin.testing.model_server import ModelServer
from tests.repair.people import APP, FUNCTION, dataset, events, person


def outcomes(result):
    return {row["case"]: row["error_type"] or row["correct"] for row in result.rows}


def asking(conversation, *questions):
    extra = [{"id": text, "question": text, "expected": "Berlin"} for text in questions]
    return {**conversation, "questions": [*extra, *conversation["questions"]]}


def test_judges_and_diagnoses_and_then_resumes(cli):
    data = dataset(person("ada", "city", "sister", "allergy", "unknown"))
    expected = {"ada/city": True, "ada/sister": "retrieval", "ada/allergy": "extraction", "ada/unknown": True}
    assert outcomes(cli("eval", data, *FUNCTION, "--json")) == expected
    assert len(events()) == 6

    again = cli("eval", data, *FUNCTION)
    assert len(events()) == 6
    assert "Keeping 4 answers" in again.err
    assert "33.3% (1/3; 6.2 to 79.2)" in again.out
    assert "unanswerable (apart)" in again.out
    assert {row["case"] for row in cli("diagnose", "--failed", "--json").rows} == {"ada/sister", "ada/allergy"}


def test_an_interrupt_loses_nothing_and_repeats_nothing(cli, monkeypatch):
    data, send = dataset(person("ada", "city", "dog")), playing.AppProcess.send

    def interrupted(app, event):
        if "dog" in event.get("question", ""):
            raise KeyboardInterrupt
        return send(app, event)

    with monkeypatch.context() as patched:
        patched.setattr(playing.AppProcess, "send", interrupted)
        cli("eval", data, *FUNCTION, code=130)
    assert outcomes(cli("eval", data, *FUNCTION, "--json")) == {"ada/city": True, "ada/dog": True}
    assert len(events()) == 4


def test_a_crash_or_a_hang_fails_only_its_case_which_is_asked_again(cli):
    data = dataset(asking(person("ada", "city"), "RAISE live?", "EXIT live?", "HANG live?"))
    rows = cli("eval", data, *FUNCTION, "--timeout", 8, "--json", code=3).rows
    assert [row["correct"] for row in rows] == [False, False, False, True]
    assert rows[0]["error"].startswith("RuntimeError: no key") and "sk-abc" not in rows[0]["error"]
    assert [row["error"] for row in rows[1:]] == ["the app exited with code 7", "no reply in 8 s", None]

    Path("mended").touch()
    assert all(outcomes(cli("eval", data, *FUNCTION, "--json")).values())
    assert events().count("Which city do I live in?") == 1


def test_a_failed_session_fails_only_its_conversation(cli):
    broken = person("ada", "city")
    broken["sessions"][1]["messages"].append("RAISE")
    first, second = cli("eval", dataset(broken, person("bo", "city")), *FUNCTION, "--json", code=3).rows
    assert first["error"].startswith("session 2 failed")
    assert second["correct"]


def test_a_command(cli):
    command = shlex.join([Path(sys.executable).as_posix(), APP.as_posix()])
    result = cli("eval", dataset(person("ada", "city", "sister")), "--command", command, "--json")
    assert outcomes(result) == {"ada/city": True, "ada/sister": "retrieval"}


def test_an_async_function_that_records_nothing_and_keeps_its_memory_in_the_process(cli):
    source = """
heard = []
async def respond(event):
    heard.extend(said["content"] for said in event.get("messages", ()))
    return heard[0]
"""
    Path("plain.py").write_text(source, encoding="utf-8")
    arguments = ("--function", "plain:respond", "--judge", "contains", "--json")
    assert outcomes(cli("eval", dataset(person("ada", "city")), *arguments)) == {"ada/city": True}
    # The first process took its memory with it, so the sessions are played again.
    rows = cli("eval", dataset(person("ada", "city", "dog")), *arguments).rows
    assert [(row["given"], row["correct"]) for row in rows] == [
        ("I live in Berlin.", True),
        ("I live in Berlin.", False),
    ]


def test_an_experiment_is_not_resumed_with_something_else(cli):
    cli("eval", dataset(person("ada", "city")), *FUNCTION)
    assert "another judge" in cli("eval", "data.json", *FUNCTION, "--judge", "f1", code=2).err
    assert "other sessions" in cli("eval", dataset({**person("bo", "city"), "id": "ada"}), *FUNCTION, code=2).err


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ((), "Name the app once"),
        (("--function", "app.py"), "app.py:respond"),
        (("--function", "absent.py:respond"), "Cannot load absent.py:respond"),
        (("--command", "no-such-program"), "there is no program no-such-program"),
        ((*FUNCTION, "--conversations", "zed"), "No conversation is called 'zed'"),
        ((*FUNCTION, "--patch", "absent.toml"), "Cannot read the patch"),
        ((*FUNCTION, "--judge", "model"), "set MEMTRACE_MODEL"),
    ],
)
def test_bad_input(cli, arguments, message):
    assert message in cli("eval", dataset(person("ada", "city")), *arguments, code=2).err


@pytest.mark.parametrize(
    ("judge", "expected", "answer", "right"),
    [
        ("contains", ("Berlin",), "You live in berlin.", True),
        ("contains", ("Bern",), "You live in Berne.", False),
        ("contains", ("柏林",), "你住在柏林。", True),
        ("contains", ("Oslo", "Berlin"), "Berlin", True),
        ("f1", ("adoption agencies",), "an adoption agency", True),
        ("f1", ("Berlin",), "Paris, Rome, Oslo or Berlin", False),
        ("f1", ("Berlin",), "", False),
        ("f1", (), "You never mentioned that.", True),
        ("f1", (), "Mars.", False),
        ("local", ("Berlin",), "You live in Berlin these days.", True),
        ("local", ("Berlin",), "You live in Paris.", False),
    ],
)
def test_judges(read_trace, judge, expected, answer, right):
    with judges.open_judge(judge, read_trace().store) as judged:
        assert judged(Question(id="q", question="Where do I live?", expected=expected), answer) is right


def test_the_model_judge(read_trace, monkeypatch):
    with ModelServer(lambda request: '{"reason": "the same city", "correct": true}') as server:
        for name, value in {"MODEL": "scripted", "BASE_URL": server.url, "API_KEY": "unused"}.items():
            monkeypatch.setenv(f"MEMTRACE_{name}", value)
        with judges.open_judge("model", read_trace().store) as judged:
            assert judged(Question(id="q", question="Where?", expected=("Berlin",)), "The German capital")
    assert '"The German capital"' in server.requests[0]["messages"][0]["content"]
