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


def agentscope_summary(request):
    if "Now write a continuation summary" not in chat.words(request["messages"][-1]):
        return None
    others = dict.fromkeys(("task_overview", "current_state", "important_discoveries", "next_steps"), "None.")
    return json.dumps({**others, "context_to_preserve": " ".join(facts_in(chat.render(request["messages"])))})


def trace_tree(request):
    prompt = chat.render(request["messages"])
    if "generate a concise topic name" in prompt:
        return "Small talk"
    if "belongs to the current topic" in prompt:
        return json.dumps({"belongs_to_current": False, "new_topic_name": "More talk", "new_topic_parent_index": 0})
    if "Summarize the following conversation" in prompt:
        return " ".join(["The user spoke.", *facts_in(prompt)])
    if "related enough to be grouped" in prompt:
        return json.dumps({"related": True})
    return None


def everos(request):
    prompt = chat.render(request["messages"])
    facts = facts_in(prompt)
    items = [{"category": "Life", "description": fact} for fact in facts]
    if "boundary detection expert" in prompt:
        return json.dumps({"boundaries": [], "should_wait": False})
    if "episodic memory generation expert" in prompt:
        return json.dumps({"title": "A remark", "content": " ".join(["The user spoke.", *facts])})
    if "episodic memory extraction analyst" in prompt:
        # The job dies on an episode with no fact in it, and the caller never hears.
        return json.dumps({"atomic_facts": {"time": "today", "atomic_fact": facts}}) if facts else "No JSON today."
    if "User Profile Analyst" in prompt:
        return json.dumps({"explicit_info": items, "implicit_traits": []})
    if "user profile updater" in prompt:
        new = [item for item in items if f'"description": "{item["description"]}"' not in prompt]
        return json.dumps({"operations": [{"action": "add", "type": "explicit_info", "data": item} for item in new]})
    return None
