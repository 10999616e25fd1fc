import pytest

pytestmark = pytest.mark.slow


def test_routing_summaries_merging_and_pruning(scene):
    assert scene.returned == [1, 1]
    routes, summaries = scene.steps("trace.route"), scene.steps("trace.summarize")
    assert [step.attributes["path"] for step in routes] == [["Cello"], ["Concert"], ["Weather"]]
    assert scene.read(routes[0]) == ["I play the cello.", "Noted."]
    assert routes[0].attributes["reply"] == "Cello"
    assert scene.read(summaries[1]) == ["Concert", "My cello concert is in May.", "Noted."]
    assert scene.wrote(summaries[1]) == ["The user plays the cello in May."]
    assert scene.only("trace.compare_topics").attributes["decision"]["related"] is True
    assert [node.text for node in scene.trace.nodes(scene.only("trace.merge").retires)] == scene.wrote(summaries[1])
    assert scene.read(scene.only("trace.prune")) == ["My cello concert is in May.", "Noted."]

    assert scene.read(scene.only("trace.search_topics"), "memory") == ["The user plays the cello."]
    assert "My cello concert is in May." in scene.read(scene.only("trace.search_messages"), "memory")
    assert "It is raining." in scene.read(scene.only("trace.synthesize"))
    steps = scene.trace.find_steps(scene.selection)
    assert {step.scope for step in steps} == {"ada"}
    assert all(node.producer for step in steps for node in scene.trace.inputs(step) if node.kind == "memory")


def test_a_model_that_keeps_failing(scene):
    assert scene.returned == "Error"
    (failed,) = scene.trace.find_steps(scene.selection, statuses=["failed"])
    assert (failed.name, scene.wrote(failed)) == ("trace.route", ["Error"])
    assert "overloaded" in failed.error


def test_a_loaded_tree_that_has_no_index(scene):
    assert [step.status for step in scene.steps("trace.index_message")] == ["ok", "ok", "skipped", "skipped"]
    assert "write-never-ran" in scene.errors()
    assert scene.blamed("peanuts") == ("extraction", "trace.index_message")


def test_the_apps_scope_outranks_the_file(scene):
    assert {step.scope for step in scene.trace.find_steps(scene.selection)} == {"ben"}
