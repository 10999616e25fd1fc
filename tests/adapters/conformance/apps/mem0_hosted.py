"""The client of Mem0's hosted service, pointed at the stand-in that MEM0_HOST names, beside the plain client."""

import os
from pathlib import Path

from mem0 import MemoryClient
from openai import OpenAI


class App:
    def __init__(self, url):
        self.client = OpenAI(base_url=url, api_key="unused")
        # The stand-in keeps each key's memories apart, and each playing has a working folder of its own.
        self.memory = MemoryClient(api_key=Path.cwd().name, host=os.environ["MEM0_HOST"])

    def tell(self, user, text):
        added = self.memory.add(text, user_id=user, async_mode=False)
        return [(row["event"], row["memory"]) for row in added["results"]]

    def ask(self, user, question, threshold=0.1):
        found = self.memory.search(question, filters={"AND": [{"user_id": user}]}, top_k=3, threshold=threshold)
        notes = "\n".join(f"- {row['memory']}" for row in found["results"])
        messages = [{"role": "system", "content": f"You know:\n{notes}"}, {"role": "user", "content": question}]
        return self.client.chat.completions.create(model="scripted", messages=messages).choices[0].message.content

    def miss(self, user, question):
        return self.ask(user, question, threshold=0.99)

    def lose(self, user, text):
        for row in self.memory.get_all(filters={"user_id": user})["results"]:
            self.memory.delete(row["id"])
