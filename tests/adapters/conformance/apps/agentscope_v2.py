"""An AgentScope 2.x agent that keeps no history, on the memory that MEMORY names."""

import asyncio
import os
from pathlib import Path

from agentscope.agent import Agent
from agentscope.credential import OpenAICredential
from agentscope.embedding import OpenAIEmbeddingModel
from agentscope.message import TextBlock, UserMsg
from agentscope.middleware import AgenticMemoryMiddleware, Mem0Middleware, RAGMiddleware, ReMeMiddleware
from agentscope.model import OpenAIChatModel
from agentscope.permission import PermissionContext, PermissionMode
from agentscope.rag import Chunk, KnowledgeBase, QdrantStore
from agentscope.state import AgentState
from agentscope.tool import FunctionTool, Toolkit, Write

import memtrace_plugin as memtrace


class Chat:
    def __init__(self, url):
        self.credential = OpenAICredential(api_key="unused", base_url=url)
        self.model = OpenAIChatModel(self.credential, "scripted", max_retries=0)

    async def reply(self, user, text, middleware, tools=(), prompt="Be brief."):
        state = AgentState(permission_context=PermissionContext(mode=PermissionMode.BYPASS))
        agent = Agent("Friday", prompt, self.model, Toolkit(tools=list(tools)), [middleware], state)
        return (await agent.reply(UserMsg(user, text))).get_text_content()

    async def tell(self, user, text):
        return await self.ask(user, text)


class OnMem0(Chat):
    def __init__(self, url):
        from mem0 import AsyncMemory
        from mem0_v1 import one_call_at_a_time, open_memory

        super().__init__(url)
        self.memory = open_memory(url, AsyncMemory)
        one_call_at_a_time(self.memory.vector_store)

    async def ask(self, user, text, threshold=None):
        return await self.reply(user, text, Mem0Middleware(user_id=user, client=self.memory, threshold=threshold))

    async def miss(self, user, question):
        return await self.ask(user, question, 0.99)

    async def lose(self, user, text):
        return await self.memory.delete_all(user_id=user)


# The other three know no users, so the app names them.


class OnKnowledge(Chat):
    def __init__(self, url):
        super().__init__(url)
        self.embedder = OpenAIEmbeddingModel(self.credential, "scripted", 256, max_retries=0)
        self.store = QdrantStore(path="qdrant")

    def base(self, user):
        return KnowledgeBase(user, "Notes.", self.embedder, self.store, user)

    async def tell(self, user, text):
        with memtrace.context(scope=user):
            chunk = Chunk(content=TextBlock(text=text), source=user, chunk_index=0, total_chunks=1)
            return await self.base(user).insert_document([chunk], text)

    async def ask(self, user, text, threshold=None):
        parameters = RAGMiddleware.Parameters(mode="static", score_threshold=threshold)
        with memtrace.context(scope=user):
            return await self.reply(user, text, RAGMiddleware([self.base(user)], parameters))

    async def miss(self, user, question):
        return await self.ask(user, question, 0.99)

    async def lose(self, user, text):
        with memtrace.context(scope=user):
            return await self.base(user).delete_document(text)


class OnFiles(Chat):
    async def ask(self, user, text, prompt="Wait for your notes."):
        middleware = AgenticMemoryMiddleware(workdir=str(Path(user).absolute()))

        async def wait():
            """Let the selection of notes finish."""
            if middleware._retrieval_task:
                await asyncio.wait([middleware._retrieval_task])
            return "Done."

        with memtrace.context(scope=user):
            return await self.reply(user, text, middleware, [Write(), FunctionTool(wait)], prompt)

    async def miss(self, user, question):
        return await self.ask(user, question, "Answer at once.")


class OnReMe(Chat):
    async def ask(self, user, text, prompt="Search your notes.", mode="agent_control"):
        """The background search races the reply, so only the planted miss has one."""
        parameters = ReMeMiddleware.Parameters(chat_model=self.model, mode=mode)
        middleware = ReMeMiddleware(workspace_dir=user, parameters=parameters)
        # Its watcher would take six seconds to find the notes.
        await middleware._run_job("reindex")
        try:
            with memtrace.context(scope=user):
                return await self.reply(user, text, middleware, await middleware.list_tools(), prompt)
        finally:
            await middleware.close()

    async def miss(self, user, question):
        return await self.ask(user, question, "Answer at once.", "both")


App = {"mem0": OnMem0, "knowledge": OnKnowledge, "files": OnFiles, "reme": OnReMe}[os.environ["MEMORY"]]
