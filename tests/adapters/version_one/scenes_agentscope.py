import asyncio
from contextlib import suppress

import openai
from agentscope.agent import AgentBase
from agentscope.formatter import OpenAIChatFormatter
from agentscope.memory import AsyncSQLAlchemyMemory, InMemoryMemory, LongTermMemoryBase
from agentscope.message import Msg, TextBlock
from agentscope.pipeline import MsgHub
from agentscope.rag import DocMetadata, Document, QdrantStore, SimpleKnowledge
from agentscope.session import JSONSession
from agentscope.token import CharTokenCounter
from agentscope.tool import Toolkit, ToolResponse
from agentscope_v1 import agent_on, chat_model, compressing, embedding_model, long_term_memory, say
from pydantic import BaseModel
from sqlalchemy.ext.asyncio import create_async_engine

from memtrace_plugin.testing.model_server import Reply

FIELDS = ("task_overview", "current_state", "important_discoveries", "next_steps", "context_to_preserve")


def summary(text):
    return dict.fromkeys(FIELDS, "-") | {"context_to_preserve": text}


def toolkit_of(function):
    toolkit = Toolkit()
    toolkit.register_tool_function(function)
    return toolkit


async def scene_a_reply_with_a_tool(model):
    def weather(city: str):
        """The weather in a city."""
        return ToolResponse([TextBlock(type="text", text=f"Rain in {city}.")])

    model.replies += [Reply(tool_calls=[("weather", {"city": "Oslo"})]), "Take an umbrella."]
    agent = agent_on(chat_model(model.url), toolkit=toolkit_of(weather))
    return (await agent(Msg("ada", "What should I pack?", "user"))).id


async def scene_structured_output(model):
    class Choice(BaseModel):
        city: str

    model.replies += ["Let me think.", Reply("Oslo it is.", [("generate_response", {"city": "Oslo"})])]
    reply = await agent_on(chat_model(model.url)).reply(Msg("ada", "Pick a city.", "user"), structured_model=Choice)
    return reply.metadata


async def scene_formatter_truncation(model):
    agent = agent_on(
        chat_model(model.url), formatter=OpenAIChatFormatter(token_counter=CharTokenCounter(), max_tokens=300)
    )
    model.replies += ["Noted.", "I do not know."]
    first = Msg("user", "I am allergic to peanuts.", "user")
    await agent(first)
    await say(agent, "What am I allergic to?")
    return first.id


async def scene_a_summary_that_covers_less_than_it_removes(model):
    config = compressing()
    config.compression_prompt = "Summarise."
    config.compression_formatter = OpenAIChatFormatter(token_counter=CharTokenCounter(), max_tokens=300)
    agent = agent_on(chat_model(model.url), compression_config=config)
    model.replies += ["Noted.", summary("Small talk."), "I do not know."]
    await say(agent, "I am allergic to peanuts.")
    await say(agent, "What am I allergic to?")


async def scene_sql_loses_the_summary_when_reopened(model):
    engine = create_async_engine("sqlite+aiosqlite:///history.db")
    model.replies += ["Noted.", summary("The user is allergic to peanuts."), "Noted.", "I do not know."]
    for said in (["I am allergic to peanuts.", "Good morning."], ["What am I allergic to?"]):
        config = compressing()
        config.trigger_threshold = 1 if len(said) == 2 else 10_000
        async with AsyncSQLAlchemyMemory(engine, session_id="chat", user_id="ada") as memory:
            agent = agent_on(chat_model(model.url, stream=False), memory=memory, compression_config=config)
            for text in said:
                await say(agent, text)
    await engine.dispose()


async def scene_messages_put_into_sql_before_any_agent_reads_it(model):
    engine = create_async_engine("sqlite+aiosqlite:///history.db")
    async with AsyncSQLAlchemyMemory(engine, session_id="chat", user_id="ada") as memory:
        await memory.add(Msg("user", "I live in Berlin.", "user"))
    async with AsyncSQLAlchemyMemory(engine, session_id="chat", user_id="ada") as memory:
        await say(agent_on(chat_model(model.url), memory=memory), "Where do I live?")
    await engine.dispose()


