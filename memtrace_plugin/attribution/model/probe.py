"""A language model as the probe: one call reads the whole shortlist, and a second checks its surprising claims."""

from __future__ import annotations

import re
import unicodedata
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any
from zlib import crc32

from pydantic import BaseModel

from memtrace_plugin.attribution.model.client import BudgetSpent, MalformedReply, ModelClient, estimate_tokens
from memtrace_plugin.attribution.model.options import TOKENS_PER_CASE
from memtrace_plugin.attribution.model.prompts import as_data, conversation
from memtrace_plugin.attribution.model.verdicts import shifted
from memtrace_plugin.attribution.probe import Passage, Reading, Readings, Shortlist
from memtrace_plugin.attribution.text.sentences import sentences
from memtrace_plugin.attribution.text.words import terms
from memtrace_plugin.terminal import counted

# Of the budget. The rest is for the instructions, the reply, and one more call.
PASSAGE_SHARE = 0.4
REPLY_TOKENS = 1_000
CLAIMS_PER_FACT = 6
MOST_CLAIMS = 18
# Below this the local probe is taken to be right, for the purpose of weighing the model.
SURELY_NOT = 0.05
LEAST_TRUST, MOST_TRUST = 0.5, 0.95
# The likelihood ratio of a quote that also held when read alone: enough for a paraphrase that shares no word.
READ_TWICE = 400.0

_SHORT = 200
"""Characters. A longer message makes sense without the one before it."""
_CONTROLS = ("control 1", "control 2")
"""The ids of two passages that we write ourselves and that plainly give every fact. A weak model stops after one."""

Pair = tuple[int, str]


class Claim(BaseModel):
    fact: int
    text: int
    quote: str


class Claims(BaseModel):
    found: list[Claim]


class ModelProbe:
    """Reads a shortlist with a language model, and moves the local readings as far as the reply has earned."""

    def __init__(self, client: ModelClient, budget: int = TOKENS_PER_CASE) -> None:
        self._client, self._budget = client, budget

    @property
    def name(self) -> str:
        return self._client.model

    def read(self, shortlist: Shortlist, local: Mapping[Pair, Reading] | None = None) -> Readings:
        """`local` are the local probe's readings in full, with what they say of each rewrite."""
        client = self._client.metered(self._budget)
        try:
            readings = _read(client, shortlist, local or {})
        except (MalformedReply, BudgetSpent):
            readings = Readings({}, notes=(f"{self.name} gave no usable reply, so the local probe's readings stand.",))
        return replace(readings, tokens=client.meter.tokens)


def _read(client: ModelClient, shortlist: Shortlist, before: Mapping[Pair, Reading]) -> Readings:
    passages = _fitting(shortlist, PASSAGE_SHARE * client.remaining)
    if not passages:
        return Readings({})
    quotes, rejected, complete = _ask(client, shortlist, passages)
    if quotes is None:
        note = f"{client.model} overlooked a control text that states the answer, so the local probe's readings stand."
        return Readings({}, notes=(note,))

    pairs = [(fact, passage.id) for fact in range(len(shortlist.facts)) for passage in passages]
    # A list that ran to its limit says nothing of the texts that it left out.
    local = {pair: shortlist.local.get(pair, 0.5) for pair in pairs if complete or pair in quotes}
    trust = _trust(local, quotes, rejected)
    if trust < LEAST_TRUST:
        note = f"{client.model} misread or misquoted too many texts, so the local probe's readings stand."
        return Readings({}, notes=(note,))
    surprising = {pair: quote for pair, quote in quotes.items() if local[pair] < SURELY_NOT}
    doubted = _unconfirmed(client, shortlist, passages, surprising) if surprising else set()

    ratio = (1 + trust) / (1 - trust)
    ratios = {pair: ratio if pair in quotes else 1 / ratio for pair in local} | dict.fromkeys(surprising, READ_TWICE)
    readings = {
        pair: _moved(before.get(pair) or Reading(prior), ratios[pair], quotes.get(pair, ""))
        for pair, prior in local.items()
        if pair not in doubted
    }
    notes = [f"{client.model} read {counted(len(passages), 'text')}, and its reply is trusted {trust:.0%}."]
    if rejected:
        notes.append(f"Rejected {counted(rejected, 'quote')} that the text does not hold.")
    if doubted:
        notes.append(f"Rejected {counted(len(doubted), 'quote')} that did not give the fact when read alone.")
    return Readings(readings, notes=tuple(notes))


def _moved(reading: Reading, ratio: float, quote: str) -> Reading:
    kept = {earlier: shifted(probability, ratio) for earlier, probability in reading.kept.items()}
    return Reading(shifted(reading.probability, ratio), quote, kept)


