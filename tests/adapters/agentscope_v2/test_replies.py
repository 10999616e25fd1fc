import asyncio

import pytest
from agentscope.agent import ContextConfig, ModelConfig
from agentscope.credential import DashScopeCredential
from agentscope.message import Msg, TextBlock, UserMsg
from agentscope.middleware import MiddlewareBase
from agentscope.model import ChatModelBase, ChatResponse, DashScopeChatModel
from agentscope.permission import PermissionBehavior, PermissionDecision
from agentscope.state import AgentState
from agentscope.tool import FunctionTool, Toolkit
from pydantic import BaseModel

import memtrace_plugin as memtrace
from memtrace_adapters import window
from memtrace_plugin.graph.case import ancestry
from memtrace_plugin.recording import activation
from memtrace_plugin.testing.model_server import Reply
from tests.adapters.scripted import blamed, chat_model, named, only, texts, tools_in

pytestmark = pytest.mark.slow

ALLOWED = PermissionDecision(behavior=PermissionBehavior.ALLOW, message="")
SUMMARY_FIELDS = ("task_overview", "current_state", "important_discoveries", "next_steps", "context_to_preserve")


def talk(agent, *said, **options):
    async def run():
        return [await agent.reply(UserMsg("ada", text), **options) for text in said]

    return asyncio.run(run())


def toolkit(function, permission=ALLOWED):
    return Toolkit(tools=[FunctionTool(function, description="A tool.", permission=permission)])


def dashscope_model(url, **options):
    return DashScopeChatModel(DashScopeCredential(api_key="unused", base_url=url), "scripted", **options)


@pytest.mark.parametrize("stream", [True, False])
@pytest.mark.parametrize("model", [chat_model, dashscope_model])
def test_every_field_of_a_reply(recorded, server, make_agent, model, stream):
    agent, question = make_agent(model=model(server.url, stream=stream)), UserMsg("ada", "Where is the Louvre?")
    server.replies = [Reply("In Paris, on the right bank of the Seine.", input_tokens=42)]
    returned = asyncio.run(agent.reply(question))

    trace, session = recorded.trace(), agent.state.session_id
    steps = {step.name: step for step in trace.find_steps()}
    assert len(trace.find_steps()) == 4
    turn, assembly, generation, update = (steps[f"agentscope.{n}"] for n in ("reply", "prompt", "model", "context"))
    assert [step.kind for step in (turn, assembly, generation, update)] == ["other", "assemble", "generate", "update"]
    assert {(step.scope, step.status, step.error) for step in steps.values()} == {(session, "ok", None)}
    assert turn.attributes == {"turn": True, "agent": "Friday", "session": session}
    assert assembly.parent == generation.parent == update.parent == turn.id
    assert turn.started <= assembly.ended <= generation.started < generation.ended <= turn.ended

    template, message = trace.inputs(assembly)
    assert (template.kind, template.text) == ("template", "Be brief.")
    assert template.attributes == {"setting": "Agent(system_prompt=)"}
    assert (message.kind, message.text, message.key) == ("message", "Where is the Louvre?", question.id)
    assert (message.speaker, message.attributes) == ("ada", {"role": "user"})
    (prompt,) = trace.inputs(generation)
    assert prompt.text.startswith("system: Be brief.\nada: Where is the Louvre?\nFriday: <system-reminder>")
    assert generation.attributes == {
        "model": "scripted",
        "request": server.requests[0],
        "reply": returned.get_text_content(),
        "usage": {"input_tokens": 42, "output_tokens": 11},
    }
    answer = trace.answer(returned.id)
    assert (answer.text, answer.speaker, answer.producer) == (returned.get_text_content(), "Friday", generation.id)
    assert trace.question(answer).id == message.id
    (version,) = trace.outputs(update)
    assert update.inputs == (message.id, answer.id)
    assert (version.key, version.attributes) == (f"Friday@{session}", {"role": "window"})
    assert version.text == f"ada: Where is the Louvre?\nFriday: {answer.text}"


