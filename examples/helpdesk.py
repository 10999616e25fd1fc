"""The help desk of a bicycle rental: AgentScope with a knowledge base, a tool and a small context.

It has no Mem0 and does not import MemTrace. It reads MODEL_URL, which `scripted_model.py` sets.
"""

import asyncio
import os

from agentscope.agent import Agent, ContextConfig
from agentscope.credential import DashScopeCredential, OpenAICredential
from agentscope.embedding import OpenAIEmbeddingModel
from agentscope.event import TextBlockDeltaEvent
from agentscope.message import TextBlock, UserMsg
from agentscope.middleware import RAGMiddleware
from agentscope.model import DashScopeChatModel
from agentscope.permission import PermissionBehavior, PermissionDecision
from agentscope.rag import Chunk, KnowledgeBase, QdrantStore
from agentscope.tool import FunctionTool, Toolkit

POLICIES = {
    "hours": "The shop opens at eight.",
    "deposit": "The deposit for a cargo bike is 150 euros.",
    "helmets": "A helmet comes free with each bike.",
}
CONVERSATION = [
    "Hello. My booking code is KX4471.",
    *[f"On day {day} we plan a ride along the river, with a long picnic by the old mill. " * 6 for day in range(1, 9)],
    "When does the shop open?",
    "What is my booking code?",
    "How much is the deposit for a cargo bike?",
    "Which dock has the tandem?",
]


def list_docks() -> str:
    """Say which bike stands at each dock."""
    docks = [f"Dock {number} has a city bike." for number in range(1, 40)]
    return "\n".join([*docks, "Dock 40 has the tandem."])


async def load_policies(url: str) -> KnowledgeBase:
    embedder = OpenAIEmbeddingModel(OpenAICredential(api_key="unused", base_url=url), "embedder", 256)
    policies = KnowledgeBase("policies", "The shop's rules.", embedder, QdrantStore(location=":memory:"), "policies")
    for name, text in POLICIES.items():
        chunk = Chunk(content=TextBlock(text=text), source=f"{name}.txt", chunk_index=0, total_chunks=1)
        await policies.insert_document([chunk], name)
    # Taken down for a revision that never came.
    await policies.delete_document("deposit")
    return policies


async def main(url: str) -> None:
    allowed = PermissionDecision(behavior=PermissionBehavior.ALLOW, message="It only reads.")
    clerk = Agent(
        "Clerk",
        "You staff the help desk of a bicycle rental.",
        DashScopeChatModel(DashScopeCredential(api_key="unused", base_url=url), "clerk", context_size=1400),
        toolkit=Toolkit(tools=[FunctionTool(list_docks, permission=allowed)]),
        middlewares=[RAGMiddleware([await load_policies(url)], RAGMiddleware.Parameters(mode="static", top_k=2))],
        context_config=ContextConfig(reserve_ratio=0.3, tool_result_limit=100),
    )
    for said in CONVERSATION:
        print(f"Customer: {said[:60]}\nClerk: ", end="")
        async for event in clerk.reply_stream(UserMsg("customer", said)):
            if isinstance(event, TextBlockDeltaEvent):
                print(event.delta, end="")
        print()


if __name__ == "__main__":
    asyncio.run(main(os.environ["MODEL_URL"]))
