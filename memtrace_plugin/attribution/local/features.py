"""What the local probe measures. Each function serves one of its questions, and each measure is about 0 to 1."""

import math
import re
from collections.abc import Collection, Sequence
from functools import lru_cache
from itertools import pairwise

from memtrace_plugin.attribution.local.matching import Matcher, Wording, without, wording
from memtrace_plugin.attribution.local.need import Need
from memtrace_plugin.attribution.local.weighing import Features
from memtrace_plugin.attribution.probe import Passage
from memtrace_plugin.attribution.text import dates, people
from memtrace_plugin.attribution.text.sentences import is_question, sentences
from memtrace_plugin.attribution.text.words import abstains, is_past, negates, terms, with_digits

_CLAUSE = re.compile(r"[,;，；—–]|: | - |\b(?:but|and|so|because)\b")
_ASKS_WHO = re.compile(r"\bwho(?:['’]s| is| was)\b|是谁", re.IGNORECASE)
_DENIAL_REACH = 6
WORTH_COMPARING = 0.02
"""A message less likely than this to be the source is not compared with the texts made from it."""


def key_sentence(need: Need, text: str, matcher: Matcher) -> str:
    found = sentences(text)
    return max(found, key=lambda sentence: relevance(need, sentence, matcher)) if len(found) > 1 else text


def relevance(need: Need, text: str, matcher: Matcher) -> float:
    """A quick measure by words alone, for choosing what to read."""
    found, dated = wording(text), 0.0
    if need.period:
        dated = max((mention.period.gives(need.period) for mention in dates.mentions(text)), default=0)
    return 2 * matcher.share(need.detail, found) + matcher.share(need.topic, found) + dated / 2


def of_message(need: Need, message: Passage, matcher: Matcher) -> Features:
    """Is this where the fact was said?"""
    found, nearby = wording(message.text), _in_lines(message.nearby)
    stated = _in_lines("\n".join(each for each in sentences(message.text) if not is_question(each)))
    by_another = bool(need.speakers) and message.speaker not in need.speakers
    features = _of_any(need, message, matcher) | {
        "only asked": matcher.share(need.detail | need.topic, found.keys() - stated),
        "topic just before": matcher.share(need.topic, wording(message.follows).keys() - found.keys()),
        "topic nearby": matcher.share(need.topic, nearby - found.keys()),
        "detail nearby": matcher.share(need.detail, nearby - found.keys()),
        "other facts": matcher.share(need.siblings, found),
        "another person": float(by_another or _about_another(need, message.text, matcher)),
        "by the first named": float(len(need.speakers) > 1 and message.speaker == need.speakers[0]),
        "by the assistant": float(message.by_assistant),
    }
    if message.restated:
        near = max(matcher.cosine(need.statement, text) for text in message.restated)
        worth = max(relevance(need, text, matcher) for text in message.restated)
        features |= {"restated": 1.0, "restatement near": near, "restatement's words": worth / 2}
    return features


def of_derived(
    need: Need, passage: Passage, sources: Sequence[tuple[Passage, float]], speakers: Collection[str], matcher: Matcher
) -> Features:
    """Does this give the fact? `sources` are the messages behind it, with the probability that each said the fact."""
    named = people.named_speakers(passage.text, speakers)
    of_another = bool(need.speakers and named) and named[0] not in need.speakers
    from_source = sum(probability for _, probability in sources)
    features = _of_any(need, passage, matcher) | {
        "bias": 1.0,
        "another person": float(of_another),
        "another's relative": float(_about_another(need, passage.text, matcher)),
        "named later": float(of_another and not set(need.speakers).isdisjoint(named)),
        "near the question": matcher.cosine(need.question, passage.text),
        "from the source": from_source,
    }
    features["detail from elsewhere"] = features.get("detail in other words", 0) * (1 - from_source)
    for source, probability in sources:
        if probability >= WORTH_COMPARING:
            for name, value in _against_source(need, passage, source, matcher).items():
                features[name] = features.get(name, 0) + probability * value
    return features


