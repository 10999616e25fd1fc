from mem0 import AsyncMemory
from mem0_v1 import open_memory

from memtrace_plugin.testing.model_server import Reply


def decided(*decisions):
    return {"memory": [{"id": key, "event": event, "text": text} for event, key, text in decisions]}


def remembering(model, *facts, **settings):
    memory = open_memory(model.url, **settings)
    for fact in facts:
        memory.add(fact, user_id="ada", infer=False)
    return memory


def scene_both_calls_and_each_decision(model):
    memory = remembering(model, "Lives in Paris", custom_fact_extraction_prompt="Give the facts as JSON.")
    model.replies += [
        {"facts": ["Lives in Berlin", "Has a dog"]},
        decided(("UPDATE", "0", "Lives in Berlin"), ("ADD", "1", "Has a dog"), ("NONE", "0", "Lives in Paris")),
    ]
    memory.add("I moved to Berlin with my dog.", user_id="ada")


async def scene_async_memory(model):
    memory = open_memory(model.url, AsyncMemory)
    await memory.add("Lives in Paris", user_id="ada", infer=False)
    model.replies += [{"facts": ["Left Paris"]}, decided(("DELETE", "0", "Lives in Paris"), ("ADD", "1", "Left Paris"))]
    await memory.add("I left Paris.", user_id="ada")
    await memory.search("Paris", user_id="ada")


def scene_losses_that_mem0_only_logs(model):
    memory = remembering(model, "Lives in Paris")
    facts = {"facts": ["Lives in Berlin"]}
    model.replies += ["Sorry, no JSON today.", facts, Reply("overloaded", status=400), facts]
    model.replies.append(decided(("UPDATE", "7", "Lives in Berlin"), ("DELETE", "0", ""), ("ADD", "1", "unembeddable")))
    return [memory.add("I live in Berlin.", user_id="ada")["results"] for _ in range(3)]


def scene_search_candidates(model):
    memory = remembering(model, "Plays the cello", "Has a dog")
    memory.search("Plays the cello", user_id="ada", limit=2, threshold=0.5)


def scene_edits_by_the_app(model):
    memory = remembering(model, "Lives in Paris", "Has a dog")
    rows = {row["memory"]: row["id"] for row in memory.get_all(user_id="ada")["results"]}
    memory.update(rows["Lives in Paris"], "Lives in Berlin")
    memory.delete(rows["Has a dog"])
    memory.reset()
