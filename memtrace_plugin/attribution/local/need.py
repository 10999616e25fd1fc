"""A needed fact, taken apart into what a text must say to give it."""

from collections.abc import Collection
from dataclasses import dataclass
from functools import cached_property

from memtrace_plugin.attribution.local.matching import Wording, without, wording
from memtrace_plugin.attribution.text import dates, people
from memtrace_plugin.attribution.text.parts import is_date


@dataclass(frozen=True)
class Need:
    question: str
    fact: str
    detail: Wording
    """The fact's words that the question does not have. A text that lacks them is only on topic."""
    topic: Wording
    """The question's words."""
    siblings: Wording
    """The words of the expected answer's other facts."""
    rivals: Wording
    """The wrong answer's words. Tea is like coffee, but does not stand for it if tea was the wrong answer."""
    period: dates.Period | None
    """The fact, if it is a date."""
    asked_period: dates.Period | None
    """The date in the question."""
    speakers: tuple[str, ...]
    """The speakers that the question asks about."""

    @cached_property
    def barred(self) -> frozenset[str]:
        """Words that the question and the answers use for other things, so that they cannot stand for the detail."""
        return frozenset({*self.rivals, *self.topic, *self.siblings})

    @cached_property
    def statement(self) -> str:
        return self.question if self.period else f"{self.question} {self.fact}"


def need(question: str, expected: str, fact: str, given: str = "", speakers: Collection[str] = ()) -> Need:
    asked = people.named_speakers(question, speakers)
    names = {term for term, word in wording(question).items() if people.named_speakers(word.spelling.title(), asked)}
    topic = without(wording(dates.without_dates(question)), names)
    period = dates.mentions(fact)[0].period if is_date(fact) else None
    # A lone word has no capital to go by, so it is read as if inside a sentence only when the rest is capitalised too.
    stated = wording(f"is {fact}" if fact.istitle() and " " in fact.strip() else fact)
    detail = {} if period else without(stated, wording(question)) or stated
    in_question = dates.mentions(question)
    return Need(
        question=question,
        fact=fact,
        detail=detail,
        topic=without(topic, detail),
        siblings=without(wording(expected), stated, wording(question)),
        rivals=without(wording(given), wording(expected), wording(question)),
        period=period,
        asked_period=in_question[0].period if in_question else None,
        speakers=tuple(asked),
    )
