"""Finds what a person said on a topic, from a few words of a complaint."""

import re
from collections.abc import Sequence
from contextlib import closing
from dataclasses import dataclass

from memtrace_plugin.attribution.provenance.fulltext import FullText, phrase
from memtrace_plugin.attribution.provenance.rewording import stems
from memtrace_plugin.attribution.text.embedding import Embedder
from memtrace_plugin.attribution.text.sentences import PASSAGE_SIZE, is_question, sentences
from memtrace_plugin.attribution.text.words import is_han, words
from memtrace_plugin.graph.view import Node, Selection
from memtrace_plugin.store.trace import Trace

_COMPLAINT = re.compile(
    r"\b(?:(?:the|your|this) (?:agent|assistant|bot|chatbot|app|ai)|(?:keeps? )?forg[eo]t(?:s|ten|ting)?"
    r"|(?:no longer )?remember(?:s|ed)?|recalls?|(?<=n['’]t )know|(?<=not )know|told it|anymore)\b"
    r"|助手|忘记|忘掉|忘了|不记得|记不住|没记住|记得",
    re.IGNORECASE,
)
_CLAUSE = re.compile(r"(?<=[;，；])\s*|(?<=,)\s+(?=(?:and|but|so|I|my)\b)|\s+(?=(?:and|but) (?:I|my|we|our)\b)")
_KINDRED = [
    stems("live address moved relocated") | {"住", "地址", "搬"},
    stems("job work employer hired") | {"工作", "上班", "入职"},
]
"""A change of home or job is told in other words than the state that it ends, and embeddings do not join the two."""
_UNRELATED, _ON_TOPIC = 0.15, 0.6
"""Cosines between a topic and a sentence."""
ENOUGH = 0.5
_NEAR_THE_BEST = 0.55
_BY_WORDS, _BY_MEANING = 100, 40


@dataclass(frozen=True)
class Topic:
    text: str
    embedder: Embedder | None

    def scores(self, texts: Sequence[str]) -> list[float]:
        """From 0 to 2: the share of the topic's words that each text has, plus its likeness in meaning."""
        wanted = list(map(_kin, _telling(self.text)))
        by_words = [sum(bool(kin & found) for kin in wanted) / max(len(wanted), 1) for found in map(stems, texts)]
        if self.embedder is None or not texts:
            return by_words
        cosines = self.embedder.embed([text[:PASSAGE_SIZE] for text in texts]) @ self.embedder.embed([self.text])[0]
        by_meaning = ((cosines - _UNRELATED) / (_ON_TOPIC - _UNRELATED)).clip(0, 1).tolist()
        return [one + other for one, other in zip(by_words, by_meaning, strict=True)]


@dataclass(frozen=True)
class Statement:
    message: Node
    clauses: tuple[str, ...]
    """The parts of the message that are on the topic."""
    score: float


def subject_of(complaint: str) -> str:
    """ "It forgot my allergy" is about an allergy, and not about forgetting."""
    rest = re.sub(r"^\W*(?:it|它)\b\s*", "", " ".join(_COMPLAINT.sub(" ", complaint).split()), flags=re.IGNORECASE)
    return rest if stems(rest) else complaint


def statements(trace: Trace, topic: Topic, selection: Selection, limit: int) -> list[Statement]:
    """The user's messages that bear most on the topic, oldest first."""
    found = [each for message in _candidates(trace, topic, selection) if (each := _statement(message, topic))]
    best = max((each.score for each in found), default=0)
    close = [each for each in found if each.score >= _NEAR_THE_BEST * best]
    close.sort(key=lambda each: (-each.score, -each.message.position))
    return sorted(close[:limit], key=lambda each: each.message.position)


def _candidates(trace: Trace, topic: Topic, selection: Selection) -> list[Node]:
    spellings = {word.spelling for word in words(topic.text)}.union(*map(_kin, _telling(topic.text)))
    query = " OR ".join(phrase(each, prefix=len(each) > 4) for each in sorted(spellings))
    with closing(FullText(trace)) as index:
        best = next(index.matches(query, selection, ["message"]), []) if query else []
    found = [node for node in trace.nodes(name for name, _ in best[:_BY_WORDS]) if _by_the_user(node)]
    if topic.embedder:
        latest = trace.find_nodes(selection, ["message"], newest=True, limit=topic.embedder.model.most_texts)
        latest = [node for node in latest if _by_the_user(node)]
        scores = dict(zip(latest, topic.scores([node.text for node in latest]), strict=True))
        found += sorted(latest, key=lambda node: -scores[node])[:_BY_MEANING]
    return [node for node in dict.fromkeys(found) if not trace.writes_of(node)]


def _by_the_user(message: Node) -> bool:
    return bool(message.attributes.get("role", "user") == "user")


def _statement(message: Node, topic: Topic) -> Statement | None:
    told = [sentence for sentence in sentences(message.text) if not is_question(sentence)]
    parts = [[clause for clause in _CLAUSE.split(sentence) if stems(clause)] for sentence in told]
    clauses = [clause for sentence in parts for clause in sentence]
    wanted = _telling(topic.text)
    # A pasted document has more clauses than are worth embedding.
    clauses = sorted(clauses, key=lambda clause: -len(wanted & stems(clause)))[:20]
    if not clauses:
        return None
    *scores, together = topic.scores([*clauses, " ".join(clauses)])
    if max(*scores, together) < ENOUGH:
        return None
    kept = [clause for clause, score in zip(clauses, scores, strict=True) if score >= 0.5 * max(scores)]
    return Statement(message, tuple(sorted(kept, key=message.text.find)), max(*scores, together))


def _kin(stem: str) -> frozenset[str]:
    return next((kin for kin in _KINDRED if stem in kin), frozenset([stem]))


def _telling(text: str) -> set[str]:
    """A lone Chinese character is part of too many words, and too many things have a name."""
    found = stems(text) - stems("name called 名字") or stems(text)
    return {stem for stem in found if len(stem) > 1 or not is_han(stem)} or set(found)