def compare(derived: Collection[Features]) -> None:
    """Adds how far each text falls short of the best of the shortlist: beside a plain statement, a hint counts less."""
    for name in ("near the statement", "detail in other words", "topic in other words"):
        best = max((features.get(name, 0.0) for features in derived), default=0.0)
        for features in derived:
            features[f"{name}, below the best"] = best - features.get(name, 0.0)


def of_rewrite(need: Need, before: Passage, after: Passage, matcher: Matcher) -> Features:
    """If the earlier text gave the fact, does its rewrite?"""
    old, new = wording(before.text), wording(after.text)
    # What the operation's other inputs brought cannot be the old text's words in another form.
    others = wording("\n".join(text.replace(before.text, "") for text in after.beside))
    key = key_sentence(need, before.text, matcher)
    own = without(wording(dates.without_dates(key)), others)
    detail = _said_detail(need, old, matcher)
    barred = without(others, old).keys() | need.barred
    rest = without(wording(dates.without_dates(after.text)), others, old)
    features = {
        "bias": 1.0,
        "sentence kept": (matcher.soft_share(own, new, barred) if own else 1.0) * (not detail),
        "detail known": float(bool(detail)),
        "near the sentence": max(matcher.cosine(key, sentence) for sentence in sentences(after.text) or [""]),
        "unexplained": matcher.share(new, without(new, others)),
        # A paraphrase brings about as many new words as it drops. A loss brings none.
        "room for it": min(1.0, (len(rest) + 1) / (len(without(own, new)) + 1)),
        "name or number lost": float(any(word.exact and term not in new for term, word in detail.items())),
        "denial changed": float(_denied(detail, key) != _denied(detail, key_sentence(need, after.text, matcher))),
        "another person": float(_about_another(need, after.text, matcher) > _about_another(need, key, matcher)),
        "wrong answer brought": matcher.share(need.rivals, without(new, old)),
        "nearer the statement": matcher.cosine(need.statement, after.text) - matcher.cosine(need.statement, key),
    }
    periods = [mention.period for mention in _mentions(after)]
    if periods and (old_days := [mention.period for mention in dates.calendar_dates(key)]):
        written = [mention.period for mention in dates.calendar_dates(after.text)]
        features["dates kept"] = 1.0 if any(each in written for each in old_days) else -1.0
    if need.period:
        given = max((period.gives(need.period) for period in periods), default=0)
        features["date lost"] = max(0.0, _date_measures(need.period, before)["date given"] - given)
        features["date given"] = given
    elif detail:
        kept = matcher.soft_share(detail, new, barred)
        features |= {
            "detail lost": 1 - kept,
            "all detail lost": float(kept < 0.15),
            "all detail kept": float(kept > 0.95),
        }
    return features


