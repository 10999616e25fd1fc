"""Translate the steps of a question: the search, the answer and the verdict."""

from string import Template

from memtrace_adapters.smartcomment import values
from memtrace_adapters.smartcomment.lineage import Var
from memtrace_adapters.smartcomment.source import Node
from memtrace_adapters.smartcomment.step import Step

_VERDICTS = {"true": True, "false": False}


def write_retrieval(step: Step) -> bool:
    """Write a search for stored memories. False if it is some other search, whose results are plain values."""
    lineage = step.lineage
    rankings = _rankings(step)
    if step.results and not step.hits and not rankings:
        return False
    final = next((ranked for node, ranked in rankings.items() if node in step.written), {})
    hits: dict[Var, float | None] = {hit: score for node, score in step.hits.items() for hit in step.variables(node)}
    # An early round names its hits only inside its last list.
    hits = hits or {lineage.memories[key]: None for key in final if key in lineage.memories}

    candidates: dict[str | None, dict[str, object]] = {
        hit.key: {"score": final.get(hit.key or "", score), "cut": None} for hit, score in hits.items()
    }
    cut = "rerank" if "rerank" in (step.op.name or "") else "rank"
    for ranked in rankings.values():
        for key in ranked:
            # Each stage scores on its own scale, so only the last one's scores can be compared.
            candidates.setdefault(key, {"score": final.get(key), "cut": cut})
    step.attributes["candidates"] = [{"key": key, **candidate} for key, candidate in candidates.items()]

    text = "\n".join(values.memory_text(hit.node.load()[0]) or "" for hit in hits if hit.node)
    context = lineage.invent(f"{lineage.graph_id}/{step.id}", "context", text)
    for node in step.written:
        lineage.bind(node, [context], step.query)
    if step.query:
        lineage.trails[step.query].context = context
    step.emit("retrieve", [step.query, *hits, *step.inputs], [context], status="ok" if hits else "empty")
    return True


def _rankings(step: Step) -> dict[Node, dict[str, float | None]]:
    """The lists of stored memories that a search read or wrote, the last stage's first."""
    stored = step.lineage.memories.keys()
    # A list made for a sufficiency check is a sample of a stage, and not what goes on to the next.
    stages = (node for node in [*reversed(step.written), *step.read] if node.class_name != "reranked_for_check")
    return {node: ranked for node in stages if not stored.isdisjoint(ranked := values.ranking(node.load()[0]))}


def write_answer(step: Step, answer: Node) -> None:
    """Write the answer, and apart from it the making of its prompt, since each can lose a fact."""
    lineage = step.lineage
    step.attributes["model"] = step.attributes["model"] or step.session.get("qa_model")
    found = lineage.trails[step.query].context if step.query else None
    inputs = [found, *step.inputs]
    if context := step.wrote("context"):
        prompt = lineage.derive(context, "prompt", _prompt(step, values.text_of(context.load()[0])))
        lineage.bind(context, [prompt], step.query)
        step.emit("assemble", inputs, [prompt], id=f"{step.id}/assemble", attributes={})
        inputs = [prompt]
    given = lineage.write(answer, "answer", attributes={"question": step.query and step.query.id})
    lineage.bind(answer, [given], step.query)
    if step.query:
        lineage.trails[step.query].answer = given
    step.emit("generate", inputs, [given])


def _prompt(step: Step, context: str) -> str:
    """The prompt, of which the graph holds only the parts."""
    parts = {
        variable.kind: values.text_of(variable.node.load()[0])
        for variable in step.inputs
        if variable.node and variable.kind in ("query", "template")
    }
    template, question = Template(parts.get("template", "")), parts.get("query", "")
    if "context" not in template.get_identifiers():
        return f"{question}\n{context}".lstrip("\n")
    prompt = template.safe_substitute(question=question, context=context)
    step.keep_request(prompt)
    return prompt


def write_verdict(step: Step, score: Node) -> None:
    """Write the judge's verdict, with the evidence that only the question's metadata names."""
    verdict = values.text_of(score.load()[0])
    try:
        correct: bool | None = float(verdict) > 0
    except ValueError:
        correct = _VERDICTS.get(verdict.lower())
    named = step.query.node.load()[1].get("evidence") if step.query and step.query.node else None
    evidence = map(step.lineage.message, named if isinstance(named, list) else ())
    reply = step.wrote("judge_response")
    step.attributes |= {
        "correct": correct,
        "evidence": [message.id for message in evidence if message],
        "reply": reply and values.text_of(reply.load()[0]),
        "model": step.session.get("judge_model"),
    }
    step.emit("judge", step.inputs, ())
