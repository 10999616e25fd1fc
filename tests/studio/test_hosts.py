"""Real AgentScope apps, on a scripted model, against the stand-in."""

import asyncio
import os

import pytest
from starlette.testclient import TestClient

import memtrace_plugin as memtrace
from memtrace_plugin.testing.model_server import ModelServer
from memtrace_studio.panel.app import create_panel
from tests.adapters.scripted import chat_model

pytestmark = pytest.mark.slow

VERSION_ONE = """
    import asyncio, sys
    import agentscope
    from agentscope.agent import ReActAgent
    from agentscope.formatter import OpenAIChatFormatter
    from agentscope.message import Msg
    from agentscope.model import OpenAIChatModel

    import memtrace_plugin
    from memtrace_studio import feed, relay

    relay.EXIT_PATIENCE = feed._TIMEOUT = 60
    agentscope.init(project="theirs", name="their name", studio_url=sys.argv[2])
    model = OpenAIChatModel("scripted", api_key="unused", stream=False, client_kwargs={"base_url": sys.argv[1]})
    agent = ReActAgent("Friday", "Be brief.", model, OpenAIChatFormatter())
    # As with a slow model, the turn's first operations are sent before it ends.
    agent.register_instance_hook("post_reasoning", "flush", lambda *_: memtrace_plugin.flush() and None)
    asyncio.run(agent(Msg("ada", "Which city do I live in?", "user")))
"""


def test_a_version_two_agent_appears_with_its_session_as_the_run(studio, play, cli):
    def story():
        from agentscope.agent import Agent
        from agentscope.message import UserMsg

        def respond(_):
            memtrace.flush()
            return "You live in Paris."

        with ModelServer(respond) as server:
            agent = Agent("Friday", "Be brief.", chat_model(server.url))
            sessions.append(agent.state.session_id)
            asyncio.run(agent.reply(UserMsg("ada", "Which city do I live in?")))

    sessions = []
    play(story)
    cli("diagnose", "last", "--expected", "Berlin")
    assert list(studio.runs) == sessions
    asked, answered = studio.chat(sessions[0])
    assert (asked["replyName"], asked["messages"][0]["content"]) == ("ada", "Which city do I live in?")
    assert (answered["replyName"], answered["messages"][0]["content"]) == ("Friday", "You live in Paris.")
    assert "MemTrace" in answered["messages"][1]["content"][0]["text"]
    assert {"turn", "assemble", "generate", "diagnosis"} <= {span["name"] for span in studio.spans_of(sessions[0])}


def test_a_version_one_app_keeps_its_own_run_and_gets_the_diagnosis_in_its_reply(studio, run_app, host_python, cli):
    with ModelServer(lambda _: "You live in Paris.") as server:
        run_app(VERSION_ONE, server.url, studio.url, python=host_python("version-one"))
    cli("diagnose", "last", "--expected", "Berlin")
    ((run, _),) = studio.registrations
    assert (studio.runs[run]["project"], studio.runs[run]["name"]) == ("theirs", "their name")
    (reply,) = studio.chat(run)
    answer, note = (message["content"][0]["text"] for message in reply["messages"])
    assert (answer, note[:10]) == ("You live in Paris.", "**MemTrace")
    ours = [span for span in studio.spans.values() if "memtrace" in span["attributes"]]
    assert {span["conversationId"] for span in ours} == {run}
    with TestClient(create_panel(os.environ["MEMTRACE_STORE"], studio.url)) as panel:
        opened = panel.get("/memtrace/run", params={"id": run, "open": "verdict"})
        clicked = panel.get("/memtrace/reply", params={"run": run, "reply": reply["replyId"]}).json()["page"]
    assert "Is this verdict right?" in opened.text
    assert str(opened.url).endswith(f"/memtrace/{clicked}")
