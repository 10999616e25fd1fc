"""Mem0 beside the plain client, as most people first write it. It runs on Mem0 1.x and 2.x."""

import mem0
from openai import OpenAI

TEMPLATE = "You are a helpful assistant. You know this of the user:\n{memories}"


class QuickStart:
    def __init__(self, url, config, template=TEMPLATE):
        self.client = OpenAI(base_url=url, api_key="unused")
        self.memory = mem0.Memory.from_config(config)
        self.template = template

    def tell(self, text, **ids):
        return self.memory.add(text, **(ids or {"user_id": "ada"}))["results"]

    def ask(self, question, ids=None, **limits):
        ids = ids or {"user_id": "ada"}
        whose = ids if mem0.__version__.startswith("1.") else {"filters": ids}
        hits = self.memory.search(question, **whose, **limits)["results"]
        system = self.template.format(memories="\n".join(f"- {hit['memory']}" for hit in hits))
        self.messages = [{"role": "system", "content": system}, {"role": "user", "content": question}]
        return self.client.chat.completions.create(model="scripted", messages=self.messages).choices[0].message.content
