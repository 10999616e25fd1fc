"""AgentScope 1.x agents, one for each user. MEMORY in the environment says what they remember with."""

import os
from pathlib import Path

from agentscope.agent import ReActAgent
from agentscope.embedding import OpenAITextEmbedding
from agentscope.formatter import OpenAIChatFormatter
from agentscope.memory import AsyncSQLAlchemyMemory, Mem0LongTermMemory, RedisMemory
from agentscope.message import Msg
from agentscope.model import OpenAIChatModel
from agentscope.session import JSONSession
from agentscope.token import CharTokenCounter


def chat_model(url, stream=True):
    return OpenAIChatModel("scripted", api_key="unused", stream=stream, client_kwargs={"base_url": url})


def embedding_model(url):
    return OpenAITextEmbedding("unused", "scripted", dimensions=256, base_url=url)


def agent_on(model, name="friday", **parts):
    agent = ReActAgent(name, "Be brief.", model, parts.pop("formatter", None) or OpenAIChatFormatter(), **parts)
    agent.set_console_output_enabled(False)
    return agent


def compressing():
    counter = CharTokenCounter()
    return ReActAgent.CompressionConfig(enable=True, agent_token_counter=counter, trigger_threshold=1, keep_recent=1)


def long_term_memory(url, user, model, embedder=None):
    from mem0.configs.base import MemoryConfig

    store = {"provider": "qdrant", "config": {"path": f"qdrant-{user}", "on_disk": True, "embedding_model_dims": 256}}
    config = MemoryConfig(vector_store=store, history_db_path="history.db")
    embedder = embedder or embedding_model(url)
    return Mem0LongTermMemory(user_name=user, model=model, embedding_model=embedder, mem0_config=config)


async def say(agent, text):
    return (await agent(Msg("user", text, "user"))).get_text_content()


class Saved:
    """In-memory history, compressed before every reply and saved in a session file."""

    def __init__(self, url):
        self.model, self.sessions = chat_model(url), JSONSession("sessions")

    async def opened(self, user):
        agent = agent_on(self.model, compression_config=compressing())
        await self.sessions.load_session_state("chat", user, agent=agent)
        return agent

    async def tell(self, user, text):
        agent = await self.opened(user)
        reply = await say(agent, text)
        await self.sessions.save_session_state("chat", user, agent=agent)
        return reply

    ask = tell

    async def lose(self, user, text):
        agent = await self.opened(user)
        await agent.memory.clear()
        await self.sessions.save_session_state("chat", user, agent=agent)


class Stored:
    """History in a database, which each request opens anew."""

    def __init__(self, url):
        self.model = chat_model(url, stream=os.environ["MEMORY"] == "redis")

    async def tell(self, user, text, **parts):
        async with self.memory(user) as memory:
            return await say(agent_on(self.model, memory=memory, **parts), text)

    ask = tell

    async def miss(self, user, question):
        return await self.tell(
            user, question, formatter=OpenAIChatFormatter(token_counter=CharTokenCounter(), max_tokens=200)
        )

    async def lose(self, user, text):
        async with self.memory(user) as memory:
            await memory.delete([message.id for message in await memory.get_memory() if message.content == text])


class Sql(Stored):
    def __init__(self, url):
        from sqlalchemy.ext.asyncio import create_async_engine

        super().__init__(url)
        self.engine = create_async_engine("sqlite+aiosqlite:///history.db")

    def memory(self, user):
        return AsyncSQLAlchemyMemory(self.engine, session_id=f"chat-{user}", user_id=user)

    async def close(self):
        await self.engine.dispose()


class Redis(Stored):
    def memory(self, user):
        # The traced and the untraced playing share the server, and each has a working folder of its own.
        return RedisMemory("chat", user, "127.0.0.1", int(os.environ["REDIS_PORT"]), key_prefix=f"{Path.cwd()}:")


class LongTerm:
    """A new agent for each request, so that only Mem0 remembers."""

    def __init__(self, url):
        self.url, self.memories = url, {}
        self.model, self.extractor, self.embedder = chat_model(url), chat_model(url, False), embedding_model(url)

    async def tell(self, user, text):
        if user not in self.memories:
            self.memories[user] = long_term_memory(self.url, user, self.extractor, self.embedder)
        memory = self.memories[user]
        return await say(agent_on(self.model, long_term_memory=memory, long_term_memory_mode="static_control"), text)

    ask = tell

    async def lose(self, user, text):
        await self.tell(user, "Forget all that I have told you.")


App = {"memory": Saved, "sql": Sql, "redis": Redis, "mem0": LongTerm}.get(os.environ.get("MEMORY"))