def of_answer(need: Need, expected: str, answer: str, matcher: Matcher) -> Features:
    """Does the answer give the fact?"""
    if need.period:
        # "Last week" is no answer to "when": nobody can tell from which day it counts.
        spelled = with_digits(answer)
        given = [
            each.period for each in dates.mentions(answer) if not _denies(_CLAUSE.split(spelled[: each.start])[-1])
        ]
        same = [need.period.gives(each) ** 0.5 * each.gives(need.period) for each in given]
        exactly = any(each.distance(need.period) == 0 and each.days <= 2 * need.period.days for each in given)
        return {"bias": 1.0, "date": max(same, default=0), "date exactly": float(exactly)}
    found, key = wording(answer), key_sentence(need, answer, matcher)
    exact = matcher.share(need.detail, found)
    soft = matcher.soft_share(need.detail, found, need.topic | need.siblings)
    said, wanted = without(wording(key), wording(need.question), need.siblings), wording(expected)
    lacking = without(need.detail, found).values()
    denied = _denied(need.detail, key) != _denied(need.detail, expected) or abstains(key) > abstains(expected)
    return {
        "bias": 1.0,
        "detail": exact,
        "detail in other words": soft,
        # A like word is as often a rival, as tea is of coffee. Among several words it is mostly a synonym.
        "short fact in other words": (soft - exact) * (len(need.detail) <= 2),
        "nothing else said": matcher.soft_share(said, wanted),
        "nothing said": float(not said),
        "near the answer": matcher.cosine(expected, key) * (not need.siblings),
        "near the fact": matcher.cosine(need.fact, key),
        "an item": float(bool(need.siblings)),
        "name or number lacking": float(any(word.exact for word in lacking)),
        "capital lacking": float(any(word.spelling.title() in need.fact for word in lacking)) * (1 - exact),
        "another name or number": any(word.exact and term not in wanted for term, word in said.items()) * (1 - exact),
        "denied": float(denied),
        "long answer": soft * min(len(need.detail), 6) / 6,
    }


def _of_any(need: Need, passage: Passage, matcher: Matcher) -> Features:
    found = wording(passage.text)
    topic = matcher.soft_share(need.topic, found)
    near = matcher.cosine(need.statement, passage.text)
    features = {
        "topic": matcher.share(need.topic, found),
        "topic in other words": topic,
        "rare topic": min(matcher.mass(need.topic.keys() & found), 2) / 2,
        "name in the question lacking": float(
            any(word.exact and term not in found for term, word in need.topic.items())
        ),
        "near the statement": near,
        "length": math.log1p(len(found)) / 4,
    }
    if need.asked_period and passage.time:
        periods = [dates.day(passage.time.date()), *(mention.period for mention in _mentions(passage))]
        features["at the time asked"] = math.exp(-min(map(need.asked_period.distance, periods)) / 7)
        features["a time is asked"] = 1.0
    if need.period:
        when = _date_measures(need.period, passage)
        return features | when | {"is a date": 1.0, "topic of a date": topic, "near a date's question": near}
    detail = matcher.soft_share(need.detail, found, need.barred)
    pairs, short = _pairs(need.fact), float(len(need.detail) <= 2)
    return features | {
        "detail": matcher.share(need.detail, found),
        "detail in other words": detail,
        "all detail": float(detail > 0.95),
        "no detail": float(detail < 0.15),
        "detail on topic": detail * topic,
        "short fact": short,
        "an item": float(bool(need.siblings)),
        "short fact's detail": short * detail,
        "item's detail": bool(need.siblings) * detail,
        "rare detail": min(matcher.mass(need.detail.keys() & found), 3) / 3,
        "phrase": len(pairs & _pairs(passage.text)) / len(pairs) if pairs else float(detail == 1),
        "near the fact": matcher.cosine(need.fact, passage.text),
        "name or number found": float(any(found[term].exact for term in need.detail if term in found)),
        "name or number lacking": float(any(word.exact and term not in found for term, word in need.detail.items())),
        "denied": float(_denied(need.detail, key_sentence(need, passage.text, matcher)) > negates(need.statement)),
    }


