import pytest

pytestmark = pytest.mark.slow


def test_both_calls_and_each_decision(scene):
    extraction, decision = scene.only("mem0.extract_facts"), scene.only("mem0.decide")
    assert scene.read(extraction) == ["I moved to Berlin with my dog.", "Give the facts as JSON."]
    assert scene.wrote(extraction) == ["Lives in Berlin", "Has a dog"]
    assert scene.read(decision, "fact", "memory") == ["Lives in Berlin", "Has a dog", "Lives in Paris"]
    for call in (extraction, decision):
        assert (call.scope, call.attributes["model"]) == ("ada", "scripted")
        assert call.attributes["request"]["response_format"] == {"type": "json_object"}
        assert "Has a dog" in call.attributes["reply"]
        assert call.attributes["usage"]["input_tokens"] > 0
    assert [each["event"] for each in decision.attributes["decisions"]] == ["UPDATE", "ADD", "NONE"]
    assert scene.read(scene.only("mem0.update")) == ["Lives in Paris", "Lives in Berlin"]
    assert scene.live() == ["Lives in Berlin", "Has a dog"]
    assert scene.errors() == []


def test_async_memory(scene):
    assert scene.read(scene.only("mem0.delete"), "memory") == ["Lives in Paris"]
    assert scene.live() == scene.read(scene.only("mem0.search"), "memory") == ["Left Paris"]
    assert scene.errors() == []


def test_losses_that_mem0_only_logs(scene):
    assert scene.returned == [[], [], []]
    failed = scene.trace.find_steps(scene.selection, statuses=["failed"])
    reasons = {
        "mem0.extract_facts": "could not read",
        "mem0.decide": "overloaded",
        "mem0.update": "had not been shown",
        "mem0.delete": "no text",
        "mem0.add": "embedding",
    }
    assert [step.name for step in failed] == list(reasons)
    assert all(reasons[step.name] in step.error for step in failed)
    assert scene.live() == ["Lives in Paris"]


def test_search_candidates(scene):
    search = scene.only("mem0.search")
    assert scene.read(search) == ["Plays the cello", "Plays the cello"]
    assert [search.attributes[name] for name in ("top_k", "threshold", "filter")] == [2, 0.5, {"user_id": "ada"}]
    assert [(round(each["score"]), each["cut"]) for each in search.attributes["candidates"]] == [
        (1, None),
        (0, "threshold"),
    ]


def test_edits_by_the_app(scene):
    assert sorted(scene.read(scene.only("mem0.get_all"))) == ["Has a dog", "Lives in Paris"]
    assert scene.wrote(scene.only("mem0.update")) == scene.read(scene.only("mem0.reset")) == ["Lives in Berlin"]
    assert scene.read(scene.only("mem0.delete")) == ["Has a dog"]
    assert scene.live() == []