def test_no_operation_lists_the_history(recorded, make_agent):
    talk(make_agent(), *(f"Message {number}." for number in range(8)))
    trace = recorded.trace()
    assert max(len(step.inputs) for step in trace.find_steps()) == 3
    assert len(trace.find_nodes(kinds=["message"])) == len(named(trace, "agentscope.context")) == 8


def test_a_restored_state_joins_the_window_that_was_saved(recorded, make_agent):
    first = make_agent()
    talk(first, "I live in Berlin.")
    window._windows.clear()
    talk(make_agent(state=AgentState.model_validate_json(first.state.model_dump_json())), "Where do I live?")
    trace = recorded.trace()
    said = [node for node in ancestry(trace, [trace.answer("last")]) if node.kind == "message"]
    assert sorted(texts(said)) == sorted(texts(trace.find_nodes(kinds=["message"])))
    assert sorted(texts(said)) == ["I live in Berlin.", "Where do I live?"]


def test_messages_that_the_app_puts_in_the_context_are_messages(recorded, make_agent):
    agent = make_agent(state=AgentState(context=[UserMsg("ada", "Seeded.")]))
    asyncio.run(agent.observe(UserMsg("ada", "Observed.")))
    agent.state.context.append(UserMsg("ada", "Appended."))
    talk(agent, "Asked.")
    trace = recorded.trace()
    said = [node for node in ancestry(trace, [trace.answer("last")]) if node.kind == "message"]
    assert sorted(texts(said)) == ["Appended.", "Asked.", "Observed.", "Seeded."]


def test_structured_output_is_the_answer(recorded, server, make_agent):
    class Home(BaseModel):
        city: str

    server.replies = [Reply(tool_calls=[("GenerateStructuredOutput", {"city": "Köln"})])]
    (returned,) = talk(make_agent(), "Where do I live?", structured_schema=Home)
    trace = recorded.trace()
    assert returned.structured_output == {"city": "Köln"}
    assert texts(trace.answers()) == ['{"city": "Köln"}']
    assert trace.answer("last").producer == only(trace, "agentscope.model").id


def test_a_failed_call_and_its_fallback_are_two_operations(recorded, server, make_agent):
    server.replies = [Reply("no such model", status=404), "Hello."]
    talk(make_agent(model_config=ModelConfig(fallback_model=chat_model(server.url))), "Hi.")
    failed, served = named(recorded.trace(), "agentscope.model")
    assert (failed.status, failed.outputs, served.status) == ("failed", (), "ok")
    assert "no such model" in failed.error
    assert failed.attributes["request"] == server.requests[0]


def test_a_model_class_of_the_apps_own(recorded, server, make_agent):
    class Canned(ChatModelBase):
        formatter = chat_model(server.url).formatter

        async def __call__(self, messages, tools=None, tool_choice=None):
            return ChatResponse(content=[TextBlock(text="Canned.")], is_last=True)

    talk(make_agent(model=Canned(None, "canned", None)), "Hi.")
    attributes = only(recorded.trace(), "agentscope.model").attributes
    assert (attributes["model"], attributes["reply"]) == ("canned", "Canned.")
    assert attributes["request"]["messages"][:2] == [
        {"role": "system", "content": "Be brief."},
        {"role": "user", "content": "Hi."},
    ]


def test_the_prompt_is_what_left_the_last_middleware(recorded, server, make_agent):
    class LastOnly(MiddlewareBase):
        async def on_model_call(self, agent, input_kwargs, next_handler):
            return await next_handler(messages=[each for each in input_kwargs["messages"] if each.role == "user"][-1:])

    talk(make_agent(middlewares=[LastOnly()]), "My dog is called Biscuit.", "What is my dog called?")
    trace = recorded.trace()
    assert texts(trace.outputs(named(trace, "agentscope.prompt")[-1])) == ["ada: What is my dog called?"]
    assert blamed(trace, "Biscuit")[:2] == ("retrieval", "agentscope.prompt")


def test_a_final_message_that_a_middleware_rewrites(recorded, make_agent):
    class Polite(MiddlewareBase):
        async def on_reply(self, agent, input_kwargs, next_handler):
            async for item in next_handler():
                yield item.model_copy(update={"content": [TextBlock(text="Sorry.")]}) if isinstance(item, Msg) else item

    (returned,) = talk(make_agent(middlewares=[Polite()]), "Hi.")
    trace = recorded.trace()
    assert trace.answer(returned.id).text == trace.answer("last").text == "Sorry."
    assert texts(trace.inputs(only(trace, "agentscope.final_message"))) == ["Noted."]


