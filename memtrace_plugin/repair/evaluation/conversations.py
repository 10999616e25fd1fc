"""What an evaluation plays to an app: conversations of sessions and questions."""

import hashlib
import json
import random
from collections.abc import Collection, Iterable, Sequence
from datetime import datetime

from pydantic import BaseModel, ConfigDict, Field

from memtrace_plugin.errors import InputError


class _Record(BaseModel):
    # LoCoMo and LongMemEval give some answers as numbers.
    model_config = ConfigDict(frozen=True, coerce_numbers_to_str=True)


class Message(_Record):
    content: str
    role: str = "user"
    name: str | None = None


class Session(_Record):
    messages: tuple[Message, ...]
    time: datetime | None = None


class Question(_Record):
    id: str
    question: str = Field(min_length=1)
    expected: tuple[str, ...]
    """Any one of these is right. There is none if the conversation does not answer the question."""
    category: str | None = None
    time: datetime | None = None


class Conversation(_Record):
    id: str
    events: tuple[Session | Question, ...]

    @property
    def questions(self) -> list[Question]:
        return [event for event in self.events if isinstance(event, Question)]

    @property
    def story(self) -> str:
        """A digest of the sessions, by which a resumed run knows that they are the same."""
        sessions = [event.model_dump(mode="json") for event in self.events if isinstance(event, Session)]
        return hashlib.sha256(json.dumps(sessions).encode()).hexdigest()[:16]


def cases_of(conversations: Iterable[Conversation]) -> list[str]:
    return [question.id for conversation in conversations for question in conversation.questions]


def named(conversations: Sequence[Conversation], names: Iterable[str]) -> list[Conversation]:
    by_id = {conversation.id: conversation for conversation in conversations}
    try:
        return [by_id[name] for name in dict.fromkeys(names)]
    except KeyError as error:
        raise InputError(f"No conversation is called {error}: use ids such as {next(iter(by_id))!r}.") from None


def asking(conversations: Iterable[Conversation], cases: Collection[str]) -> list[Conversation]:
    """The conversations that hold any of these questions, with their other questions left out."""
    kept = (
        Conversation(id=whole.id, events=tuple(e for e in whole.events if isinstance(e, Session) or e.id in cases))
        for whole in conversations
    )
    return [conversation for conversation in kept if conversation.questions]


def sampled(conversations: Sequence[Conversation], size: int | None, seed: int) -> list[Conversation]:
    """A seeded sample of the questions. A larger one holds a smaller one, so a run can be extended."""
    cases = cases_of(conversations)
    random.Random(seed).shuffle(cases)
    return asking(conversations, set(cases[:size]))


def answerable(conversations: Sequence[Conversation]) -> list[Conversation]:
    return asking(conversations, {q.id for whole in conversations for q in whole.questions if q.expected})
