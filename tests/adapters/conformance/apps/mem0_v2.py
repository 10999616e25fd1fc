"""Mem0 2.x beside the plain client, as in Mem0's own quick start."""

from mem0_v1 import one_call_at_a_time, open_memory
from openai import OpenAI


class App:
    def __init__(self, url):
        self.client = OpenAI(base_url=url, api_key="unused")
        self.memory = open_memory(url)
        one_call_at_a_time(self.memory.vector_store)

    def tell(self, user, text):
        return [row["memory"] for row in self.memory.add(text, user_id=user)["results"]]

    def ask(self, user, question, threshold=0.1):
        found = self.memory.search(question, filters={"user_id": user}, top_k=3, threshold=threshold)["results"]
        notes = "\n".join(f"- {row['memory']}" for row in found)
        messages = [{"role": "system", "content": f"You know:\n{notes}"}, {"role": "user", "content": question}]
        return self.client.chat.completions.create(model="scripted", messages=messages).choices[0].message.content

    def miss(self, user, question):
        return self.ask(user, question, threshold=0.99)

    def lose(self, user, text):
        return self.memory.delete_all(user_id=user)