def test_a_history_that_the_app_clears_is_blamed(recorded, make_agent):
    agent = make_agent()
    with asyncio.Runner() as loop:
        loop.run(agent.reply(UserMsg("ada", "My dog is called Biscuit.")))
        agent.state.context.clear()
        loop.run(agent.reply(UserMsg("ada", "What is my dog called?")))
    assert blamed(recorded.trace(), "Biscuit")[:2] == ("update", "agentscope.context")


def test_an_agent_made_before_tracing_began(make_agent, recorded):
    activation.disable()
    agent = make_agent()
    with asyncio.Runner() as loop:
        loop.run(agent.reply(UserMsg("ada", "Untraced.")))
        memtrace.enable()
        loop.run(agent.reply(UserMsg("ada", "Traced.")))
    trace = recorded.trace()
    assert texts(trace.find_nodes(kinds=["message"])) == ["Traced."]
    assert "Untraced." in trace.inputs(only(trace, "agentscope.prompt"))[1].text


def test_no_secret_is_stored(recorded, make_agent, store_path):
    talk(make_agent(), "My password is hunter2x9.", "Thanks.")
    recorded.trace()
    stored = b"".join(path.read_bytes() for path in store_path.parent.glob("trace.db*"))
    assert b"My password is [redacted]" in stored
    assert b"hunter2x9" not in stored
    assert b"sk-abcdefghijklmnop" not in stored


def test_a_tool_call_and_its_result(recorded, server, make_agent):
    def weather(city: str):
        return f"It rains in {city}."

    server.replies = [Reply(tool_calls=[("weather", {"city": "Oslo"})]), "Rain."]
    talk(make_agent(toolkit=toolkit(weather)), "How is Oslo?")
    trace = recorded.trace()
    tool = only(trace, "agentscope.tool")
    assert tool.attributes == {"tool": "weather", "arguments": '{"city": "Oslo"}'}
    assert [(node.kind, node.text) for node in trace.inputs(tool)] == [("other", 'weather({"city": "Oslo"})')]
    (result,) = trace.outputs(tool)
    assert (result.kind, result.text, result.attributes) == ("message", "It rains in Oslo.", {"role": "tool"})
    assert result.id in named(trace, "agentscope.prompt")[1].inputs
    assert texts(trace.answers()) == ["Rain."]


def test_a_tool_that_raises_has_failed(recorded, server, make_agent):
    def broken():
        raise OSError("disk on fire")

    server.replies = [Reply(tool_calls=[("broken", {})])]
    talk(make_agent(toolkit=toolkit(broken)), "Try.")
    tool = only(recorded.trace(), "agentscope.tool")
    assert tool.status == "failed"
    assert "disk on fire" in tool.error


def test_a_reply_that_waits_for_permission_has_one_answer(recorded, server, make_agent):
    from agentscope.event import ConfirmResult, UserConfirmResultEvent

    def clock():
        return "Noon."

    server.replies = [Reply(tool_calls=[("clock", {})]), "It is noon."]
    agent = make_agent(toolkit=toolkit(clock, permission=None))

    async def run():
        await agent.reply(UserMsg("ada", "What time is it?"))
        results = [
            ConfirmResult(confirmed=True, tool_call=call) for call in agent.state.get_awaiting_tool_calls("Friday")
        ]
        await agent.reply(UserConfirmResultEvent(reply_id=agent.state.reply_id, confirm_results=results))

    asyncio.run(run())
    trace = recorded.trace()
    (answer,) = trace.answers()
    assert (answer.text, trace.question(answer).text) == ("It is noon.", "What time is it?")
    assert texts(trace.inputs(only(trace, "agentscope.tool"))) == ["clock({})"]


