"""A small app with planted faults, recorded through the Python calls."""

from contextlib import contextmanager

import memtrace_plugin as memtrace
from tests.studio.hostile import HOSTILE

MEMORIES = {
    "home": "Ada lives in Berlin and cycles to work",
    "pasta": "Ada likes to cook pasta for dinner",
    "thai": "Ada ordered Thai food last week",
    "allergy": "Ada is allergic to peanuts",
}
SAID = {
    "home": "I moved to Berlin, and I cycle to work.",
    "pasta": "I like to cook pasta for dinner.",
    "thai": "I ordered Thai food last week.",
    "allergy": "I am allergic to peanuts.",
}


@contextmanager
def turn(name, text, *, scope, session, time, **attributes):
    with memtrace.context(scope=scope, time=time):
        said = memtrace.variable("message", text, speaker=scope, attributes={"role": "user"}, id=f"said-{name}")
        attributes = {"turn": True, "session": session, "agent": "Friday", **attributes}
        with memtrace.operation("other", name="reply", inputs=[said], attributes=attributes, id=f"turn-{name}"):
            yield said


def remember(name, said, text):
    with memtrace.operation("extract", name="extract facts", inputs=[said], id=f"extract-{name}") as extraction:
        fact = extraction.output("fact", text)
    with memtrace.operation("add", name="insert", inputs=[fact], id=f"add-{name}") as write:
        write.output("memory", text, key=name, id=f"memory-{name}", attributes={"system": "mem0"})


def rewrite(name, said, key, old, new):
    with memtrace.operation("update", name="merge", inputs=[said], id=f"update-{name}") as update:
        update.read(key, old)
        update.output("memory", new, key=key, id=f"memory-{name}", attributes={"system": "mem0"})


def answer(name, said, text, hits, cut=()):
    candidates = [
        {"key": key, "score": 0.8 - rank / 10, "cut": None if key in hits else "rank"}
        for rank, key in enumerate([*hits, *cut])
    ]
    with memtrace.operation("other", inputs=[said]) as asking:
        query = asking.output("query", said.text)
    limits = {"top_k": len(hits), "candidates": candidates}
    with memtrace.operation(
        "retrieve", name="search", inputs=[query], attributes=limits, id=f"search-{name}"
    ) as search:
        for key, memory in hits.items():
            search.read(key, memory)
        context = search.output("context", "\n".join(hits.values()))
    with memtrace.operation("assemble", inputs=[context, said]) as assembly:
        prompt = assembly.output("prompt", f"You remember:\n{context.text}\n{said.text}")
    call = {"model": "scripted", "request": {"messages": [{"role": "user", "content": prompt.text}]}, "reply": text}
    with memtrace.operation("generate", inputs=[prompt], attributes=call, id=f"generate-{name}") as generation:
        generation.output("answer", text, key=f"reply-{name}", attributes={"question": said.id}, id=f"answer-{name}")


def ada(**host):
    for key, text in SAID.items():
        with turn(key, text, scope="ada", session="january", time="2026-01-05 10:00") as said:
            remember(key, said, MEMORIES[key])
    with turn("tram", "I take the tram to work now.", scope="ada", session="february", time="2026-02-02 09:00") as said:
        rewrite("tram", said, "home", MEMORIES["home"], "Ada takes the tram to work")
    march = {"scope": "ada", "session": "march", "time": "2026-03-09 18:00"}
    with turn("city", "Which city do I live in?", **march, **host) as said:
        answer("city", said, "You live in Paris.", {"home": "Ada takes the tram to work"})
    with turn("food", "Which food am I allergic to?", **march, **host) as said:
        answer("food", said, "None that I know of.", {key: MEMORIES[key] for key in ("thai", "pasta")}, ["allergy"])


def mallory():
    """Every text and name is hostile."""
    who = {"scope": HOSTILE, "session": HOSTILE, "agent": HOSTILE, "time": "2026-03-10 12:00"}
    memory = f"My cat is called Whiskers {HOSTILE}"
    with turn("cat", memory, **who) as said:
        remember("cat", said, memory)
    with turn("pet", f"I have a pet {HOSTILE}", **who) as said:
        rewrite("pet", said, "cat", memory, f"Has a pet {HOSTILE}")
    with turn("name", f"What is my cat called? {HOSTILE}", **who) as said:
        answer("name", said, f"Tom {HOSTILE}", {"cat": f"Has a pet {HOSTILE}"})
        with memtrace.operation("extract", name=HOSTILE, inputs=[said], id="extract-failed") as extraction:
            extraction.fail(HOSTILE)


def play():
    ada()
    mallory()
