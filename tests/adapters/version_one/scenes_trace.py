from unittest import mock

from trace_memory import CTree, PromptSynthesizer
from trace_tree import App

import memtrace_plugin as memtrace
from memtrace_plugin.testing.model_server import Reply


def exchange(text):
    return [{"role": "user", "content": text}, {"role": "assistant", "content": "Noted."}]


def routed(name, under=0):
    return {"belongs_to_current": False, "new_topic_name": name, "new_topic_parent_index": under}


def scene_routing_summaries_merging_and_pruning(model):
    app = App(model.url)
    tree = app.opened("ada")
    model.replies += ["Cello", routed("Concert"), routed("Weather")]
    for text in ("I play the cello.", "My cello concert is in May.", "It is raining."):
        tree.add(exchange(text))
    model.replies += ["The user plays the cello.", "The user plays the cello in May.", {"related": True}]
    outcome = tree.reorganize(prune_trivial_leaves=True)
    synthesizer = PromptSynthesizer(tree, tree.vdb)
    synthesizer.synthesize_prompt("plays cello", app.embed("plays cello"), tree.current_node, tree.conversation[-2:])
    return [outcome["merged"], outcome["pruned"]]


def scene_a_model_that_keeps_failing(model):
    model.replies += [Reply("overloaded", status=400)] * 10
    tree = App(model.url).opened("ada")
    with mock.patch("trace_memory._llm_utils.time"):
        tree.add(exchange("I play the cello."))
    return tree.current_node.topic_name


def scene_a_loaded_tree_that_has_no_index(model):
    app = App(model.url)
    app.tell("ada", "Good morning.")
    tree = CTree.load("ada.json", api_key="unused", base_url=model.url, embed_fn=app.embed)
    PromptSynthesizer(tree, app.opened("ada").vdb)
    model.replies.append(routed("Allergy"))
    tree.add(exchange("I am allergic to peanuts."))
    model.replies.append("I do not know.")
    app.ask("ada", "What am I allergic to?")


def scene_the_apps_scope_outranks_the_file(model):
    with memtrace.context(scope="ben"):
        App(model.url).tell("memory", "I play the cello.")
