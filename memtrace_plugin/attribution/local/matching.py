"""How much of one text's wording another text has, exactly or in similar words."""

from collections.abc import Callable, Collection, Iterable, Sequence
from dataclasses import dataclass, field
from functools import lru_cache

from memtrace_plugin.attribution.text.embedding import Embedder
from memtrace_plugin.attribution.text.words import Word, words

_UNRELATED, _SYNONYM = 0.4, 0.8
"""Cosines between single words, at and below which they share nothing, and at and above which they are the same."""

Wording = dict[str, Word]
"""A text's distinct words, by term."""


@lru_cache(maxsize=20_000)
def wording(text: str) -> Wording:
    found: Wording = {}
    for word in words(text):
        if word.term not in found or word.exact:
            found[word.term] = word
    return found


def without(whole: Wording, *others: Collection[str]) -> Wording:
    return {term: word for term, word in whole.items() if not any(term in other for other in others)}


@dataclass(frozen=True)
class Matcher:
    rarity: Callable[[str], float]
    """Of a term, from near 0 for one that is in every text of the scope to 1 for one that is in none."""
    embedder: Embedder | None
    _pairs: dict[Word, dict[Word, float]] = field(default_factory=dict)

    def mass(self, terms: Iterable[str]) -> float:
        return sum(map(self.rarity, terms))

    def share(self, wanted: Wording, found: Collection[str]) -> float:
        """The share of the wanted words that were found, rare ones counting for more."""
        shared = [term for term in wanted if term in found]
        return self.mass(shared) / self.mass(wanted) if shared else 0.0

    def soft_share(self, wanted: Wording, found: Wording, barred: Collection[str] = ()) -> float:
        if not wanted:
            return 0.0
        likeness = self.likeness(wanted, found, barred)
        return sum(self.rarity(term) * likeness[term] for term in wanted) / self.mass(wanted)

    def likeness(self, wanted: Wording, found: Wording, barred: Collection[str] = ()) -> dict[str, float]:
        """For each wanted word, how near the nearest found word is. A barred word stands for none but itself."""
        likeness = {term: float(term in found) for term in wanted}
        if self.embedder is None or all(likeness.values()):
            return likeness
        spare = [word for term, word in found.items() if term not in wanted and term not in barred]
        for term, word in wanted.items():
            if not likeness[term] and spare:
                likeness[term] = max(self._stand_ins(self.embedder, word, spare))
        return likeness

    def _stand_ins(self, embedder: Embedder, word: Word, others: list[Word]) -> list[float]:
        """How well each of the others stands for a word."""
        known = self._pairs.setdefault(word, {})
        new = [other for other in others if other not in known]
        known |= dict.fromkeys(new, 0.0)
        # Paris is near Berlin and 3 near 4, so only a translation may stand for a name or a number. Chinese has no
        # capitals to tell a name by.
        if new := [other for other in new if word.han != other.han or not (word.exact or other.exact or word.han)]:
            cosines = embedder.embed([other.spelling for other in new]) @ embedder.vector(word.spelling)
            for other, cosine in zip(new, cosines.tolist(), strict=True):
                if word.han == other.han or cosine > _SYNONYM:
                    known[other] = min(1.0, max(0.0, (cosine - _UNRELATED) / (_SYNONYM - _UNRELATED)))
        return [known[other] for other in others]

    def prepare(self, texts: Sequence[str]) -> None:
        """Embeds these texts and their words together, which is faster than one by one as they come up."""
        if self.embedder:
            spellings = (
                word.spelling for text in texts for word in wording(text).values() if not (word.han or word.exact)
            )
            self.embedder.prepare([*texts, *spellings])

    def cosine(self, one: str, other: str) -> float:
        if not self.embedder:
            return 0.0
        return float(self.embedder.vector(one) @ self.embedder.vector(other))
