"""Builds small traces through the public calls."""

import memtrace_plugin as memtrace

MAY, JUNE, JULY = "2025-05-12T09:00:00", "2025-06-20T09:00:00", "2025-07-30T09:00:00"
UNSURE = "I don't know."


def tell(said, *facts, scope="ada", time=JUNE, role="user", **fields):
    """A message, its extraction and one memory a fact. Gives the extraction and the memories."""
    with memtrace.context(scope=scope, time=time):
        message = memtrace.variable("message", said, speaker=role, attributes={"role": role})
        with memtrace.operation("extract", inputs=[message], **fields) as extract:
            found = [extract.output("fact", text) for text in facts]
        memories = []
        for fact in found:
            with memtrace.operation("add", inputs=[fact]) as add:
                memories.append(add.output("memory", fact.text, key=f"key-{fact.id}"))
    return extract, *memories


def rewrite(memory, text, *, time=JULY, **fields):
    with memtrace.operation("update", inputs=[memory], scope=memory.scope, time=time, **fields) as update:
        return update, update.output("memory", text, key=memory.key)


def delete(memory):
    with memtrace.operation("delete", inputs=[memory], scope=memory.scope, time=JULY) as deletion:
        return deletion


def ask(question, hits, answer=UNSURE, *, scope="ada", shown=True, error=None, call=None, **attributes):
    """One reply. Gives its operations by kind."""
    with memtrace.context(scope=scope, time=JULY):
        query = memtrace.variable("query", question)
        with memtrace.operation("retrieve", inputs=[query, *hits], attributes=attributes) as retrieve:
            context = retrieve.output("context", "\n".join(hit.text for hit in hits))
            if error:
                retrieve.fail(error)
        with memtrace.operation("assemble", inputs=[query, context] if shown else [query]) as assemble:
            prompt = assemble.output("prompt", f"{context.text if shown else ''}\n{question}")
        with memtrace.operation("generate", inputs=[prompt], attributes=call or {}) as generate:
            generate.output("answer", answer)
    return {"retrieve": retrieve.id, "assemble": assemble.id, "generate": generate.id}


def small_talk(scope="ada"):
    """Memories that bear on no test's question."""
    return [
        tell("I have played the cello since I was nine.", "User plays the cello", scope=scope, time=MAY)[1],
        tell("We adopted a beagle called Biscuit.", "User has a beagle called Biscuit", scope=scope, time=MAY)[1],
    ]


def blamed(diagnosis):
    return [(fault.error_type, fault.mechanism, fault.operation) for fault in diagnosis.faults]
