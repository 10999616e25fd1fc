"""A personal assistant on AgentScope and Mem0. It knows nothing of MemTrace.

    python app.py MODEL_URL FOLDER USER < messages

It prints one reply for each line. The line `/tidy` runs the housekeeping that keeps its memory small.
"""

import asyncio
import sys
from difflib import SequenceMatcher
from pathlib import Path

from agentscope.agent import Agent
from agentscope.credential import OpenAICredential
from agentscope.message import UserMsg
from agentscope.middleware import Mem0Middleware
from agentscope.model import OpenAIChatModel
from mem0 import AsyncMemory


def open_memory(url: str, folder: Path) -> AsyncMemory:
    served = {"model": "scripted", "api_key": "unused", "openai_base_url": url}
    store = {"path": str(folder / "qdrant"), "on_disk": True, "embedding_model_dims": 1024}
    return AsyncMemory.from_config(
        {
            "llm": {"provider": "openai", "config": {**served, "max_tokens": 50}},
            "embedder": {"provider": "openai", "config": {**served, "embedding_dims": 1024}},
            "vector_store": {"provider": "qdrant", "config": store},
            "history_db_path": str(folder / "history.db"),
        }
    )


async def tidy(memory: AsyncMemory, user: str) -> str:
    """Drop each memory that looks like a later one, and cut long ones to their first clause."""
    rows = (await memory.get_all(filters={"user_id": user}))["results"]
    rows.sort(key=lambda row: row["created_at"])
    for place, row in enumerate(rows):
        text = row["memory"]
        if any(SequenceMatcher(None, text, later["memory"]).ratio() > 0.8 for later in rows[place + 1 :]):
            await memory.delete(row["id"])
        elif len(text) > 50 and "," in text:
            await memory.update(row["id"], text.split(",")[0] + ".")
    return "Tidied."


async def chat(url: str, folder: Path, user: str, lines: list[str]) -> None:
    memory = open_memory(url, folder)
    agent = Agent(
        "Friday",
        "You are a personal assistant. Answer from what you remember.",
        OpenAIChatModel(OpenAICredential(api_key="unused", base_url=url), "scripted"),
        middlewares=[Mem0Middleware(user_id=user, client=memory, mode="static_control", top_k=2)],
    )
    for line in lines:
        if line == "/tidy":
            print(await tidy(memory, user))
        else:
            print((await agent.reply(UserMsg(user, line))).get_text_content())
    memory.vector_store.client.close()


if __name__ == "__main__":
    asyncio.run(chat(sys.argv[1], Path(sys.argv[2]), sys.argv[3], sys.stdin.read().splitlines()))
