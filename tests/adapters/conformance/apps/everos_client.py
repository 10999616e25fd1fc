"""An app that talks to an EverOS server over HTTP, and to its model through the plain client."""

import subprocess
import sys
import time
from pathlib import Path

import httpx
from openai import OpenAI


class App:
    def __init__(self, url):
        self.client = OpenAI(base_url=url, api_key="unused")
        command = [sys.executable, Path(__file__).with_name("everos_server.py"), url]
        self.server = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, encoding="utf-8")
        port = next(line for line in self.server.stdout if line.startswith("port ")).split()[1]
        self.http = httpx.Client(base_url=f"http://127.0.0.1:{port}", timeout=200, trust_env=False)
        self.settled, self.met = True, set()

    def post(self, route, **body):
        return self.http.post(f"/api/v1/memory/{route}", json=body)

    def tell(self, user, text):
        said = {"sender_id": user, "role": "user", "timestamp": time.time_ns() // 10**6, "content": text}
        # EverOS builds a profile only from the episodes that it has indexed.
        if user in self.met:
            self.settle()
        self.met.add(user)
        self.settled = False
        added = self.post("add", session_id=f"chat-{user}", messages=[said])
        return added.status_code, self.post("flush", session_id=f"chat-{user}").status_code

    def settle(self):
        if not self.settled:
            self.http.post("/settle").raise_for_status()
            self.settled = True

    def ask(self, user, question, **options):
        self.settle()
        found = self.post("search", user_id=user, query=question, top_k=5, **options).json()["data"]
        notes = "\n".join(episode["episode"] for episode in found["episodes"])
        messages = [{"role": "system", "content": f"You know:\n{notes}"}, {"role": "user", "content": question}]
        return self.client.chat.completions.create(model="scripted", messages=messages).choices[0].message.content

    def miss(self, user, question):
        return self.ask(user, question, min_score=1)

    def close(self):
        self.settle()
        self.server.communicate()
