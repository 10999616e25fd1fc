"""Small histories, told through the public calls."""

import memtrace_plugin as memtrace


def remember(said, memory, *, key, scope="ada", replaces=None, time=None):
    """One message, stored as one memory. Gives the operation."""
    with memtrace.context(scope=scope, time=time):
        message = memtrace.variable("message", said, speaker=scope)
        with memtrace.operation("update" if replaces else "add", inputs=[message]) as op:
            if replaces:
                op.read(key, replaces)
            op.output("memory", memory, key=key)
    return op


def ask(question, hits, answer, *, scope="ada", time=None, owner=...):
    """One turn that retrieves `hits`, a mapping of key to text. Gives the retrieval and the answer."""
    with memtrace.context(scope=scope, time=time):
        query = memtrace.variable("query", question)
        with memtrace.operation("retrieve", inputs=[query]) as search:
            for key, text in hits.items():
                search.read(key, text, scope=owner)
            context = search.output("context", "\n".join(hits.values()))
        with memtrace.operation("assemble", inputs=[query, context]) as op:
            prompt = op.output("prompt", f"{context.text}\n{question}")
        request = {"messages": [{"role": "user", "content": prompt.text}]}
        with memtrace.operation("generate", inputs=[prompt], attributes={"request": request}) as op:
            return search, op.output("answer", answer)
