"""Small histories, recorded in the test's own process."""

import memtrace_plugin as memtrace


def exchange(scope, question, reply, id=None):
    asked = memtrace.variable("message", question, scope=scope, attributes={"role": "user"})
    with memtrace.operation("generate", inputs=[asked]) as op:
        answer = op.output("answer", reply, attributes={"question": asked.id})
        answer.id = id or answer.id
    return answer


def remember(scope, text, *, kept=True):
    """The memory that is made of this message. Not `kept`, the extraction writes nothing."""
    with memtrace.operation(
        "extract", name="extractor", inputs=[memtrace.variable("message", text, scope=scope)]
    ) as op:
        return op.output("memory", text, key=text) if kept else None


def recall(scope, question, hits, reply, *, below=(), limits=None):
    """Answer from `hits`. `below` are the candidates that were cut, as (memory, score, why)."""
    query = memtrace.variable("query", question, scope=scope)
    candidates = [{"key": hit.key, "score": 0.9, "cut": None} for hit in hits]
    candidates += [{"key": memory.key, "score": score, "cut": why} for memory, score, why in below]
    limits = limits or {"top_k": len(hits)}
    attributes = {**limits, "settings": {name: f"search({name}=)" for name in limits}, "candidates": candidates}
    with memtrace.operation("retrieve", name="search", inputs=[query, *hits], attributes=attributes) as op:
        context = op.output("context", "\n".join(hit.text for hit in hits))
    with memtrace.operation("assemble", inputs=[query, context]) as op:
        prompt = op.output("prompt", f"{context.text}\n{question}")
    with memtrace.operation(
        "generate", inputs=[prompt], attributes={"usage": {"input_tokens": 100, "output_tokens": 7}}
    ) as op:
        return op.output("answer", reply, attributes={"question": query.id})
