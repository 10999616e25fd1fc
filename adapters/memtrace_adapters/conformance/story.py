"""What the users say and ask, and what the scripted model makes of it."""

from __future__ import annotations

from collections.abc import Collection
from dataclasses import dataclass
from typing import Literal

Fault = Literal["omit", "fail", "lose", "miss", "ignore"]
# A method of the app, a user and a text. The calls of one step are made at once.
Step = list[tuple[str, str, str]]

DUNNO = "I do not know."
ACKNOWLEDGEMENT = "Noted."


@dataclass(frozen=True, slots=True)
class Fact:
    """Something that one user says, and later asks about."""

    user: str
    said: str
    question: str
    answer: str


PARIS = Fact("ada", "I live in Paris.", "Which city do I live in?", "Paris")
BERLIN = Fact("ada", "I now live in Berlin.", "Which city do I live in?", "Berlin")
DOG = Fact("ada", "My dog is called Biscuit.", "What is my dog called?", "Biscuit")
TRUMPET = Fact("ben", "The instrument I play is the trumpet.", "Which instrument do I play?", "trumpet")
CELLO = Fact("cyd", "The instrument I play is the cello.", "Which instrument do I play?", "cello")

RECALLED = (DOG, BERLIN, TRUMPET, CELLO)
AT_ONCE = (TRUMPET, CELLO)
# Each fault has a user of its own, so that none can hide another.
PLANTED: dict[Fault, Fact] = {
    "omit": Fact("dee", "I am allergic to peanuts.", "What am I allergic to?", "peanuts"),
    "fail": Fact("eli", "My sister is named Marta.", "What is my sister named?", "Marta"),
    "lose": Fact("fay", "The car I drive is a Volvo.", "Which car do I drive?", "Volvo"),
    "miss": Fact("gus", "I work as a carpenter.", "What do I work as?", "carpenter"),
    "ignore": Fact("hal", "My favourite colour is turquoise.", "What is my favourite colour?", "turquoise"),
}
# Of two facts that answer one question, the model believes the later.
FACTS = (PARIS, *RECALLED, *PLANTED.values())


def chapters(faults: Collection[Fault]) -> list[list[Step]]:
    """The story with these faults in it. Each chapter is played by a new process."""
    planted = {fault: fact for fault, fact in PLANTED.items() if fault in faults}
    told = [PARIS, DOG, *(fact for fault, fact in PLANTED.items() if fault in faults or fault == "fail")]
    first = [[("tell", fact.user, fact.said)] for fact in told]
    first.append([("tell", fact.user, fact.said) for fact in AT_ONCE])
    if lost := planted.get("lose"):
        first.append([("lose", lost.user, lost.said)])
    second = [
        [("tell", BERLIN.user, BERLIN.said)],
        [("ask", DOG.user, DOG.question)],
        [("ask", BERLIN.user, BERLIN.question)],
        [("ask", fact.user, fact.question) for fact in AT_ONCE],
        *([("miss" if fault == "miss" else "ask", fact.user, fact.question)] for fault, fact in planted.items()),
    ]
    return [first, second]


def facts_in(text: str) -> list[str]:
    """What a scripted extractor or summariser finds in `text`: the story's sentences, but for one that it omits."""
    return [fact.said for fact in FACTS if fact.said in text and fact is not PLANTED["omit"]]


def reply_to(prompt: str) -> str:
    """The chat model answers the prompt's last question from the prompt alone, and overlooks one fact."""
    question = max((fact.question for fact in FACTS), key=prompt.rfind)
    if question not in prompt:
        return ACKNOWLEDGEMENT
    known = [fact for fact in FACTS if fact.question == question and fact.said in prompt]
    return known[-1].answer if known and known[-1] is not PLANTED["ignore"] else DUNNO
