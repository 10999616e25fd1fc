"""The two memories that are folders of Markdown notes. Both search in the background, and race the reply."""

import asyncio
import re
from pathlib import Path

import pytest
from agentscope.event import ReplyEndEvent
from agentscope.message import UserMsg
from agentscope.middleware import AgenticMemoryMiddleware, ReMeMiddleware
from agentscope.permission import PermissionBehavior, PermissionContext, PermissionDecision, PermissionMode
from agentscope.state import AgentState
from agentscope.tool import FunctionTool, Read, Toolkit, Write

from memtrace_adapters import chat
from memtrace_plugin.testing.model_server import Reply
from tests.adapters.scripted import blamed, chat_model, errors, named, only, texts, tools_in

pytestmark = pytest.mark.slow

TOLD, QUESTION = "My dog is called Biscuit.", "What is my dog called?"
NOTE = "---\ndescription: pets\n---\nAda's dog is called Biscuit."


def calling(name, /, **arguments):
    return Reply(tool_calls=[(name, arguments)])


def waiting_for(tasks):
    """A tool that gives the background search the second step that it needs."""

    async def wait():
        await asyncio.gather(*tasks())
        return "Done."

    return FunctionTool(wait, description="Wait.", permission=PermissionDecision(PermissionBehavior.ALLOW, ""))


class TestAgenticMemory:
    @pytest.fixture
    def talk(self, server, make_agent, tmp_path):
        def run(text, *replies, selects=("pets.md",)):
            steps = list(replies)

            def respond(request):
                if tools_in(request) == ["generate_structured_output"]:
                    return calling("generate_structured_output", selected_files=list(selects))
                return steps.pop(0) if steps else "I do not know."

            server.respond = respond
            middleware = AgenticMemoryMiddleware(workdir=str(tmp_path))
            tools = [Write(), Read(), waiting_for(lambda: [middleware._retrieval_task])]
            state = AgentState(permission_context=PermissionContext(mode=PermissionMode.BYPASS))
            agent = make_agent(middlewares=[middleware], toolkit=Toolkit(tools=tools), state=state)
            asyncio.run(agent.reply(UserMsg("ada", text)))

        note, index = (str(tmp_path / "Memory" / key) for key in ("pets.md", "MEMORY.md"))
        indexing = [calling("Read", file_path=index), calling("Write", file_path=index, content="- [Pets](pets.md)")]
        run(TOLD, calling("Write", file_path=note, content=NOTE), *indexing, "Noted.")
        return run

    def test_a_note_leads_from_the_message_to_a_later_prompt(self, recorded, talk, tmp_path):
        talk(QUESTION, calling("wait"))
        trace = recorded.trace()
        assert {step.scope for step in trace.find_steps()} == {str(tmp_path / "Memory")}
        noting, addition = named(trace, "agentic_memory.note")[0], named(trace, "agentic_memory.add")[0]
        assert (texts(trace.inputs(noting))[0], addition.inputs) == (TOLD, noting.outputs)
        assert [(node.key, node.text) for node in trace.outputs(addition)] == [("pets.md", NOTE)]
        selection, index = named(trace, "agentic_memory.select")[-1], named(trace, "agentic_memory.index")[-1]
        assert selection.inputs[-1:] == addition.outputs
        assert selection.attributes["candidates"] == [{"key": "pets.md", "score": None, "cut": None}]
        assert selection.attributes["reply"] == '{"selected_files": ["pets.md"]}'
        assert texts(trace.outputs(index)) == ["- [Pets](pets.md)"]
        assert {*selection.outputs, *index.outputs} <= set(named(trace, "agentscope.prompt")[-1].inputs)
        assert blamed(trace, "Biscuit")[:2] == ("response", "agentscope.model")
        assert errors(trace) == []

    def test_a_one_step_reply_loses_the_race(self, recorded, talk):
        talk(QUESTION)
        assert blamed(recorded.trace(), "Biscuit") == ("retrieval", "agentic_memory.select", "late")

    def test_a_note_that_the_model_passes_over(self, recorded, talk):
        talk(QUESTION, calling("wait"), selects=())
        assert blamed(recorded.trace(), "Biscuit") == ("retrieval", "agentic_memory.select", "rerank")

    def test_a_note_that_is_read_and_written_over(self, recorded, talk, tmp_path):
        path = str(tmp_path / "Memory" / "pets.md")
        talk(
            "I got a cat.", calling("Read", file_path=path), calling("Write", file_path=path, content="Ada has a cat.")
        )
        talk(QUESTION, calling("wait"))
        trace = recorded.trace()
        assert texts(trace.inputs(only(trace, "agentic_memory.read"))) == [NOTE]
        assert blamed(trace, "Biscuit")[:2] == ("update", "agentic_memory.update")


