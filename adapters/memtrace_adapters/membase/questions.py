"""A benchmark's questions, and the ids by which stages in separate processes name the same variable."""

import hashlib
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass
from typing import Any

from memtrace_plugin.recording import recorder
from memtrace_plugin.recording.handles import Variable, ambient


def shared_id(kind: str, *parts: object) -> str:
    """An id that any process works out alike, within the present experiment and scope."""
    around = ambient.get()
    identity = repr((around.experiment, around.scope, *parts)).encode(errors="replace")
    return f"{kind}-{hashlib.sha256(identity).hexdigest()[:20]}"


def shown(entry: Any) -> str:
    """What the answering model is given of a search result."""
    return str(entry.formatted_content or entry.content)


@dataclass(slots=True, eq=False)
class Question:
    """One question on its way through a stage."""

    id: str
    text: str
    time: str | None
    expected: Sequence[str]
    metadata: Mapping[str, Any]
    context: Variable | None = None
    prompt: Variable | None = None
    messages: Any = None
    answer: Variable | None = None

    @classmethod
    def of(cls, pair: Any) -> "Question":
        """The question in one of MemBase's question-answer pairs."""
        return cls(pair.id, pair.question, pair.timestamp, pair.golden_answers, pair.metadata)

    @classmethod
    def of_task(cls, message: Any) -> "Question":
        """The question in a message that is marked as a task, whose gold answer is the turn that followed."""
        gold = message.metadata.get("ref_traj")
        return cls(message.id, message.content, message.timestamp, [gold] if gold else [], message.metadata)

    def query(self) -> Variable:
        """Its variable, which the first stage to get here records."""
        category = self.metadata.get("question_type")
        return recorder.variable(
            "query",
            self.text,
            id=shared_id("query", self.id, self.text),
            key=self.id,
            time=self.time,
            attributes={"category": category} if category else None,
        )

    def context_id(self, entries: Iterable[Any]) -> str:
        """The id of a search's result, from what the results file keeps of it."""
        found = [(shown(entry), str(entry.metadata.get("id") or entry.metadata.get("key"))) for entry in entries]
        return shared_id("context", self.id, self.text, found)


_asked: ContextVar[Sequence[Question]] = ContextVar("memtrace_membase_questions", default=())


@contextmanager
def asking(questions: Sequence[Question]) -> Iterator[None]:
    """Say which questions this block works through, since layers and models are handed only their text."""
    token = _asked.set(questions)
    try:
        yield
    finally:
        _asked.reset(token)


def asked() -> Sequence[Question]:
    """The questions of the stage that this code runs in."""
    return _asked.get()
