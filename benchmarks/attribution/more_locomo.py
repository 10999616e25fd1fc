"""Cases on four further LoCoMo conversations, from a scripted pipeline.

LoCoMo (Maharana et al., ACL 2024, CC BY-NC 4.0) gives the turns, the questions with their evidence, and the
observations that stand for extraction. `carriers.jsonl` is model-labelled: for each part of an answer, the observations
that give it. Updates and deletions are seeded, and the faults follow from all that.
"""

import json
import random
import re
from dataclasses import dataclass, field
from datetime import datetime
from pathlib import Path

import numpy as np

from benchmarks.attribution.folders import Row, Script, fault, read_rows, write_rows
from memtrace_plugin.attribution.text.embedding import ENGLISH, Embedder, load_embedder
from memtrace_plugin.attribution.text.words import terms

TOP_K = 5
SIMILAR = 0.7
ANSWERED_ANYWAY = 0.7
"""The share of questions whose facts all reach the prompt that are left out, as a model would get them right."""


@dataclass
class Memory:
    row: Row
    observations: set[int]
    topic: str


@dataclass
class Run:
    script: Script
    embedder: Embedder
    chance: random.Random
    live: list[Memory] = field(default_factory=list)
    losses: dict[int, Row] = field(default_factory=dict)
    """By observation."""
    extractions: dict[str, str] = field(default_factory=dict)
    """By message."""
    said: dict[str, str] = field(default_factory=dict)
    facts: list[str] = field(default_factory=list)
    """The variable of each observation."""

    def hear(self, turns: list[Row], observations: list[str], when: datetime) -> None:
        script = self.script
        script.time = when.isoformat()
        messages = [
            script.variable(
                "message", _with_caption(turn), id=f"{script.scope}/{turn['dia_id']}", speaker=turn["speaker"]
            )
            for turn in turns
        ]
        facts = [script.variable("fact", f"{text} (noted {when.day} {when:%B %Y})") for text in observations]
        extract = script.operation("extract", messages, facts)
        self.extractions |= {message["id"]: extract for message in messages}
        self.said |= {message["id"]: message["text"] for message in messages}
        earlier = list(self.live)
        for fact, text in zip(facts, observations, strict=True):
            self._store(fact, text, [memory for memory in earlier if memory in self.live])
            self.facts.append(fact["id"])

    def _store(self, fact: Row, text: str, earlier: list[Memory]) -> None:
        old = next((memory for memory, score in self.nearest(text, earlier, 1) if score > SIMILAR), None)
        action = self.chance.choices(["merge", "overwrite", "delete", "add"], [3, 3, 2, 2])[0] if old else "add"
        held, key, inputs, content = {len(self.facts)}, f"{self.script.scope}/m{len(self.facts)}", [fact], fact["text"]
        if old and action != "add":
            self.live.remove(old)
            if action == "delete":
                deletion = fault("deletion", self.script.operation("delete", [old.row, fact]))
                self.losses |= dict.fromkeys(old.observations, deletion)
            else:
                key, inputs = old.row["key"], [old.row, fact]
            if action == "merge":
                held, content = held | old.observations, f"{old.row['text']} {content}"
        memory = self.script.variable("memory", content, key=key)
        write = self.script.operation("update" if len(inputs) > 1 else "add", inputs, [memory])
        if old and action == "overwrite":
            self.losses |= dict.fromkeys(old.observations, fault("update", write))
        self.live.append(Memory(memory, held, re.sub(r" \(noted [^)]*\)", "", content)))

    def nearest(self, text: str, among: list[Memory], count: int) -> list[tuple[Memory, float]]:
        if not among:
            return []
        scores = self.embedder.embed([memory.topic for memory in among]) @ self.embedder.embed([text])[0]
        return [(among[at], float(scores[at])) for at in np.argsort(-scores)[:count]]

    def ask(self, name: str, asked: Row, label: Row) -> tuple[Row, Row, bool] | None:
        """The case, its label, and whether a model is taken to have answered it."""
        expected = str(asked["answer"])
        turns = [f"{self.script.scope}/{turn}" for turn in re.findall(r"D\d+:\d+", str(asked["evidence"]))]
        evidence = [turn for turn in turns if turn in self.said]
        hits = [memory for memory, _ in self.nearest(asked["question"], self.live, TOP_K)]
        retrieve, generate, answer = self.script.ask(asked["question"], [hit.row for hit in hits], "I don't know.")
        parts = []
        for part in label["facts"]:
            fact, carriers = expected[slice(*part["span"])], set(part["observations"])
            overlaps = {turn: len(set(terms(fact)) & set(terms(self.said[turn]))) for turn in evidence}
            own = [turn for turn in evidence if len(label["facts"]) == 1 or overlaps[turn] == max(overlaps.values())]
            if any(carriers & hit.observations for hit in hits):
                lost = []
            elif any(carriers & memory.observations for memory in self.live):
                lost = [fault("retrieval", retrieve)]
            else:
                lost = [self.losses[carrier] for carrier in sorted(carriers)]
                lost = lost or [fault("extraction", self.extractions[turn]) for turn in own]
            given_by = [self.facts[carrier] for carrier in sorted(carriers)]
            parts.append({"fact": fact, "evidence": own, "lost_at": lost, "carriers": given_by})
        faults = list({loss["operation"]: loss for part in parts for loss in part["lost_at"]}.values())
        if not evidence:
            return None
        answered = not faults and self.chance.random() < ANSWERED_ANYWAY
        case = {"case": name, "answer": answer, "question": asked["question"], "expected": expected}
        return case, {"case": name, "faults": faults or [fault("response", generate)], "parts": parts}, answered


def _with_caption(turn: Row) -> str:
    return turn["text"] + (f" (shares a photo: {turn['blip_caption']})" if "blip_caption" in turn else "")


def write_more_locomo(locomo: Path, folder: Path, rest: Path) -> None:
    """`rest` gets the questions that are left out of `folder`."""
    embedder = load_embedder(ENGLISH, None)
    if embedder is None:
        raise SystemExit(f"These cases are retrieved with {ENGLISH.name}, which could not be downloaded.")
    labels, made = read_rows(Path(__file__).with_name("carriers.jsonl")), []
    for sample in json.loads(locomo.read_text(encoding="utf-8")):
        scope, talk = sample["sample_id"], sample["conversation"]
        if not (own := [label for label in labels if label["conversation"] == scope]):
            continue
        run = Run(Script(scope, ""), embedder, random.Random(scope))
        for number in range(1, len(sample["observation"]) + 1):
            observed = sample["observation"][f"session_{number}_observation"].values()
            when = datetime.strptime(talk[f"session_{number}_date_time"], "%I:%M %p on %d %B, %Y")
            run.hear(talk[f"session_{number}"], [text for by_speaker in observed for text, _ in by_speaker], when)
        made += [run.ask(f"{scope}/q{label['question']}", sample["qa"][label["question"]], label) for label in own]
        for place in (folder, rest):
            write_rows(place / f"{scope}.trace.jsonl", run.script.rows)
    for place in (folder, rest):
        chosen = [(case, label) for case, label, answered in filter(None, made) if answered == (place is rest)]
        write_rows(place / "cases.jsonl", [case for case, _ in chosen])
        write_rows(place / "truth.jsonl", [label for _, label in chosen])
