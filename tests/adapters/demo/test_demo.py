import re
import shlex
from pathlib import Path

import pytest

from memtrace_adapters.demo import model, story, tour
from memtrace_plugin import errors
from memtrace_plugin.store.opening import open_store


@pytest.mark.slow
def test_the_demo(cli, read_trace, monkeypatch):
    monkeypatch.setenv("MEMTRACE_PATCH", "the-users-own.toml")
    shown = cli("demo", "--json")
    trace = read_trace()
    assert {row["case"]: (row["error_type"], trace.step(row["operation"]).name) for row in shown.rows} == {
        "home": ("extraction", "mem0.extract"),
        "allergy": ("update", "mem0.update"),
        "sister": ("deletion", "mem0.delete"),
        "piano": ("retrieval", "mem0.search"),
        "hotel": ("extraction", "mem0.extract"),
    }
    assert [row["replays"][0]["verdict"] for row in shown.rows] == ["confirmed"] * 5
    assert [row["case"] for row in shown.rows if row["replays"][0]["uncovered"]] == ["home"]
    assert len({step.run for step in trace.find_steps()}) == 4
    assert "scripted" in shown.err
    assert re.search(r"after +right Your piano lesson is on Thursdays", shown.err)
    assert "Mem0Middleware(top_k=3)" in Path(".memtrace/demo/report.html").read_text(encoding="utf-8")

    suggested = [shlex.split(line) for line in re.findall(r"^   memtrace (.*)", shown.err, re.MULTILINE)]
    assert [words[0] for words in suggested] == ["ui", "diagnose", "why", "check", "follow"]
    for words in suggested[1:]:
        assert cli(*words, code=1 if words[0] == "check" else 0).out
    assert len(cli("diagnose", "--cases", ".memtrace/demo/cases.jsonl", "--json").rows) == 5
    with open_store() as store:
        assert tour._unused_experiment(store) == "demo-2"


def test_the_app_does_not_import_us():
    assert "memtrace_" not in story.APP.read_text(encoding="utf-8")


def test_without_the_hosts_it_prints_the_install_line(cli, monkeypatch):
    monkeypatch.setattr(errors, "find_spec", lambda name: None)
    assert 'pip install ".[demo]"' in cli("demo", code=2).err


def respond(system, *said):
    messages = [{"role": "system", "content": system}, *({"role": "user", "content": text} for text in said)]
    return model.respond({"messages": messages})


def test_a_better_prompt_gets_a_better_answer():
    memories, question = "## Memories\n- User lives in Paris.\n- User moved to Berlin.", "Where do I live?"
    assert respond("Be brief.", question) == "I don't know."
    assert respond("Be brief.", question, memories) == "You live in Paris."
    assert respond("Go by the latest memory.", question, memories) == "You live in Berlin."


def test_better_instructions_get_a_better_extraction():
    asked = "## New Messages\nuser: I moved to Berlin.\n"
    assert respond("", asked).content == '{"memory": []}'
    assert "User moved to Berlin." in respond("", f"{asked}## Custom Instructions\nKeep events.").content