def test_a_cut_tool_result_is_blamed(recorded, server, make_agent):
    def manual():
        return "Keep the device dry.\n" * 40 + "The warranty lasts seven years."

    server.replies = [Reply(tool_calls=[("manual", {})]), "I do not know."]
    agent = make_agent(toolkit=toolkit(manual), context_config=ContextConfig(tool_result_limit=50))
    talk(agent, "How long does the warranty last?")
    trace = recorded.trace()
    cut = only(trace, "agentscope.truncate_result")
    assert cut.attributes == {"window": 50, "settings": {"window": "ContextConfig(tool_result_limit=)"}}
    assert (texts(trace.inputs(cut)), texts(trace.outputs(cut))) == ([manual()], [manual()[:199]])
    assert blamed(trace, "seven years")[1] == "agentscope.truncate_result"


def chat_past_the_limit(server, make_agent, summarise):
    def respond(request):
        return summarise if "generate_structured_output" in tools_in(request) else "Noted."

    server.replies = [respond] * 20
    agent = make_agent(model=chat_model(server.url, context_size=1500), context_config=ContextConfig(reserve_ratio=0.3))
    talk(agent, "My dog is called Biscuit.", *["It rained all day. " * 35] * 7, "What is my dog called?")
    return agent


def test_compression_with_what_it_dropped(recorded, server, make_agent):
    summary = dict.fromkeys(SUMMARY_FIELDS, "Ada spoke of rain.")
    agent = chat_past_the_limit(server, make_agent, Reply(tool_calls=[("generate_structured_output", summary)]))
    trace = recorded.trace()
    compression = only(trace, "agentscope.compress")
    template, before = trace.inputs(compression)
    (after,) = trace.outputs(compression)
    assert (compression.kind, compression.status) == ("summarize", "ok")
    assert template.text == ContextConfig().compression_prompt
    assert "Biscuit" in before.text
    assert "Biscuit" not in after.text
    assert after.text.startswith(f"user: {agent.state.summary}")
    attributes = compression.attributes
    assert attributes["removed"] == attributes["covered"]
    assert attributes["removed"][0] == trace.find_nodes(kinds=["message"])[0].key
    assert attributes["request"] == next(each for each in server.requests if tools_in(each))
    assert "Ada spoke of rain." in attributes["reply"]
    assert blamed(trace, "Biscuit")[:2] == ("update", "agentscope.compress")


def test_a_failed_summary_drops_messages_that_nothing_covers(recorded, server, make_agent):
    chat_past_the_limit(server, make_agent, Reply("out of credit", status=402))
    trace = recorded.trace()
    compression = only(trace, "agentscope.compress")
    assert (compression.status, compression.attributes["covered"]) == ("failed", [])
    assert "out of credit" in compression.error
    assert compression.attributes["removed"]
    assert blamed(trace, "Biscuit")[:2] == ("update", "agentscope.compress")


def test_agents_that_pass_messages_are_one_conversation(recorded, server, make_agent):
    server.replies = ["The guest wants a table.", "Booked for four."]
    clerk, booker = make_agent("Clerk"), make_agent("Booker")

    async def run():
        await booker.reply(await clerk.reply(UserMsg("ada", "Book a table for eleven people.")))

    asyncio.run(run())
    trace = recorded.trace()
    first, second = trace.answers()
    assert only(trace, "agentscope.receive").inputs == (first.id,)
    assert trace.question(second).text == first.text
    assert trace.linked_scopes(second.scope) == {first.scope}
    assert "Book a table for eleven people." in texts(n for n in ancestry(trace, [second]) if n.kind == "message")


def test_an_agent_inside_a_tool_gives_no_answer(recorded, server, make_agent):
    async def consult(question: str):
        return (await make_agent("Expert").reply(UserMsg("Friday", question))).get_text_content()

    server.replies = [Reply(tool_calls=[("consult", {"question": "Capital of Peru?"})]), "Lima.", "It is Lima."]
    with memtrace.context(scope="ada"):
        talk(make_agent(toolkit=toolkit(consult)), "What is Peru's capital?")
    trace = recorded.trace()
    assert texts(trace.answers()) == ["It is Lima."]
    assert texts(trace.inputs(only(trace, "agentscope.tool")))[1:] == ["Lima."]
    assert {step.scope for step in trace.find_steps()} == {"ada"}
