"""A small agent with memory, whose every step a test chooses."""

from datetime import datetime, timedelta

import memtrace_plugin as memtrace

QUESTION = "Which city do I live in?"
CITIES = ("Paris", "Berlin", "Lisbon")
MOVED = "I moved to Berlin last week, so I live in Berlin now."
LIVES = "Ada lives in Berlin."


class Agent:
    def __init__(self, scope="ada"):
        self.scope, self.now = scope, datetime(2024, 3, 1, 9)

    def step(self, kind, *inputs, **attributes):
        self.now += timedelta(hours=12)
        return memtrace.operation(kind, inputs=inputs, scope=self.scope, time=self.now, attributes=attributes)

    def hear(self, text):
        speaker = self.scope.title()
        return memtrace.variable("message", text, scope=self.scope, time=self.now, speaker=speaker)

    def extract(self, said, *facts):
        with self.step("extract", *map(self.hear, [said] if isinstance(said, str) else said)) as self.extraction:
            return [self.extraction.output("fact", fact) for fact in facts]

    def remember(self, said, text, key):
        with self.step("add", *self.extract(said, text)) as step:
            return step.output("memory", text, key=key)

    def update(self, memory, said, text, **attributes):
        with self.step("update", memory, *self.extract(said, said), **attributes) as self.rewrite:
            return self.rewrite.output("memory", text, key=memory.key)

    def delete(self, memory, said):
        with self.step("delete", memory, *self.extract(said, said)) as self.deletion:
            pass

    def ask(self, hits, answer, *, error=None, shown=True, request=None, question=QUESTION):
        query = memtrace.variable("query", question, scope=self.scope, time=self.now)
        with self.step("retrieve", query, *hits, top_k=2) as self.search:
            context = self.search.output("context", "\n".join(f"- {hit.text}" for hit in hits))
            if error:
                self.search.fail(error)
        system = f"Answer from these memories.\n{context.text if shown else ''}"
        with self.step("assemble", query, context) as self.assembly:
            prompt = self.assembly.output("prompt", f"{system}\n{question}")
        messages = [{"role": "system", "content": system}, {"role": "user", "content": question}]
        with self.step("generate", prompt, model="tiny", request={"messages": messages, **(request or {})}) as step:
            self.generation = step
            return step.output("answer", answer)


def prompt_of(request):
    return "\n".join(message["content"] for message in request["messages"])


def names_a_city(pick):
    """A model that answers with one of the cities in its prompt."""

    def respond(request):
        prompt = prompt_of(request)
        cities = sorted((city for city in CITIES if city in prompt), key=prompt.rindex)
        return f"You live in {pick(cities)}." if cities else "I do not know."

    return respond


goes_by_the_last = names_a_city(lambda cities: cities[-1])
goes_by_the_first = names_a_city(lambda cities: cities[0])
