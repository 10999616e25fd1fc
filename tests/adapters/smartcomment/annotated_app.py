"""A small memory that is annotated with smartcomment and knows nothing of MemTrace. It keeps only the latest note."""

import json
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from smartcomment import comment_fn, comment_graph, comment_mutation, comment_op, comment_op_scope, comment_variable

NOTE = {"id_strategy": lambda _: "note", "category": "memory", "encoding_fn": json.dumps, "decoding_fn": json.loads}


@comment_fn(op_name="extract", category="extraction")
def extract(said):
    return [said.replace("I live", "Lives").replace("I like", "Likes")]


def converse(user, city):
    with comment_graph(user_id=user, project_id="notes") as graph:
        note = {"text": ""}
        for said in (f"I live in {city}.", "I like tea."):
            comment_variable(said, category="message")
            facts = extract(said)
            inputs = [comment_variable(facts, to_runtime=True)]
            with comment_mutation(
                target=note, inputs=inputs, mutation_name="overwrite", mutation_category="update", **NOTE
            ):
                note["text"] = facts[0]
        question = comment_variable("Where do I live?", category="query")
        comment_op(inputs=[question], outputs=[(note, NOTE)], op_name="search", category="retrieval")
        with comment_op_scope(op_name="reply", category="generation"):
            context = (f"Known: {note['text']}", {"category": "context"})
            comment_op(inputs=[(note, NOTE)], outputs=[context], reuse_op=True)
            comment_op(inputs=[question, context], outputs=[("No idea.", {"category": "answer"})], reuse_op=True)
    Path(sys.argv[1], f"{user}.json").write_text(json.dumps(graph.export_graph()), encoding="utf-8")


with ThreadPoolExecutor() as pool:
    list(pool.map(converse, ["ada", "bo"], ["Berlin", "Lima"]))
