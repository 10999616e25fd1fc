"""Record prompts, answers and verdicts."""

from collections.abc import Mapping, Sequence
from typing import Any

from memtrace_adapters import chat
from memtrace_adapters.calls import Hook
from memtrace_adapters.membase import swallowed
from memtrace_adapters.membase.questions import Question, asked, shared_id
from memtrace_plugin.recording import recorder
from memtrace_plugin.recording.handles import Operation

_NAME = "question-answering"


def make_prompts(operator: Any, question_list: Sequence[str], *_: Any, **__: Any) -> Hook:
    """Record each prompt as it will be sent, with whatever the context builder left of the search results."""
    questions = asked()
    if len(questions) != len(question_list):
        return
    prompts = yield
    text = operator.prompt.template
    attributes = {"setting": "EvaluationRunnerConfig(prompt_template=)"}
    template = recorder.variable("template", text, id=shared_id("template", text), key=_NAME, attributes=attributes)
    for question, messages in zip(questions, prompts, strict=True):
        inputs = [question.query(), question.context, template]
        with recorder.operation("assemble", name="build-prompt", inputs=inputs, time=question.time) as operation:
            question.prompt = operation.output("prompt", chat.render(messages))
        question.messages = messages


def call_model(client: Any, messages: Any, *_: Any, **__: Any) -> Hook:
    """Record an answer as soon as it comes, so that a stage that is killed keeps the ones before."""
    question = next((each for each in asked() if each.messages is messages), None)
    if question is None:
        return
    with _generation(question) as operation, swallowed.watching() as watch:
        reply = yield
        operation.attributes.update(watch.call.attributes())
        _answer(operation, question, reply)
        # MemBase turns a failed call into an empty prediction, which the judge then marks wrong.
        if not reply["content"] and watch.error:
            operation.fail(watch.error)


def answer_all(operator: Any, *_: Any, **__: Any) -> Hook:
    """Record the answers of a model that runs in the process, and so makes no call of its own for each."""
    replies = yield
    for question, reply in zip(asked(), replies, strict=False):
        if question.prompt and not question.answer:
            with _generation(question) as operation:
                operation.attributes["model"] = operator.model_name
                _answer(operation, question, reply)


def _generation(question: Question) -> Operation:
    request = {"request": {"messages": question.messages}}
    return recorder.operation("generate", name=_NAME, inputs=[question.prompt], time=question.time, attributes=request)


def _answer(operation: Operation, question: Question, reply: Mapping[str, Any]) -> None:
    operation.attributes["reply"] = reply["content"]
    text = reply["processed_content"] or ""
    question.answer = operation.output("answer", text, key=question.id, attributes={"question": question.query().id})


def record_verdict(question: Question, metrics: Mapping[str, Any], model: str | None) -> None:
    """Record the gold answers and evidence, and the verdict if a model has judged the answer."""
    if question.answer is None:
        return
    verdict = metrics.get("llm_judge")
    attributes = {
        "correct": verdict["value"] > 0 if verdict else None,
        "evidence": [shared_id("message", name) for name in question.metadata.get("evidence") or ()],
        "metrics": {name: metric["value"] for name, metric in metrics.items()},
    }
    if verdict:
        attributes |= {"model": model, "reply": verdict["metadata"].get("judge_response")}
    with recorder.operation("judge", name="llm-judge", time=question.time, attributes=attributes) as operation:
        operation.use(question.query(), question.answer)
        operation.use(*(recorder.variable("expected", text) for text in question.expected))
        if attributes.get("reply") == "":
            operation.fail("the judge's model gave no reply, which MemBase counts as a wrong answer")
