"""The steps of a small memory system, recorded as an app would record them."""

from itertools import count

import memtrace_plugin as memtrace
from memtrace_plugin.attribution.checks.api import check

_keys = count()


def say(text, scope="ada", role="user", **fields):
    return memtrace.variable("message", text, scope=scope, attributes={"role": role}, **fields)


def extract(said, *facts, **fields):
    with memtrace.operation("extract", inputs=said if isinstance(said, list) else [said], **fields) as operation:
        return [operation.output("fact", text) for text in facts]


def add(source, text=None, **fields):
    with memtrace.operation("add", inputs=[source], **fields) as operation:
        return operation.output("memory", text or source.text, key=f"m{next(_keys)}", attributes={"system": "mem0"})


def remember(text, fact=None, scope="ada", **fields):
    (extracted,) = extract(say(text, scope), fact or text, **fields)
    return add(extracted, **fields)


def update(memory, text, *causes, **fields):
    with memtrace.operation("update", inputs=causes, scope=memory.scope, **fields) as operation:
        operation.read(memory.key, memory.text)
        return operation.output("memory", text, key=memory.key, attributes={"system": "mem0"})


def delete(memory, *causes, **fields):
    with memtrace.operation("delete", inputs=causes, scope=memory.scope, **fields) as operation:
        operation.read(memory.key, memory.text)
    return operation


def search(question, *hits, scope="ada", result=None, **fields):
    query = memtrace.variable("query", question, scope=scope)
    with memtrace.operation("retrieve", inputs=[query], scope=scope, **fields) as operation:
        for hit in hits:
            operation.read(hit.key, hit.text, scope=hit.scope)
        return query, operation.output("context", "\n".join(hit.text for hit in hits) if result is None else result)


def reply(inputs, text="Noted.", prompt=None, kind="answer", **attributes):
    with memtrace.operation("assemble", inputs=inputs) as assemble:
        sent = assemble.output("prompt", prompt or "\n".join(each.text for each in inputs))
    with memtrace.operation("generate", inputs=[sent], attributes=attributes) as generate:
        return generate.output(kind, text)


def ask(question, *hits, answer="I do not know.", scope="ada", prompt=None):
    return reply(search(question, *hits, scope=scope), answer, prompt)


def turn(scope="ada"):
    return memtrace.operation("other", scope=scope, attributes={"turn": True})


def slide(window, *new, keep=100):
    """The next version of the conversation's window."""
    lines = [*(window.text.splitlines() if window else ()), *(each.text for each in new)][-keep:]
    with memtrace.operation("update", inputs=[window, *new]) as operation:
        return operation.output("memory", "\n".join(lines), key="chat", attributes={"role": "window"})


def rules(recorded):
    return [finding.rule for finding in check(recorded.trace())]


def evidence(finding):
    return {each.label: each.text for each in finding.evidence}
