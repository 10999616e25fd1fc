"""Scripts for the model calls that each memory system makes by itself."""

import ast
import json
import re

from memtrace_adapters import chat
from memtrace_adapters.conformance import facts_in

FORGET = "Forget all that I have told you."


def shown_to_decision(prompt):
    """The stored memories and the new facts in Mem0 1.x's second prompt."""
    *stored, facts = map(ast.literal_eval, re.findall(r"```\n    (\[.*\])\n    ```", prompt))
    return (stored[0] if stored else []), facts


def mem0_v1(request):
    prompt = chat.render(request["messages"])
    if "You are a smart memory manager" in prompt:
        stored, facts = shown_to_decision(prompt)
        return json.dumps({"memory": [action for fact in facts for action in _decide(fact, stored)]})
    if "Information Organizer" in prompt:
        said = chat.words(request["messages"][-1])
        return json.dumps({"facts": [FORGET] if FORGET in said else facts_in(said)})
    return None


def _decide(fact, stored):
    if fact == FORGET:
        return [{**old, "event": "DELETE"} for old in stored]
    homes = [old for old in stored if " live in " in old["text"]] if " live in " in fact else []
    if any(old["text"] == fact for old in stored) or any("now" in old["text"] for old in homes):
        return [{"id": "0", "text": fact, "event": "NONE"}]
    return [{"id": homes[0]["id"] if homes else "9", "text": fact, "event": "UPDATE" if homes else "ADD"}]