def _against_source(need: Need, passage: Passage, source: Passage, matcher: Matcher) -> Features:
    found, said = wording(passage.text), wording(source.text)
    key = key_sentence(need, source.text, matcher)
    detail = _said_detail(need, said, matcher)
    likeness = matcher.share(wording(dates.without_dates(passage.text)), said)
    features = {
        "restates the source": float(any(passage.text in text for text in source.restated)),
        "like the source": likeness,
        "near the source": matcher.cosine(source.text, passage.text),
        "near the source's sentence": matcher.cosine(key, passage.text),
        "source's sentence": matcher.soft_share(wording(key), found),
        "source's detail": matcher.soft_share(detail, found, need.barred),
        "denial added": float(_denied(detail, key_sentence(need, passage.text, matcher)) > _denies(key)),
        "source's name lost": float(any(word.exact and term not in found for term, word in detail.items())),
    }
    told_of, kept_of = people.subject(key), people.subject(passage.text)
    if people.subject(need.question) == told_of is not None:
        features["person changed"] = float(
            kept_of not in (None, told_of) and _about_another(need, passage.text, matcher)
        )
    if need.detail and need.detail.keys() <= found.keys() & said.keys():
        # The very words of the answer, taken from the message that said them, leave little doubt.
        sound = not (features["denial added"] or _about_another(need, passage.text, matcher))
        features["all detail from the source"] = float(sound)
        features["name from the source"] = float(sound and any(said[term].exact for term in need.detail))
    if need.period:
        # Where the source only implies the date, a text that implies it in the same way loses nothing.
        told, kept = (_date_measures(need.period, each)["date given"] for each in (source, passage))
        features |= {"source's date": kept * likeness, "source's date lost": max(0.0, told - kept)}
    return features


def _date_measures(wanted: dates.Period, passage: Passage) -> Features:
    today = dates.day(passage.time.date()) if passage.time else None
    # A text that only carries the day on which it was written says no more than its time does.
    stated = [mention for mention in _mentions(passage) if mention.relative or mention.period != today]
    given = max((mention.period.gives(wanted) for mention in stated), default=0.0)
    distance = today.distance(wanted) if today else math.inf
    return {
        "date given": given,
        "other date given": float(bool(stated) and not given),
        "said on the date": float(distance == 0) * (1 - given) * (1.0 if wanted.days <= 31 else 0.3),
        "said next to the date": float(0 < distance <= 3) * (1 - given),
        "said near the date": math.exp(-distance / 10),
    }


def _mentions(passage: Passage) -> Sequence[dates.Mention]:
    return dates.mentions(passage.text, passage.time.date() if passage.time else None)


def _said_detail(need: Need, said: Wording, matcher: Matcher) -> Wording:
    """The words in which a text gives the fact's detail."""
    exact = {term: said[term] for term in need.detail if term in said}
    likeness = matcher.likeness(without(said, exact, need.topic), without(need.detail, exact))
    return exact | {term: said[term] for term, value in likeness.items() if value > 0.4}


def _denied(detail: Wording, sentence: str) -> bool:
    """Whether the clauses that have most of the detail all deny it, in the words that lead up to it."""
    if not _denies(sentence):
        return False
    clauses = [(len(detail.keys() & wording(clause)), clause) for clause in _CLAUSE.split(sentence)]
    most = max(count for count, _ in clauses)
    return most > 0 and all(_denies(_leading_up(detail, clause)) for count, clause in clauses if count == most)


def _leading_up(detail: Wording, clause: str) -> str:
    """The few words before the detail. In Chinese the negation may follow it."""
    pieces = clause.split()
    at = next((at for at, piece in enumerate(pieces) if detail.keys() & wording(piece)), len(pieces))
    return " ".join(pieces[max(0, at - _DENIAL_REACH) : at + 1])


def _denies(text: str) -> bool:
    return negates(text) or is_past(text)


def _about_another(need: Need, text: str, matcher: Matcher) -> bool:
    # In "Who is my manager?" the other person is the answer, and the fact is about the one who asks.
    if (asked := people.subject(need.question)) is None or _ASKS_WHO.search(need.question):
        return False
    told = people.subject(key_sentence(need, text, matcher))
    if told is None or asked == told:
        return False
    return not (set(terms(asked)) & wording(text).keys() or set(terms(told)) & need.detail.keys())


@lru_cache(maxsize=5000)
def _pairs(text: str) -> frozenset[tuple[str, str]]:
    return frozenset(pairwise(terms(text)))


def _in_lines(text: str) -> set[str]:
    """Line by line, since each line's words are known already."""
    return {term for line in text.split("\n") for term in wording(line)}
