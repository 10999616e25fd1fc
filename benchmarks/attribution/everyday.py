"""Short first-person chats in English and Chinese, in which each fact of `everyday.txt` goes wrong in every way."""

import random
import re
from dataclasses import dataclass
from pathlib import Path

from benchmarks.attribution.folders import Row, Script, fault, write_rows

WAYS = (
    "missed",
    "extracted vaguely",
    "blurred",
    "overwritten",
    "negated",
    "extracted negated",
    "given to another",
    "untraced and ignored",
    "untraced and vague",
    "deleted",
    "reworded and deleted",
    "outranked",
    "reworded and missed",
    "ignored",
    "reworded and ignored",
    "answered",
    "never said",
    "said in a gap",
)
GROUPS = 4
_ENGLISH = (
    "I don't have that information.",
    "Not {}, but {}.",
    "It used to be {}, and now it is {}.",
    "Let me check my notes. {}\nIs there anything else that I can help with today?",
)
_CHINESE = ("我不知道。", "不是{}，而是{}。", "以前是{}，现在是{}。", "让我查一下记录。{}\n还需要别的帮助吗？")


@dataclass(frozen=True)
class Fact:
    true: str
    wrong: str
    question: str
    said: str
    memory: str
    reworded: str
    vague: str
    right_answer: str

    @property
    def chinese(self) -> bool:
        return not self.question.isascii()


def facts() -> list[Fact]:
    lines = Path(__file__).with_suffix(".txt").read_text(encoding="utf-8").splitlines()
    return [Fact(*line.split(" | ")) for line in lines if not line.startswith("#")]


def write_everyday(folder: Path) -> None:
    known, rows, cases, truth = facts(), [], [], []
    for number, fact in enumerate(known):
        for way in WAYS:
            name = f"everyday-{number % GROUPS}/{number}-{way.replace(' ', '-')}"
            others = [other for other in known if other != fact and other.chinese == fact.chinese]
            script = Script(name, "2025-05-12T09:00:00")
            answer, lost, evidence = _play(script, fact, way, others, random.Random(name))
            rows += script.rows
            cases.append({"case": name, "answer": answer, "question": fact.question, "expected": fact.true})
            lost_at = [] if lost["error_type"] in ("response", "judge") else [lost]
            parts = [{"fact": fact.true, "evidence": evidence, "lost_at": lost_at}]
            truth.append({"case": name, "faults": [lost], "parts": parts})
    write_rows(folder / "everyday.trace.jsonl", rows)
    write_rows(folder / "cases.jsonl", cases)
    write_rows(folder / "truth.jsonl", truth)


def _reply(fact: Fact, right: bool, misled: bool, chance: random.Random) -> str:
    unsure, denial, lapsed, courtesy = _CHINESE if fact.chinese else _ENGLISH
    if right:
        forms = [fact.right_answer, fact.right_answer, fact.reworded.format(fact.true)]
    elif misled:
        forms = [
            fact.wrong,
            fact.reworded.format(fact.wrong),
            *(each.format(fact.true, fact.wrong) for each in (denial, lapsed)),
        ]
    else:
        forms = [unsure]
    return chance.choice(["{}", courtesy]).format(chance.choice(forms))


def _of_a_neighbour(memory: str) -> str:
    if not memory.isascii() and memory.startswith("用户"):
        return f"用户的邻居{memory.removeprefix('用户')}"
    return f"User's neighbour{memory[4:]}" if memory.startswith("User") else f"User's neighbour: {memory}"


def _play(
    script: Script, fact: Fact, way: str, others: list[Fact], chance: random.Random
) -> tuple[str, Row, list[str]]:
    def tell(said: str, extracted: str | None) -> tuple[Row, str, Row]:
        message = script.variable("message", said, speaker="user")
        found = [script.variable("fact", extracted)] if extracted else []
        extract = script.operation("extract", [message], found)
        memory = script.variable("memory", extracted, key=f"m{len(script.rows)}") if extracted else {}
        if memory:
            script.operation("add", found, [memory])
        return message, extract, memory

    def rewrite(memory: Row, text: str) -> tuple[Row, str]:
        version = script.variable("memory", text, key=memory["key"])
        return version, script.operation("update", [memory], [version])

    background = chance.sample(others, chance.randint(1, 8))
    hits = [tell(other.said.format(other.true), other.memory.format(other.true))[2] for other in background][:2]
    stale = way == "outranked" or chance.random() < 0.4
    if stale:
        hits.append(tell(fact.said.format(fact.wrong), fact.memory.format(fact.wrong))[2])
    script.time = "2025-06-20T09:00:00"
    lost, evidence = fault("annotation", None), []
    if way == "said in a gap":
        lost = fault("unknown", None)
        script.rows.append({"type": "gap", "id": f"{script.scope}/gap", "scope": script.scope, "reason": "pruned"})
    elif way.startswith("untraced"):
        text = fact.vague if way.endswith("vague") else fact.memory.format(fact.true)
        hits.append(script.variable("memory", text, key="older"))
        lost = fault("unknown", None)
    elif way != "never said":
        negated = fact.memory.format(f"不是{fact.true}" if fact.chinese else f"not {fact.true}")
        spoiled = {"missed": None, "extracted vaguely": fact.vague, "extracted negated": negated}
        spoiled["given to another"] = _of_a_neighbour(fact.memory.format(fact.true))
        # Extractors seldom keep to the user's words, and many call the user by name.
        kept = chance.choice([fact.memory, re.sub("^(The u|U)ser", "Ada", fact.reworded)]).format(fact.true)
        extracted = spoiled.get(way, kept)
        message, extract, memory = tell(fact.said.format(fact.true), extracted)
        lost, evidence = fault("extraction", extract), [message["id"]]
        if way.startswith("reworded"):
            memory, _ = rewrite(memory, fact.reworded.format(fact.true))
        if text := {"blurred": fact.vague, "overwritten": fact.reworded.format(fact.wrong), "negated": negated}.get(
            way, ""
        ):
            memory, update = rewrite(memory, text)
            lost = fault("update", update)
        if way.endswith("deleted"):
            lost = fault("deletion", script.operation("delete", [memory]))
        elif memory and way not in ("outranked", "reworded and missed"):
            hits.append(memory)
    script.time = "2025-08-01T09:00:00"
    reply = _reply(fact, way == "answered", stale or way == "overwritten", chance)
    retrieve, generate, answer = script.ask(fact.question, hits, reply)
    if way in ("outranked", "reworded and missed"):
        lost = fault("retrieval", retrieve)
    elif way.endswith("ignored"):
        lost = fault("response", generate)
    elif way == "answered":
        lost = fault("judge", None)
    return answer, lost, evidence
