"""Whether an answer is right."""

import re
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial

import snowballstemmer
from pydantic import BaseModel

from memtrace_plugin.attribution.follow import Diagnoser
from memtrace_plugin.attribution.model.client import ModelClient
from memtrace_plugin.errors import InputError
from memtrace_plugin.repair.evaluation.conversations import Question
from memtrace_plugin.repair.prompts import request
from memtrace_plugin.store.opening import Store
from memtrace_plugin.store.trace import Trace

Judge = Callable[[Question, str], bool]

_ABSTENTION = re.compile(
    r"\b(?:do(?:es)? ?n[o'’]t|did ?n[o'’]t|can ?n?[o'’]t|have ?n[o'’]t|not|never|no)\b[^.]{0,30}?"
    r"\b(?:know|mention|information|record|recall|remember|sure|specif|stated|told|say|said|answer)"
    r"|\bun(?:known|answerable)\b|不知道|没有提|未提|不清楚|无法",
    re.IGNORECASE,
)
_WORD = re.compile(r"[\u3400-\u9fff]|[^\W_\u3400-\u9fff]+")


class _Verdict(BaseModel):
    reason: str
    correct: bool


@contextmanager
def open_judge(name: str, store: Store) -> Iterator[Judge]:
    if name == "model":
        client = ModelClient.from_settings(store.cache_folder)
        if client is None:
            raise InputError("--judge model needs a model: set MEMTRACE_MODEL, or use --judge local.")
        yield partial(_by_model, client)
    elif name == "local":
        with Diagnoser(Trace(store)) as diagnoser:
            yield partial(_by_rule, lambda *texts: diagnoser.accepts(*texts) >= 0.5)
    else:
        yield partial(_by_rule, {"f1": _overlaps, "contains": _contains}[name])


def _by_model(client: ModelClient, asked: Question, answer: str) -> bool:
    messages = request("judge", question=asked.question, expected=asked.expected, answer=answer)
    return client.structured(messages, _Verdict, max_tokens=200).correct


def _by_rule(matches: Callable[[str, str, str], bool], asked: Question, answer: str) -> bool:
    if not asked.expected:
        return bool(_ABSTENTION.search(answer))
    return any(matches(asked.question, expected, answer) for expected in asked.expected)


def _overlaps(question: str, expected: str, answer: str) -> bool:
    """The F1 of stemmed words, which LoCoMo scores by, is at least a half."""
    stem = snowballstemmer.stemmer("english").stemWords
    wanted, given = Counter(stem(_words(expected))), Counter(stem(_words(answer)))
    return 4 * (wanted & given).total() >= wanted.total() + given.total() > 0


def _contains(question: str, expected: str, answer: str) -> bool:
    return f" {' '.join(_words(expected))} " in f" {' '.join(_words(answer))} "


def _words(text: str) -> list[str]:
    words = _WORD.findall(text.casefold())
    # "A" may be the whole answer to a multiple-choice question.
    return [word for word in words if word not in ("a", "an", "the", "and")] or words or text.split()
