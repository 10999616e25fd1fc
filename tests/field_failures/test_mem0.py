"""Failures that Mem0's users have reported, on the real Mem0. Only the language model is scripted."""

import json
import re
from pathlib import Path

import pytest

from memtrace_adapters import chat
from tests.adapters import scripted
from tests.adapters.conformance.models import shown_to_decision
from tests.field_failures.conftest import DUNNO

pytestmark = pytest.mark.slow

WHERE = "Where do I live?"


@pytest.fixture
def app(recorded, model):
    from tests.field_failures.apps.quick_start import QuickStart

    started = QuickStart(model.url, scripted.memory_config(model.url))
    yield started
    started.memory.vector_store.client.close()


def extracting(*facts):
    return lambda request: scripted.new_messages(request) and scripted.extracted(facts)


def test_the_healthy_app_has_no_finding(app, found):
    assert app.ask(WHERE) == DUNNO
    app.tell("I live in Berlin.")
    app.tell("I live in Berlin.")
    assert app.ask(WHERE) == "You live in Berlin."
    assert found() == []


def test_bad_json_looks_like_nothing_to_remember(app, model, found, blamed):
    model.quirk = lambda request: scripted.new_messages(request) and "Sure! The user lives in Berlin."
    assert app.tell("I live in Berlin.") == []
    assert app.ask(WHERE) == DUNNO
    assert found() == [("hidden-failure", "mem0.extract")]
    assert "Sure!" in found.evidence
    assert blamed() == ("extraction", "mem0.extract", "hidden error")


def test_the_extractor_finds_nothing_and_the_call_reports_success(app, model, found, blamed, cli):
    model.quirk = extracting()
    assert app.tell("I live in Berlin.") == []
    assert app.ask(WHERE) == DUNNO
    assert found() == []
    assert blamed() == ("extraction", "mem0.extract", "nothing extracted")
    (fate,) = cli("follow", "it forgot where I live", "--json").rows
    assert (fate["fate"], [row["text"] for row in fate["missed"]]) == ("never stored", [DUNNO])


def test_a_system_prompt_is_stored_as_a_fact(app, model, found):
    model.quirk = extracting("The assistant is Max, a cheerful travel agent")
    system = {"role": "system", "content": "You are Max, a cheerful travel agent."}
    assert app.tell([system, {"role": "user", "content": "Good morning."}])
    assert found() == [("unsupported-fact", "mem0.extract")]
    assert system["content"] in found.evidence


def test_a_recalled_memory_is_stored_again(app, model, found):
    app.tell("I live in Berlin.")
    app.ask("Is the place that I live rainy?", threshold=0)
    model.quirk = extracting("User lives in Berlin")
    assert app.tell(app.messages)
    assert ("stored-again", "mem0.add") in found()


def test_a_changed_fact_is_added_beside_the_old_one(app, found, blamed):
    app.tell("I live in Paris.")
    app.tell("These days I live in Berlin.")
    assert app.ask(WHERE, top_k=1) == "You live in Paris."
    assert found() == [("both-live", "mem0.add")]
    assert blamed() == ("retrieval", "mem0.search", "stale")


def test_written_under_one_scope_and_read_under_another(app, found, blamed):
    app.tell("I live in Berlin.", user_id="ada", run_id="monday")
    assert app.ask(WHERE, {"user_id": "ada", "run_id": "tuesday"}) == DUNNO
    assert found() == [("never-written", "mem0.search")]
    assert "monday" in found.evidence
    assert blamed() == ("retrieval", "mem0.search", "scope")


def test_retrieved_but_the_prompt_has_no_place_for_it(app, found, blamed):
    app.template = "You are a helpful assistant."
    app.tell("I live in Berlin.")
    assert app.ask(WHERE) == DUNNO
    assert found() == [("not-in-prompt", "mem0.search")]
    assert blamed() == ("retrieval", "openai.prompt", "dropped")


def test_a_search_that_names_no_user_reads_everybodys(app, found):
    app.tell("I live in Paris.", user_id="ben", agent_id="bot")
    app.tell("I live in Berlin.", user_id="ada", agent_id="bot")
    app.ask(WHERE, {"agent_id": "bot"})
    assert found() == [("scope-leak", "mem0.search")]


def delete_what_is_contradicted(request):
    """Mem0 1.x's prompt says to delete a memory that a new fact contradicts, and says nothing of the new fact."""
    prompt = chat.render(request["messages"])
    if "You are a smart memory manager" in prompt:
        stored, (fact,) = shown_to_decision(prompt)
        clashing = [old for old in stored if "live in" in old["text"] and "live in" in fact]
        actions = [{**old, "event": "DELETE"} for old in clashing] or [{"id": "9", "text": fact, "event": "ADD"}]
        return json.dumps({"memory": actions})
    if "Information Organizer" in prompt:
        return json.dumps({"facts": re.findall(r"user: (.*)", chat.words(request["messages"][-1]))})
    return None


@pytest.fixture
def on_version_one(model, run_app, host_python):
    model.quirk = delete_what_is_contradicted
    arguments = (Path(__file__).parent / "apps" / "moving.py", model.url, json.dumps(scripted.memory_config(model.url)))
    return lambda story: run_app(*arguments, story, python=host_python("version-one")).out.strip()


def test_a_memory_is_deleted_and_its_replacement_never_stored(on_version_one, found, blamed):
    assert on_version_one("ada") == DUNNO
    assert found() == [("unreplaced-delete", "mem0.delete")]
    assert "I live in Berlin." in found.evidence
    assert blamed()[:2] == ("extraction", "mem0.decide")


def test_distance_is_read_as_similarity(on_version_one, found, blamed):
    assert on_version_one("ben") == DUNNO
    assert found() == [("inverted-threshold", "mem0.search")]
    assert blamed() == ("retrieval", "mem0.search", "threshold")
