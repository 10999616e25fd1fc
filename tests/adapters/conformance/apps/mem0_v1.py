"""Mem0 1.x beside the plain client, as in Mem0's own quick start."""

import threading

from mem0 import Memory
from openai import OpenAI


def open_memory(url, kind=Memory, **settings):
    served = {"model": "scripted", "api_key": "unused", "openai_base_url": url}
    store = {"path": "qdrant", "on_disk": True, "embedding_model_dims": 256}
    return kind.from_config(
        {
            "llm": {"provider": "openai", "config": served},
            "embedder": {"provider": "openai", "config": {**served, "embedding_dims": 256}},
            "vector_store": {"provider": "qdrant", "config": store},
            "history_db_path": "history.db",
            **settings,
        }
    )


def one_call_at_a_time(store):
    """Embedded Qdrant is not safe for threads, as its server is."""
    lock = threading.Lock()

    def locked(method):
        def call(*args, **kwargs):
            with lock:
                return method(*args, **kwargs)

        return call

    for name in ("upsert", "query_points", "retrieve"):
        setattr(store.client, name, locked(getattr(store.client, name)))


class App:
    def __init__(self, url):
        self.client = OpenAI(base_url=url, api_key="unused")
        self.memory = open_memory(url)
        one_call_at_a_time(self.memory.vector_store)

    def tell(self, user, text):
        return [(row["event"], row["memory"]) for row in self.memory.add(text, user_id=user)["results"]]

    def ask(self, user, question, threshold=None):
        found = self.memory.search(question, user_id=user, limit=3, threshold=threshold)["results"]
        notes = "\n".join(f"- {row['memory']}" for row in found)
        messages = [{"role": "system", "content": f"You know:\n{notes}"}, {"role": "user", "content": question}]
        return self.client.chat.completions.create(model="scripted", messages=messages).choices[0].message.content

    def miss(self, user, question):
        return self.ask(user, question, threshold=0.99)

    def lose(self, user, text):
        return self.tell(user, "Forget all that I have told you.")