def _ask(
    client: ModelClient, shortlist: Shortlist, passages: Sequence[Passage]
) -> tuple[dict[Pair, str] | None, int, bool]:
    """The quotes that hold (None if a control was missed), how many did not, and whether the list is complete."""
    shown = _with_controls(shortlist, passages)
    facts = range(len(shortlist.facts))
    limit = min(CLAIMS_PER_FACT * len(facts), MOST_CLAIMS) + len(_CONTROLS) * len(facts)
    messages = conversation("probe", shortlist=shortlist, texts=[_described(passage) for passage in shown])
    length = int(min(REPLY_TOKENS, client.remaining / 4))
    claims = client.structured(messages, Claims, max_tokens=length, schema=_schema(len(facts), len(shown), limit))

    quotes: dict[Pair, str] = {}
    rejected = 0
    for claim in claims.found:
        known = claim.fact - 1 in facts and 1 <= claim.text <= len(shown)
        if known and is_quoted(claim.quote, shown[claim.text - 1].text):
            quotes[claim.fact - 1, shown[claim.text - 1].id] = claim.quote.strip()
        else:
            rejected += 1
    real = {pair: quote for pair, quote in quotes.items() if pair[1] not in _CONTROLS}
    complete = len(claims.found) < limit
    passed = {name for _, name in quotes}.issuperset(_CONTROLS)
    return (real if passed or (real and not complete) else None), rejected, complete


def _with_controls(shortlist: Shortlist, passages: Sequence[Passage]) -> list[Passage]:
    """A model that cannot read, or that a text has told to report nothing, misses these too."""
    question, answer = shortlist.question[-_SHORT:], "; ".join(shortlist.facts)
    shown = list(passages)
    for name, text in zip(_CONTROLS, (f"{question} {answer}", f"{answer} (said when asked: {question})"), strict=True):
        shown.insert(crc32(text.encode("utf-8", "replace")) % (len(shown) + 1), Passage(name, "memory", text))
    return shown


def _unconfirmed(
    client: ModelClient, shortlist: Shortlist, passages: Sequence[Passage], quotes: Mapping[Pair, str]
) -> set[Pair]:
    """The claims that do not hold when each quote is read without the text around it, where an instruction may sit."""
    by_id = {passage.id: passage for passage in passages}
    alone = [replace(by_id[pair[1]], id=str(n), text=quote) for n, (pair, quote) in enumerate(quotes.items())]
    try:
        again, _, _ = _ask(client, shortlist, alone)
    except (BudgetSpent, MalformedReply):
        again = None
    return {pair for n, pair in enumerate(quotes) if (pair[0], str(n)) not in (again or {})}


def _trust(local: Mapping[Pair, float], quotes: Mapping[Pair, str], rejected: int) -> float:
    """How far to believe a reply, by how it did on the texts of which the local probe is sure."""
    # Squared, so that the many texts which are merely possible count for little.
    present = {pair: prior**2 for pair, prior in local.items()}
    absent = [pair for pair, prior in local.items() if prior < SURELY_NOT]
    # The added counts let a model overrule the local probe here and there, which is what it is there for.
    missed = sum(weight for pair, weight in present.items() if pair not in quotes) / (sum(present.values()) + 1)
    imagined = sum(pair in quotes for pair in absent) / (len(absent) + 3)
    misquoted = rejected / (rejected + len(quotes) + 1)
    return MOST_TRUST * max(0.0, 1 - missed - imagined - misquoted)


def is_quoted(quote: str, text: str) -> bool:
    """Whether the words of `quote` stand in `text`, whatever their case, spacing and punctuation."""
    words, whole = _words(quote), _words(text)
    # "The" stands in most texts, and carries nothing. A bare "yes" may be all that was said.
    return bool(words.strip()) and words in whole and (bool(terms(quote)) or len(words) > len(whole) / 2)


def _words(text: str) -> str:
    # Latin words and numbers are set apart, so that "15" is no quote from "2015"; other scripts match by character.
    folded = unicodedata.normalize("NFKC", text).casefold()
    return " " + " ".join(re.findall(r"[a-z0-9]+|\w", folded)) + " "


def _fitting(shortlist: Shortlist, room: float) -> list[Passage]:
    """The likeliest passages that fit, in their own order. The rest keep the local probe's reading."""

    def likelihood(passage: Passage) -> float:
        priors = (shortlist.local.get((fact, passage.id), 0.5) for fact in range(len(shortlist.facts)))
        return 1.0 if passage.kind == "answer" else max(priors)

    kept = set()
    for passage in sorted(shortlist.passages, key=likelihood, reverse=True):
        size = estimate_tokens(as_data(_described(passage)))
        if size <= room:
            kept.add(passage.id)
            room -= size
    return [passage for passage in shortlist.passages if passage.id in kept]


def _described(passage: Passage) -> dict[str, str]:
    last_said = "".join(sentences(passage.follows)[-1:])
    described = {
        "by": passage.speaker or "",
        "on": f"{passage.time:%a %d %b %Y}" if passage.time and passage.kind == "message" else "",
        "replying to": last_said[-_SHORT:] if len(passage.text) <= _SHORT else "",
        "text": passage.text,
    }
    return {name: value for name, value in described.items() if value}


def _schema(facts: int, texts: int, limit: int) -> dict[str, Any]:
    # The quote comes first, so that the model has found the words before it names a text.
    claim = {
        "quote": {"type": "string"},
        "text": {"type": "integer", "enum": list(range(1, texts + 1))},
        "fact": {"type": "integer", "enum": list(range(1, facts + 1))},
    }
    found = {"type": "array", "maxItems": limit, "items": {"type": "object", "properties": claim}}
    return {"type": "object", "properties": {"found": found}}
