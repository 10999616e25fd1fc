"""How much of one text's wording another text has, exactly or in similar words."""

from collections.abc import Callable, Collection, Iterable
from dataclasses import dataclass
from functools import lru_cache

import numpy as np

from memtrace_plugin.attribution.text.embedding import Embedder
from memtrace_plugin.attribution.text.words import Word, is_han, words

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

    def mass(self, terms: Iterable[str]) -> float:
        return sum(map(self.rarity, terms))

    def share(self, wanted: Wording, found: Collection[str]) -> float:
        """The share of the wanted words that were found, rare ones counting for more."""
        return self.mass(term for term in wanted if term in found) / self.mass(wanted) if wanted else 0.0

    def soft_share(self, wanted: Wording, found: Wording, barred: Collection[str] = ()) -> float:
        if not wanted:
            return 0.0
        likeness = self.likeness(wanted, found, barred)
        return sum(self.rarity(term) * likeness[term] for term in wanted) / self.mass(wanted)

    def likeness(self, wanted: Wording, found: Wording, barred: Collection[str] = ()) -> dict[str, float]:
        """For each wanted word, how near the nearest found word is. A barred word stands for none but itself."""
        likeness = {term: float(term in found) for term in wanted}
        missing = [word for term, word in wanted.items() if term not in found]
        spare = [word for term, word in found.items() if term not in wanted and term not in barred]
        if self.embedder and missing and spare:
            embed = self.embedder.embed
            cosines = embed([word.spelling for word in missing]) @ embed([word.spelling for word in spare]).T
            # Paris is near Berlin and 3 near 4, so only a translation may stand for a name or a number.
            exact = np.logical_or.outer([word.exact for word in missing], [word.exact for word in spare])
            if any(han := [is_han(word.term) for word in (*missing, *spare)]):
                mine, theirs = han[: len(missing)], han[len(missing) :]
                translated = np.not_equal.outer(mine, theirs) & (cosines > _SYNONYM)
                # Chinese has no capitals to tell a name by.
                exact = (exact | np.logical_or.outer(mine, theirs)) & ~translated
            nearest = np.where(exact, 0, cosines).max(axis=1)
            scaled = np.clip((nearest - _UNRELATED) / (_SYNONYM - _UNRELATED), 0, 1)
            likeness.update(zip((word.term for word in missing), scaled.tolist(), strict=True))
        return likeness

    def cosine(self, one: str, other: str) -> float:
        if not self.embedder:
            return 0.0
        first, second = self.embedder.embed([one, other])
        return float(first @ second)
