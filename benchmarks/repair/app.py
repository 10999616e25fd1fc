"""Mem0 with its shipped defaults, as an app for `memtrace eval` and `memtrace optimize`."""

from datetime import datetime
from functools import cache

from mem0 import Memory
from openai import OpenAI

INSTRUCTIONS = "Answer the question from the memories, in a few words."


@cache
def open_memory(folder: str) -> Memory:
    store = {"path": f"{folder}/vectors", "on_disk": True, "embedding_model_dims": 384}
    return Memory.from_config(
        {"vector_store": {"provider": "qdrant", "config": store}, "history_db_path": f"{folder}/history.db"}
    )


@cache
def client() -> OpenAI:
    return OpenAI()


def respond(event: dict) -> str | None:
    memory = open_memory(event["folder"])
    if event["type"] == "session":
        day = datetime.fromisoformat(event["time"])
        turns = [{**said, "content": f"{said['name']}: {said['content']}"} for said in event["messages"]]
        memory.add(turns, user_id=event["user"], metadata={"day": f"{day.day} {day:%B %Y}"})
        return None
    hits = memory.search(event["question"], filters={"user_id": event["user"]})["results"]
    memories = "\n".join(f"{hit['metadata']['day']}: {hit['memory']}" for hit in hits)
    messages = [
        {"role": "system", "content": INSTRUCTIONS},
        {"role": "user", "content": f"Memories:\n{memories}\n\nQuestion: {event['question']}"},
    ]
    return client().chat.completions.create(model="flan-t5-base", messages=messages).choices[0].message.content
