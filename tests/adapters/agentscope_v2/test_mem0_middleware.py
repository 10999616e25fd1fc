import asyncio

import pytest
from agentscope.event import ReplyEndEvent
from agentscope.message import UserMsg
from agentscope.middleware import Mem0Middleware
from agentscope.tool import Toolkit

from memtrace_plugin.recording import recorder
from memtrace_plugin.testing.model_server import Reply
from tests.adapters.scripted import blamed, chat_model, embedding_model, memory_config, named, only, texts

pytestmark = pytest.mark.slow


@pytest.fixture
def talk(make_agent, memory):
    """Each message goes to a new agent, so that only Mem0 can carry a fact."""

    async def run(said, options):
        for text in said:
            middleware = Mem0Middleware(user_id="ada", **{"client": memory, "mode": "static_control", **options})
            agent = make_agent(middlewares=[middleware], toolkit=Toolkit(tools=await middleware.list_tools()))
            await agent.reply(UserMsg("ada", text))

    return lambda *said, **options: asyncio.run(run(said, options))


def test_a_turn_is_one_connected_graph(recorded, talk):
    talk("I live in Berlin.", "Where do I live?")
    trace = recorded.trace()
    assert {step.scope for step in trace.find_steps()} == {"ada"}
    told, asked = trace.find_nodes(kinds=["message"])
    turns = named(trace, "agentscope.reply")
    assert turns[0].attributes["user"] == "ada"
    extraction = named(trace, "mem0.extract")[0]
    assert (extraction.parent, extraction.inputs[:2]) == (turns[0].id, (told.id, trace.answers()[0].id))
    empty, search = named(trace, "mem0.search")
    assert (empty.status, search.status, search.parent) == ("empty", "ok", turns[1].id)
    assert search.attributes["settings"] == {
        "top_k": "Mem0Middleware(top_k=)",
        "threshold": "Mem0Middleware(threshold=)",
    }
    assert search.inputs[1:] == only(trace, "mem0.add").outputs
    assembly = named(trace, "agentscope.prompt")[1]
    assert assembly.inputs[1:] == (asked.id, *search.outputs)
    assert "- I live in Berlin." in trace.outputs(assembly)[0].text
    assert blamed(trace, "Berlin")[:2] == ("response", "agentscope.model")


def test_mem0_on_agentscopes_own_models(recorded, server, talk):
    from mem0.configs.base import MemoryConfig

    models = {"chat_model": chat_model(server.url), "embedding_model": embedding_model(server.url)}
    talk("I live in Berlin.", client=None, mem0_config=MemoryConfig(**memory_config(server.url, "own")), **models)
    trace = recorded.trace()
    extraction = only(trace, "mem0.extract")
    assert (extraction.attributes["model"], extraction.attributes["request"]) == ("scripted", server.requests[1])
    assert texts(trace.outputs(only(trace, "mem0.add"))) == ["I live in Berlin."]
    assert len(named(trace, "agentscope.model")) == len(trace.answers()) == 1


def test_a_search_error_that_the_middleware_swallows(recorded, memory, talk, monkeypatch):
    talk("I live in Berlin.")
    monkeypatch.setattr(memory.vector_store.client, "query_points", lambda *_, **__: 1 / 0)
    talk("Where do I live?")
    trace = recorded.trace()
    search = named(trace, "mem0.search")[1]
    assert (search.status, search.error) == ("failed", "ZeroDivisionError: division by zero")
    assert blamed(trace, "Berlin") == ("retrieval", "mem0.search", "hidden error")


def test_leaving_the_stream_skips_the_write(recorded, make_agent, memory, talk):
    async def leave():
        agent = make_agent(middlewares=[Mem0Middleware(user_id="ada", client=memory)])
        async for event in agent.reply_stream(UserMsg("ada", "I live in Berlin.")):
            assert recorder.current() is None
            if isinstance(event, ReplyEndEvent):
                break

    asyncio.run(leave())
    trace = recorded.trace()
    assert only(trace, "agentscope.reply").status == "ok"
    write = only(trace, "mem0.extract")
    assert (write.status, texts(trace.inputs(write))) == ("skipped", ["I live in Berlin.", "Noted."])
    talk("Where do I live?")
    assert blamed(recorded.trace(), "Berlin") == ("extraction", "mem0.extract", "never ran")


def test_a_background_write_that_the_exit_cancels(recorded, talk):
    talk("I live in Berlin.", await_write=False)
    write = only(recorded.trace(), "mem0.extract")
    assert (write.status, write.error) == ("skipped", "stopped by CancelledError")


def test_the_memory_tools(recorded, server, talk):
    server.replies = [
        Reply(tool_calls=[("add_memory", {"thinking": "", "content": ["Ada has a dog."]})]),
        "Noted.",
        Reply(tool_calls=[("search_memory", {"keywords": ["dog", "has"]})]),
        "I do not know.",
    ]
    talk("My dog is called Biscuit.", "What is my dog called?", mode="agent_control")
    trace = recorded.trace()
    adding, searching = named(trace, "agentscope.tool")
    choice = only(trace, "tool argument")
    assert (choice.parent, choice.inputs[1:]) == (adding.id, adding.inputs)
    assert only(trace, "mem0.extract").inputs[0] == choice.outputs[0]
    searches = named(trace, "mem0.search")
    assert [step.parent for step in searches] == [searching.id] * 2
    assert set(searching.inputs[1:]) == {step.outputs[0] for step in searches}
    assert [(node.kind, node.text) for node in trace.outputs(searching)] == [("context", "- Ada has a dog.")]
    assert blamed(trace, "Biscuit")[:2] == ("extraction", "tool argument")