async def scene_a_session_that_is_saved_before_it_is_ever_loaded(model):
    first, second, sessions = agent_on(chat_model(model.url)), agent_on(chat_model(model.url)), JSONSession(".")
    await say(first, "I live in Berlin.")
    await sessions.save_session_state("chat", "ada", agent=first)
    await sessions.load_session_state("chat", "ada", agent=second)
    await say(second, "Where do I live?")


async def scene_knowledge(model):
    knowledge = SimpleKnowledge(QdrantStore(":memory:", "manual", 256), embedding_model(model.url))
    chunks = ["The warranty lasts three years.", "Clean the filter every month."]
    await knowledge.add_documents(
        [Document(DocMetadata(TextBlock(type="text", text=text), "kettle", n, 2)) for n, text in enumerate(chunks)]
    )
    model.replies += [{"rewritten_query": "warranty lasts"}, "I do not know."]
    await say(agent_on(chat_model(model.url), knowledge=knowledge), "How long does the warranty last?")


async def scene_long_term_memory_as_tools(model):
    memory = long_term_memory(model.url, "ada", chat_model(model.url, stream=False))
    model.replies += [
        Reply(tool_calls=[("record_to_memory", {"thinking": "", "content": ["Plays the cello"]})]),
        {"facts": ["Plays the cello"]},
        {"memory": [{"id": "0", "event": "ADD", "text": "Plays the cello"}]},
        "Noted.",
        Reply(tool_calls=[("retrieve_from_memory", {"keywords": ["cello"]})]),
        "The cello.",
    ]
    for text in ("I play the cello.", "What do I play?"):
        await say(agent_on(chat_model(model.url), long_term_memory=memory, long_term_memory_mode="agent_control"), text)


async def scene_a_reply_that_fails_before_its_write(model):
    memory = long_term_memory(model.url, "ada", chat_model(model.url, stream=False))
    model.replies.append(Reply("overloaded", status=400))
    with suppress(openai.BadRequestError):
        await say(agent_on(chat_model(model.url), long_term_memory=memory), "I play the cello.")
        return "no error"


async def scene_a_long_term_memory_of_the_apps_own(model):
    class Diary(LongTermMemoryBase):
        async def record(self, msgs, **options):
            pass

        async def retrieve(self, msg, **options):
            return "Plays the cello"

    agent = agent_on(chat_model(model.url), long_term_memory=Diary(), long_term_memory_mode="static_control")
    await say(agent, "What do I play?")


async def scene_agents_that_pass_messages(model):
    scout, guide = agent_on(chat_model(model.url), "scout"), agent_on(chat_model(model.url), "guide")
    model.replies += ["The bridge is closed.", "Take the ferry."]
    async with MsgHub([scout, guide], announcement=Msg("ada", "How do I cross?", "user")):
        await scout()
        await guide()


async def scene_an_agent_inside_a_tool(model):
    async def consult(question: str):
        """Ask an expert."""
        reply = await say(agent_on(chat_model(model.url), "expert"), question)
        return ToolResponse([TextBlock(type="text", text=reply)])

    model.replies += [Reply(tool_calls=[("consult", {"question": "Is the bridge open?"})]), "It is closed.", "Ferry."]
    await say(agent_on(chat_model(model.url), toolkit=toolkit_of(consult)), "How do I cross?")


async def scene_a_custom_agent_and_memory(model):
    class Counting(InMemoryMemory):
        async def add(self, memories, **options):
            await super().add(memories, **options)

    class Plain(AgentBase):
        def __init__(self):
            super().__init__()
            self.name, self.memory, self.model = "plain", Counting(), chat_model(model.url, stream=False)

        async def reply(self, msg):
            await self.memory.add(msg)
            response = await self.model(await OpenAIChatFormatter().format(await self.memory.get_memory()))
            said = Msg(self.name, response.content, "assistant")
            await self.memory.add(said)
            return said

    await Plain().reply(Msg("user", "Hello.", "user"))


async def scene_two_replies_of_one_agent_at_once(model):
    agent = agent_on(chat_model(model.url))
    await asyncio.gather(say(agent, "One."), say(agent, "Two."))
