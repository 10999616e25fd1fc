"""A small memory system, traced by hand, as a function and as a command for `memtrace eval`.

Its extractor obeys its instructions: it keeps allergies only when told to, and leaves out pets when told to.
"""

import json
import os
import re
import sys
import time
from pathlib import Path

import memtrace_plugin as memtrace
from memtrace_adapters.patches import applying

INSTRUCTIONS = "Keep the facts in {messages}, as JSON."
TOP_K = 2


def configured():
    values = {"top_k": TOP_K, "instructions": INSTRUCTIONS}
    if os.environ.get("MEMTRACE_PATCH") and not os.environ.get("NOTES_IGNORES_PATCH"):
        values |= applying.settings("Notes", "top_k") | applying.prompts("Notes", instructions=INSTRUCTIONS)
    return values


def words(text):
    return set(re.findall(r"[a-z]{4,}", text.lower()))


def hear(notes, event):
    instructions = configured()["instructions"]
    template = memtrace.variable("template", instructions, attributes={"setting": "Notes(instructions=)"})
    for message in event["messages"]:
        text = message["content"]
        with memtrace.operation(
            "extract", name="notes.extract", inputs=[memtrace.variable("message", text), template]
        ) as op:
            unwanted = "allergic" in text and "allergies" not in instructions
            if not (unwanted or ("dog" in text and "no pets" in instructions)):
                op.output("memory", text, key=str(len(notes)))
                notes.append(text)


def answer(notes, event):
    top_k, query = configured()["top_k"], memtrace.variable("query", event["question"])
    scores = {key: len(words(text) & words(query.text)) for key, text in enumerate(notes)}
    ranked = sorted(filter(scores.get, scores), key=lambda key: -scores[key])
    candidates = [
        {"key": str(key), "score": scores[key], "cut": "rank" if rank >= top_k else None}
        for rank, key in enumerate(ranked)
    ]
    attributes = {"top_k": top_k, "settings": {"top_k": "Notes(top_k=)"}, "candidates": candidates}
    with memtrace.operation("retrieve", name="notes.search", inputs=[query], attributes=attributes) as op:
        context = op.output("context", " ".join(op.read(str(key), notes[key]).text for key in ranked[:top_k]))
    with memtrace.operation("assemble", inputs=[query, context]) as op:
        prompt = op.output("prompt", f"{context.text}\n{query.text}")
    with memtrace.operation("generate", inputs=[prompt]) as op:
        return op.output("answer", context.text or "I do not know.").text


def respond(event):
    said = json.dumps(event.get("question") or event["messages"])
    with Path("events.log").open("a", encoding="utf-8") as log:
        print(said, file=log)
    print("Apps print.")
    if not Path("mended").exists():
        if "RAISE" in said:
            raise RuntimeError("no key sk-abcdefghijklmnopqrstuvwx")
        if "EXIT" in said:
            os._exit(7)
        if "HANG" in said:
            time.sleep(600)
    file = Path(event["folder"], "notes.json")
    notes = json.loads(file.read_bytes()) if file.exists() else []
    with memtrace.context(scope=event["user"]):
        if event["type"] == "question":
            return answer(notes, event)
        hear(notes, event)
    file.write_text(json.dumps(notes), encoding="utf-8")
    return None


if __name__ == "__main__":
    sys.stdout, out = sys.stderr, sys.stdout
    print(respond(json.load(sys.stdin)) or "", file=out)
