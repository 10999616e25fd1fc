import pytest

from memtrace_plugin.graph.case import ancestry

pytestmark = pytest.mark.slow


def behind_last_answer(scene):
    lineage = ancestry(scene.trace, [scene.trace.answer("last", scene.selection)])
    return {getattr(node, "text", None) for node in lineage}


def test_a_reply_with_a_tool(scene):
    turn, tool, (first, last) = (
        scene.only("agentscope.reply"),
        scene.only("agentscope.tool"),
        scene.steps("agentscope.model"),
    )
    assert turn.attributes == {"turn": True, "agent": "friday"}
    assert {step.parent for step in scene.trace.find_steps(scene.selection)} == {turn.id, None}
    assert scene.wrote(first) == scene.read(tool) == ["weather({'city': 'Oslo'})"]
    assert (tool.attributes["tool"], scene.wrote(tool)) == ("weather", ["Rain in Oslo."])
    assert last.attributes["request"]["messages"][-1]["content"] == "Rain in Oslo."
    assert (last.attributes["model"], last.attributes["reply"]) == ("scripted", "Take an umbrella.")
    assert last.attributes["usage"]["input_tokens"] > 0
    (answer,) = scene.trace.answers(scene.selection)
    assert (answer.key, answer.speaker, answer.text) == (scene.returned, "friday", "Take an umbrella.")
    assert scene.trace.question(answer).text == "What should I pack?"
    assert "Rain in Oslo." in behind_last_answer(scene)
    assert scene.errors() == []


def test_structured_output(scene):
    assert scene.returned == {"city": "Oslo"}
    assert scene.texts("answer") == ["Oslo it is."]
    assert not any("system-hint" in text for text in scene.texts("memory"))


def test_formatter_truncation(scene):
    prompt = scene.steps("agentscope.prompt")[-1]
    assert scene.returned in prompt.attributes["removed"]
    assert prompt.attributes["settings"] == {"max_tokens": "OpenAIChatFormatter(max_tokens=)"}
    assert scene.blamed("peanuts") == ("retrieval", "agentscope.prompt")


def test_a_summary_that_covers_less_than_it_removes(scene):
    compression = scene.only("agentscope.compress")
    assert len(compression.attributes["removed"]) == 2
    assert compression.attributes["covered"] == compression.attributes["removed"][1:]
    assert "Small talk." in compression.attributes["reply"]
    assert len(scene.errors()) == 1
    assert scene.blamed("peanuts") == ("update", "agentscope.compress")


def test_sql_loses_the_summary_when_reopened(scene):
    assert "peanuts" not in scene.texts("prompt")[-1]
    assert scene.blamed("peanuts") == ("retrieval", "agentscope.prompt")


def test_messages_put_into_sql_before_any_agent_reads_it(scene):
    assert "I live in Berlin." in behind_last_answer(scene)


def test_a_session_that_is_saved_before_it_is_ever_loaded(scene):
    assert scene.trace.answer("last", scene.selection).scope == "ada"
    assert "I live in Berlin." in behind_last_answer(scene)


def test_knowledge(scene):
    search = scene.only("agentscope.knowledge")
    assert scene.wrote(scene.only("agentscope.rewrite_query")) == scene.read(search, "query") == ["warranty lasts"]
    assert [each["key"] for each in search.attributes["candidates"]] == ["kettle#0", "kettle#1"]
    assert (search.space, search.attributes["top_k"]) == ("manual", 5)
    assert all(hit.producer for hit in scene.trace.inputs(search))
    assert scene.blamed("three years") == ("response", "agentscope.model")
    assert scene.errors() == []


def test_long_term_memory_as_tools(scene):
    assert scene.live()[-1].endswith("The cello.")
    assert {"I play the cello.", "Plays the cello"} <= behind_last_answer(scene)
    assert scene.texts("answer") == ["Noted.", "The cello."]
    assert scene.only("mem0.extract_facts").attributes["model"] == "scripted"
    assert scene.errors() == []


def test_a_reply_that_fails_before_its_write(scene):
    assert scene.returned is None
    assert "overloaded" in scene.only("agentscope.model").error
    unwritten = scene.only("agentscope.record")
    assert (unwritten.status, unwritten.scope, scene.read(unwritten)) == ("skipped", "ada", ["I play the cello."])


def test_a_long_term_memory_of_the_apps_own(scene):
    assert scene.read(scene.only("agentscope.Diary")) == ["What do I play?", "Plays the cello"]
    assert "Plays the cello" in behind_last_answer(scene)
    assert "Diary has no adapter" in scene.trace.gaps(None, scene.experiment)[0].reason


def test_agents_that_pass_messages(scene):
    assert scene.texts("message") == ["How do I cross?"]
    assert scene.texts("answer") == ["The bridge is closed.", "Take the ferry."]
    assert {"How do I cross?", "The bridge is closed."} <= behind_last_answer(scene)
    assert all("How do I cross?" in prompt for prompt in scene.texts("prompt"))
    assert len({node.key for node in scene.trace.find_nodes(scene.selection, ["memory"])}) == 2


def test_an_agent_inside_a_tool(scene):
    assert scene.texts("answer") == ["Ferry."]
    assert scene.read(scene.only("agentscope.tool"))[-1] == "It is closed."
    assert "Is the bridge open?" not in scene.texts("message")


def test_a_custom_agent_and_memory(scene):
    assert scene.texts("memory") == ["user: Hello.", "user: Hello.\nplain: Noted."]
    assert scene.wrote(scene.only("agentscope.model")) == scene.texts("answer") == ["Noted."]


def test_two_replies_of_one_agent_at_once(scene):
    assert sorted(scene.trace.question(answer).text for answer in scene.trace.answers(scene.selection)) == [
        "One.",
        "Two.",
    ]
    assert len(scene.live()) == 1
    assert len(scene.live()[0].splitlines()) == 4
