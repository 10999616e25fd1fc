"""The loop in which a model looks for the fault by itself, one move at a time, until its budget runs out."""

from __future__ import annotations

from collections import deque
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Protocol, get_args

from pydantic import BaseModel

from memtrace_plugin.attribution.diagnosis import Diagnosis, ErrorType, Fault
from memtrace_plugin.attribution.model.client import BudgetSpent, MalformedReply, ModelClient, estimate_tokens
from memtrace_plugin.attribution.model.pages import PAGE_SIZE, BadMove, Pages
from memtrace_plugin.attribution.model.prompts import conversation
from memtrace_plugin.graph.view import Node, Step

MOST_MOVES = 200
MOST_BAD_MOVES = 3
MOVE_TOKENS = 400
# Older results give way to the model's own notes, so a move costs about the same however long the search has run.
RESULTS_KEPT = 2

# An `other` operation may do any of these. The rest fit as the graph's kinds say.
_BLAMEABLE = {
    "extraction": ("extract", "add", "update", "summarize", "other"),
    "update": ("update", "add", "summarize", "extract", "assemble", "other"),
    "deletion": ("delete", "update", "summarize", "other"),
    "retrieval": ("retrieve", "assemble", "other"),
    "response": ("generate",),
}


class Move(BaseModel):
    note: str = ""
    action: str
    ids: list[str] = []
    words: str = ""
    page: int = 1
    error_type: ErrorType | None = None


class Instrument(Protocol):
    """One way of looking at the trace."""

    name: str
    """The method's name, and that of its rules' template."""
    actions: tuple[str, ...]
    """Besides `view` and `verdict`, which every instrument has."""

    def overview(self) -> str:
        """Shown at every move."""

    def start(self) -> str: ...

    def act(self, move: Move) -> str: ...


@dataclass(frozen=True)
class Outcome:
    fault: Fault | None
    moves: int
    stopped: str = ""
    """Why there is no fault."""


def investigate(
    pages: Pages, instrument: Instrument, diagnosis: Diagnosis, client: ModelClient, system: str
) -> Outcome:
    notes: list[Move] = []
    results = deque([instrument.start()], maxlen=RESULTS_KEPT)
    bad_moves = 0
    for _ in range(MOST_MOVES):
        values = {"diagnosis": diagnosis, "system": system, "overview": instrument.overview(), "notes": notes}
        try:
            move, last = _next_move(client, instrument, list(results), values, len(notes) == MOST_MOVES - 1)
        except BudgetSpent:
            return Outcome(None, len(notes), "its token budget ran out")
        except MalformedReply:
            return Outcome(None, len(notes), "its replies could not be read")
        repeated = bool(notes) and move.action != "next" and _request(move) == _request(notes[-1])
        notes.append(move)
        try:
            if move.action == "verdict":
                return Outcome(_verdict(pages, move, diagnosis), len(notes))
            if last or repeated or move.action not in ("view", *instrument.actions):
                raise BadMove("That is not a move that you can make now.")
            viewing = move.action == "view"
            results.append(pages.view(move.ids, move.words, move.page) if viewing else instrument.act(move))
            bad_moves = 0
        except BadMove as error:
            results.append(f"{results.pop()}\n\n{error}")
            bad_moves += 1
            if bad_moves == MOST_BAD_MOVES:
                return Outcome(None, len(notes), f"it made {MOST_BAD_MOVES} impossible moves in a row")
    return Outcome(None, len(notes), f"it made {MOST_MOVES} moves")


def _next_move(
    client: ModelClient, instrument: Instrument, results: Sequence[str], values: dict[str, Any], last: bool
) -> tuple[Move, bool]:
    """The model's move, and whether it was told that this is its last."""

    def ask(shown: Sequence[str], last: bool) -> list[dict[str, str]]:
        return conversation("investigate", rules=instrument.name, results=shown, last=last, **values)

    def cost(shown: Sequence[str]) -> int:
        return estimate_tokens(str(ask(shown, True))) + 2 * MOVE_TOKENS

    # Enough is kept back for a verdict, so that a search which runs long still ends in one.
    last = last or client.remaining < 2 * cost(results) + PAGE_SIZE // 3
    while results and cost(results) > client.remaining:
        results = results[1:]
    actions = ["verdict"] if last else [*instrument.actions, "view", "verdict"]
    return client.structured(ask(results, last), Move, max_tokens=MOVE_TOKENS, schema=_schema(actions)), last


def _request(move: Move) -> dict[str, Any]:
    return move.model_dump(exclude={"note"})


def _verdict(pages: Pages, move: Move, diagnosis: Diagnosis) -> Fault:
    if move.error_type is None:
        raise BadMove('A verdict needs an "error_type".')
    step = pages.step(move.ids) if move.error_type in _BLAMEABLE else None
    if step and step.kind not in _BLAMEABLE[move.error_type]:
        raise BadMove(f"{pages.name(step)} is of the kind {step.kind}, so it cannot be at fault for {move.error_type}.")
    if step and move.error_type == "response" and step is not pages.generate:
        raise BadMove(f"{pages.name(step)} wrote another answer.")
    before = _carrier(pages, step, move) if step else None
    return Fault(
        error_type=move.error_type,
        operation=step.id if step else None,
        mechanism="unspecified",
        explanation=move.note,
        facts=diagnosis.faults[0].facts,
        before=pages.excerpt(before) if before else None,
    )


def _carrier(pages: Pages, step: Step, move: Move) -> Node | None:
    """The text that last gave the fact: the one that the model names, else the operation's most relevant input."""
    named = [record for record in pages.find(move.ids) if isinstance(record, Node)]
    # What a retrieval read is what it found, and the fact is in what it did not.
    read = [] if step.kind == "retrieve" else pages.trace.inputs(step)
    texts = [node for node in named or read if pages.is_open(node) and node.kind not in ("query", "template")]
    return max(texts, key=lambda node: pages.relevance(node.text), default=None)


def _schema(actions: Sequence[str]) -> dict[str, Any]:
    properties = {
        "note": {"type": "string"},
        "action": {"type": "string", "enum": list(actions)},
        "ids": {"type": "array", "items": {"type": "string"}, "maxItems": 16},
        "words": {"type": "string"},
        "page": {"type": "integer"},
        "error_type": {"anyOf": [{"type": "string", "enum": list(get_args(ErrorType))}, {"type": "null"}]},
    }
    return {"type": "object", "properties": properties}
