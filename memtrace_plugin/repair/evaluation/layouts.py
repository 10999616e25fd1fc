"""One record of each benchmark, and of our own format, as a conversation."""

import re
import textwrap
from collections.abc import Callable, Iterator
from datetime import datetime
from typing import Any

from memtrace_plugin.graph.times import parse_time
from memtrace_plugin.repair.evaluation.conversations import Conversation, Message, Question, Session

Record = dict[str, Any]

_LOCOMO_CATEGORIES = {1: "multi-hop", 2: "temporal", 3: "open-domain", 4: "single-hop", 5: "adversarial"}
# MemoryAgentBench feeds a book in pieces of 4,096 tokens, which is about this much English.
_PIECE_CHARACTERS = 16_000


def locomo(record: Record, number: int) -> Conversation:
    name, talk = record["sample_id"], record["conversation"]
    sessions = [
        Session(
            time=datetime.strptime(talk[f"session_{n}_date_time"], "%I:%M %p on %d %B, %Y"),
            messages=tuple(map(_locomo_message, talk[f"session_{n}"])),
        )
        for n in sorted(int(key.removeprefix("session_")) for key in talk if re.fullmatch(r"session_\d+", key))
    ]
    questions = [
        Question(
            id=f"{name}/q{index}",
            question=pair["question"],
            expected=() if pair.get("category") == 5 else _answers(pair["answer"]),
            category=_LOCOMO_CATEGORIES.get(pair.get("category")),
            time=sessions[-1].time,
        )
        for index, pair in enumerate(record["qa"])
    ]
    return Conversation(id=name, events=(*sessions, *questions))


def _locomo_message(turn: Record) -> Message:
    picture = f" [shares {turn['blip_caption']}]" if turn.get("blip_caption") else ""
    return Message(content=turn["text"] + picture, name=turn["speaker"])


def longmemeval(record: Record, number: int) -> Conversation:
    name = str(record["question_id"])
    dated = zip(map(_date, record["haystack_dates"]), record["haystack_sessions"], strict=True)
    # The oracle file lists its sessions out of order.
    sessions = [Session(time=time, messages=turns) for time, turns in sorted(dated, key=lambda pair: pair[0])]
    question = Question(
        id=name,
        question=record["question"],
        expected=() if name.endswith("_abs") else _answers(record["answer"]),
        category=record.get("question_type"),
        time=_date(record["question_date"]),
    )
    return Conversation(id=name, events=(*sessions, question))


def realmem(record: Record, number: int) -> Conversation:
    name = record.get("_metadata", {}).get("person_name") or f"realmem-{number}"
    dialogues = sorted(record["dialogues"], key=lambda dialogue: _date(dialogue["current_time"]))
    return Conversation(id=name, events=tuple(e for dialogue in dialogues for e in _realmem_events(name, dialogue)))


def _realmem_events(person: str, dialogue: Record) -> Iterator[Session | Question]:
    """A question comes mid-session and the next turn is its answer, so the app hears both only after it has replied."""
    time, turns = _date(dialogue["current_time"]), dialogue["dialogue_turns"]
    heard: list[Message] = []
    for index, turn in enumerate(turns):
        if turn.get("is_query") and index + 1 < len(turns):
            if heard:
                yield Session(time=time, messages=tuple(heard))
                heard = []
            yield Question(
                id=f"{person}/{turn['query_id']}",
                question=turn["content"],
                expected=_answers(turns[index + 1]["content"]),
                category=turn.get("category_name"),
                time=time,
            )
        heard.append(Message(content=turn["content"], role=turn["speaker"].lower()))
    if heard:
        yield Session(time=time, messages=tuple(heard))


def memory_agent_bench(record: Record, number: int) -> Conversation:
    source = (record.get("metadata") or {}).get("source")
    name = f"{source or 'context'}-{number}"
    pieces = textwrap.wrap(record["context"], _PIECE_CHARACTERS, replace_whitespace=False, break_on_hyphens=False)
    questions = [
        Question(id=f"{name}/q{index}", question=question, expected=_answers(answers), category=source)
        for index, (question, answers) in enumerate(zip(record["questions"], record["answers"], strict=True))
    ]
    return Conversation(id=name, events=(*(Session(messages=(Message(content=p),)) for p in pieces), *questions))


def own(record: Record, number: int) -> Conversation:
    name = _id(record, f"conversation-{number}")
    sessions = [
        Session(
            time=_date(session["time"]) if session.get("time") else None,
            messages=tuple(
                Message(content=said) if isinstance(said, str) else said for said in _list(session, "messages")
            ),
        )
        for session in _list(record, "sessions")
    ]
    questions = [
        Question(
            id=f"{name}/{_id(asked, f'q{index}')}",
            question=asked["question"],
            expected=_answers(asked["expected"]),
            category=asked.get("category"),
            time=_date(asked["time"]) if asked.get("time") else next((s.time for s in reversed(sessions)), None),
        )
        for index, asked in enumerate(_list(record, "questions"))
    ]
    return Conversation(id=name, events=(*sessions, *questions))


def _answers(given: object) -> tuple[str, ...]:
    answers = given if isinstance(given, list) else [given]
    return tuple(str(answer) for answer in answers if answer is not None and str(answer).strip())


def _id(record: Record, default: str) -> str:
    return default if record.get("id") is None else str(record["id"]).strip() or default


def _list(record: Record, field: str) -> list[Any]:
    # A string would pass for a list of its letters.
    if not isinstance(found := record[field], list):
        raise ValueError(f"`{field}` must be a list")
    return found


def _date(text: str) -> datetime:
    """Also with a weekday in brackets, as in `2023/05/20 (Sat) 02:21`."""
    plain = re.sub(r" ?\(\w+\)", "", text)
    # In ISO's spelling it is read at once, which counts when a file has a million dates.
    return parse_time(re.sub(r"^(\d{4})/(\d\d)/", r"\1-\2-", plain))


# Each layout by a field that only it has.
LAYOUTS: dict[str, Callable[[Record, int], Conversation]] = {
    "qa": locomo,
    "haystack_sessions": longmemeval,
    "dialogues": realmem,
    "context": memory_agent_bench,
    "sessions": own,
}
