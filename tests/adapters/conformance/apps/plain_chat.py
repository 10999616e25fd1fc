"""A chat with no framework, which keeps each user's history in a file."""

import json
from pathlib import Path

from openai import OpenAI


class App:
    def __init__(self, url):
        self.client = OpenAI(base_url=url, api_key="unused")

    def tell(self, user, text, keep=100):
        file = Path(f"{user}.json")
        history = json.loads(file.read_text(encoding="utf-8")) if file.exists() else []
        history = [*history, {"role": "user", "content": text}][-keep:]
        messages = [{"role": "system", "content": "Be brief."}, *history]
        stream = self.client.chat.completions.create(model="scripted", messages=messages, user=user, stream=True)
        reply = "".join(chunk.choices[0].delta.content or "" for chunk in stream if chunk.choices)
        file.write_text(json.dumps([*history, {"role": "assistant", "content": reply}]), encoding="utf-8")
        return reply

    ask = tell

    def lose(self, user, text):
        self.tell(user, "Good morning.")
        self.tell(user, "Lovely weather.", keep=3)