class TestReMe:
    @pytest.fixture
    def talk(self, server, make_agent):
        def write_note(request):
            prompt = chat.render(request["messages"])
            if request["messages"][-1]["role"] == "tool" or TOLD not in prompt:
                return "Done."
            session = re.search(r"Session ID: (\S+)", prompt)[1]
            content = "# Pets\nAda's dog is called Biscuit."
            return calling("daily_write", name="pets", description="pets", session_id=session, content=content)

        async def run(replies, write):
            steps = ["Noted.", *replies]

            def respond(request):
                if "automatic memory system" in chat.words(request["messages"][0]):
                    return write(request)
                return steps.pop(0) if steps else "I do not know."

            server.respond = respond
            middleware = ReMeMiddleware(parameters=ReMeMiddleware.Parameters(chat_model=chat_model(server.url)))
            await middleware._ensure_started()
            tools = [*await middleware.list_tools(), waiting_for(middleware._retrieval_tasks.values)]
            try:
                for text in (TOLD, QUESTION):
                    await make_agent(middlewares=[middleware], toolkit=Toolkit(tools=tools)).reply(UserMsg("ada", text))
                    # Its watcher would take six seconds to do the same.
                    await middleware._run_job("reindex")
            finally:
                await middleware.close()

        return lambda *replies, write=write_note: asyncio.run(run(replies, write))

    @pytest.mark.parametrize("step", [calling("wait"), calling("memory_search", query="dog")])
    def test_a_note_leads_from_the_message_to_a_later_prompt(self, recorded, talk, step):
        talk(step)
        trace = recorded.trace()
        assert texts(trace.answers()) == ["Noted.", "I do not know."]
        assert {step.scope for step in trace.find_steps()} == {str(Path(".reme").absolute())}
        writing, nothing = named(trace, "reme.auto_memory")
        assert (texts(trace.inputs(writing)), nothing.status) == ([TOLD, "Noted."], "empty")
        assert (writing.attributes["model"], writing.attributes["reply"]) == ("scripted", "Done.")
        search = named(trace, "reme.search")[-1]
        note = trace.inputs(search)[1]
        assert (note.text, trace.step(note.producer).name) == ("# Pets\nAda's dog is called Biscuit.", "reme.add")
        assert search.attributes["candidates"][0]["key"] == note.key
        assert search.outputs[0] in named(trace, "agentscope.prompt")[-1].inputs
        assert blamed(trace, "Biscuit")[:2] == ("response", "agentscope.model")
        assert errors(trace) == []

    def test_a_one_step_reply_loses_the_race(self, recorded, talk):
        talk()
        assert blamed(recorded.trace(), "Biscuit") == ("retrieval", "reme.search", "late")

    def test_a_write_after_the_app_has_left_the_stream(self, recorded, server, make_agent):
        async def leave():
            middleware = ReMeMiddleware(parameters=ReMeMiddleware.Parameters(chat_model=chat_model(server.url)))
            await middleware._ensure_started()
            async for event in make_agent(middlewares=[middleware]).reply_stream(UserMsg("ada", TOLD)):
                if isinstance(event, ReplyEndEvent):
                    break
            while not named(recorded.trace(), "reme.auto_memory"):
                await asyncio.sleep(0.1)
            await middleware.close()

        asyncio.run(leave())
        trace = recorded.trace()
        write, turn = only(trace, "reme.auto_memory"), only(trace, "agentscope.reply")
        assert (write.parent, write.scope, texts(trace.inputs(write))) == (turn.id, turn.scope, [TOLD, "Noted."])

    def test_a_write_whose_error_is_swallowed(self, recorded, talk):
        talk(calling("wait"), write=lambda request: Reply("out of credit", status=402))
        trace = recorded.trace()
        assert "out of credit" in named(trace, "reme.auto_memory")[0].error
        assert blamed(trace, "Biscuit") == ("extraction", "reme.auto_memory", "hidden error")
