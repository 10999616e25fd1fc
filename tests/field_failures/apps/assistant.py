"""An AgentScope 2.x assistant with Mem0. Each session has a new agent, so only Mem0 carries a fact between them."""

import asyncio

from agentscope.agent import Agent, ContextConfig
from agentscope.event import ReplyEndEvent
from agentscope.message import UserMsg
from agentscope.middleware import Mem0Middleware
from agentscope.permission import PermissionBehavior, PermissionDecision
from agentscope.tool import FunctionTool, Toolkit
from mem0 import AsyncMemory

from tests.adapters.scripted import chat_model, memory_config


class Assistant:
    def __init__(self, url):
        self.url = url
        self.memory = AsyncMemory.from_config(memory_config(url))

    def agent(self, tools=(), **options):
        allowed = PermissionDecision(PermissionBehavior.ALLOW, "")
        toolkit = Toolkit(tools=[FunctionTool(tool, permission=allowed) for tool in tools])
        middleware = Mem0Middleware(user_id="ada", client=self.memory, mode="static_control", **options)
        return Agent("Friday", "Be brief.", chat_model(self.url), toolkit=toolkit, middlewares=[middleware])

    def session(self, *said, **options):
        return asyncio.run(talk(self.agent(**options), said))

    def long_chat(self, *said):
        """With no long-term memory, and a context so small that it is soon compressed."""
        model = chat_model(self.url, context_size=1500)
        agent = Agent("Friday", "Be brief.", model, context_config=ContextConfig(reserve_ratio=0.3))
        return asyncio.run(talk(agent, said))

    async def stream_to_the_end_event(self, text):
        async for event in self.agent().reply_stream(UserMsg("ada", text)):
            if isinstance(event, ReplyEndEvent):
                break


async def talk(agent, said):
    replies = [await agent.reply(UserMsg("ada", text)) for text in said]
    return replies[-1].get_text_content()
