"""One reply of an agent, from the message that asks for it to the answer."""

from __future__ import annotations

import json
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any

import memtrace_plugin as memtrace
from memtrace_adapters import chat, turns
from memtrace_adapters.agentscope.v2 import blocks
from memtrace_adapters.agentscope.v2.history import history_of
from memtrace_adapters.agentscope.v2.owners import middlewares
from memtrace_adapters.calls import Hook
from memtrace_plugin.recording import recorder
from memtrace_plugin.recording.handles import Operation, Variable
from memtrace_plugin.store.values import clean_text

STRUCTURED_OUTPUT_TOOL = "GenerateStructuredOutput"

_reply: ContextVar[Reply | None] = ContextVar("memtrace_agentscope_reply", default=None)
# True inside a memory system that runs an agent of its own to write its notes.
in_memory_system: ContextVar[bool] = ContextVar("memtrace_agentscope_writing", default=False)
# By session: the reply that ReMe is about to write down. If the app leaves the stream, it does so outside the reply.
unwritten: dict[str, tuple[Operation, list[Variable]]] = {}


def current(agent: Any = None) -> Reply | None:
    """The reply that is under way here, if it is this agent's."""
    reply = _reply.get()
    return reply if reply and (agent is None or reply.agent is agent) else None


def begin(agent: Any, inputs: Any = None, structured_schema: Any = None) -> Reply | None:
    """Start to record a reply."""
    return None if in_memory_system.get() else Reply(agent, inputs)


def observe(agent: Any, msgs: Any = None) -> Hook:
    """Record messages that enter the context with no reply."""
    if in_memory_system.get():
        return
    history = history_of(agent)
    history.catch_up()
    yield
    history.save()


class Reply:
    """Its operation spans the memory middlewares' searches and writes too."""

    def __init__(self, agent: Any, inputs: Any) -> None:
        self.agent, self.history = agent, history_of(agent)
        self.answer: Variable | None = None
        owner, caller, enclosing = self.history.owner, turns.current(), recorder.current()
        # An agent that a tool runs answers the tool, and not the app.
        self._caller = caller if caller and caller.author and enclosing and not enclosing.ended else None
        self._held: tuple[Operation, Any] | None = None
        # From the start of a step until its prompt is built: the background searches that ended meanwhile.
        self.too_late: list[Operation] | None = None
        self._ended = self._returned = False
        self.turn = turns.Turn(owner.scope)
        attributes = {"turn": True, "agent": agent.name, "session": agent.state.session_id}
        attributes |= {"user": owner.user} if owner.user else {}
        self.operation = memtrace.operation("other", name="agentscope.reply", scope=owner.scope, attributes=attributes)
        with self.active():
            self.history.catch_up()
            given = inputs if isinstance(inputs, list) else [inputs]
            author = self._caller.author if self._caller else None
            self.turn.asked = [self.history.hear(each, author) for each in given if _says_something(each)]
        self._from_users = [each for each in self.turn.asked if each.attributes.get("role") == "user"]
        if self.turn.asked:
            self.history.question = (self._from_users or self.turn.asked)[-1]

    @contextmanager
    def active(self) -> Iterator[None]:
        """Make this the reply under way."""
        token = _reply.set(self)
        try:
            with self.operation.active(), turns.inside(self.turn):
                yield
        finally:
            _reply.reset(token)

    def exchange(self) -> list[Variable]:
        """What the user said and the agent answered."""
        return [*self._from_users, *([self.answer] if self.answer else [])]

    def end_searches(self) -> None:
        """End the searches that were kept open until the prompt was built."""
        searches, self.too_late = self.too_late or (), None
        for search in searches:
            search.finish()

    def hold(self, generation: Operation, response: Any) -> None:
        """Keep a model call open: only the reply's end shows that its words were the answer."""
        self._held = (generation, response)

    def release(self, *, answers: bool = False) -> None:
        """End the model call that was held."""
        if self._held is None:
            return
        (generation, response), self._held = self._held, None
        structured = self.agent.state.reply_context.structured_output if answers else None
        text = blocks.words(response.content) if structured is None else json.dumps(structured, ensure_ascii=False)
        if text and answers:
            self.history.note(response.content, self._answer(generation, text))
        elif text:
            self.history.note(response.content, generation.output("other", text, speaker=self.agent.name))
        generation.finish()

    def _answer(self, operation: Operation, text: str) -> Variable:
        question = self.history.question
        self.answer = operation.output(
            "other" if self._caller else "answer",
            text,
            key=self.agent.state.reply_id,
            speaker=self.agent.name,
            attributes={"question": question.id} if question else None,
        )
        turns.heard(self.answer)
        self.history.replied(self.answer)
        if self._caller:
            self._caller.delegated.append(self.answer)
        return self.answer

    def saw(self, item: Any) -> None:
        """Many apps leave the stream at its last event, so all that can be recorded is recorded there."""
        kind = type(item).__name__
        if kind == "ReplyEndEvent":
            self._ended = True
            self.release(answers=True)
            self.history.save()
            if self._from_users and self.answer and middlewares(self.agent, "ReMeMiddleware"):
                unwritten[self.agent.state.session_id] = (self.operation, self.exchange())
        elif _says_something(item):
            self._returned = True
            text = clean_text(blocks.words(item.content))
            replaced = self.answer is not None and item.structured_output is None and text != self.answer.text
            if replaced or (self.answer is None and item.finished_reason in ("completed", "exceed_max_iters")):
                # The words of a middleware, or AgentScope's own when the steps run out.
                with memtrace.operation("other", name="agentscope.final_message", inputs=[self.answer]) as handing:
                    self._answer(handing, text)

    def finish(self, error: BaseException | None) -> None:
        """End the reply, and record the write that its end prevented."""
        left = isinstance(error, GeneratorExit)
        self.end_searches()
        with self.active():
            if not self._ended:
                self.release()
                self.history.save()
            writes = any(each._mode != "agent_control" for each in middlewares(self.agent, "Mem0Middleware"))
            if writes and self._from_users and not self._returned:
                why = "the app left reply_stream before its end" if left else "the agent gave no final message"
                with memtrace.operation("extract", name="mem0.extract", inputs=self.exchange()) as write:
                    write.skip(f"Mem0Middleware never wrote this turn, because {why}.")
        self.operation.finish(None if left and self._ended else error)


def _says_something(item: Any) -> bool:
    return hasattr(item, "get_content_blocks") and bool(chat.text_of(item.content))
