"""TRACE beside the plain client, as in its own quick start: one tree and one index for each user."""

from pathlib import Path

from openai import OpenAI
from trace_memory import CTree, PromptSynthesizer, VectorDatabase


class App:
    def __init__(self, url):
        self.url, self.client = url, OpenAI(base_url=url, api_key="unused")

    def embed(self, text):
        return self.client.embeddings.create(model="scripted", input=text).data[0].embedding

    def opened(self, user):
        settings = {"api_key": "unused", "base_url": self.url, "model": "scripted", "embed_fn": self.embed}
        tree = CTree.load(f"{user}.json", **settings) if Path(f"{user}.json").exists() else CTree(**settings)
        tree.vdb = VectorDatabase(f"{user}.db")
        return tree

    def tell(self, user, text):
        tree = self.opened(user)
        tree.add([{"role": "user", "content": text}, {"role": "assistant", "content": "Noted."}])
        tree.save(f"{user}.json", save_conversation=True)

    def ask(self, user, question, similarity=0.1):
        tree = self.opened(user)
        system = PromptSynthesizer(tree, tree.vdb).synthesize_prompt(
            question, self.embed(question), tree.current_node, [], min_history_similarity=similarity
        )
        messages = [{"role": "system", "content": system}, {"role": "user", "content": question}]
        return self.client.chat.completions.create(model="scripted", messages=messages).choices[0].message.content

    def miss(self, user, question):
        return self.ask(user, question, similarity=0.99)
