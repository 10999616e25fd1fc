"""What the local probe measures. Each function serves one of its questions, and each measure is about 0 to 1."""

import math
import re
from collections.abc import Collection, Sequence
from itertools import pairwise

from memtrace_plugin.attribution.local.matching import Matcher, Wording, without, wording
from memtrace_plugin.attribution.local.need import Need
from memtrace_plugin.attribution.probe import Passage
from memtrace_plugin.attribution.text import dates, people
from memtrace_plugin.attribution.text.sentences import is_question, sentences
from memtrace_plugin.attribution.text.words import negates, terms

Features = dict[str, float]


def key_sentence(need: Need, text: str, matcher: Matcher) -> str:
    return max(sentences(text) or [text], key=lambda sentence: relevance(need, sentence, matcher))


def relevance(need: Need, text: str, matcher: Matcher) -> float:
    """A quick measure by words alone, for choosing what to read."""
    found = wording(text)
    dated = (
        max((mention.period.gives(need.period) for mention in dates.mentions(text)), default=0) if need.period else 0
    )
    return 2 * matcher.share(need.detail, found) + matcher.share(need.topic, found) + dated / 2


def of_message(need: Need, message: Passage, matcher: Matcher) -> Features:
    """Is this where the fact was said?"""
    found = wording(message.text)
    elsewhere = without(need.topic, found)
    stated = wording(" ".join(sentence for sentence in sentences(message.text) if not is_question(sentence)))
    by_another = bool(need.speakers) and message.speaker not in need.speakers
    return _of_any(need, message, matcher) | {
        "only asked": matcher.share(need.detail | need.topic, without(found, stated)),
        "topic just before": matcher.share(need.topic, elsewhere.keys() & wording(message.follows)),
        "topic nearby": matcher.share(need.topic, elsewhere.keys() & wording(message.nearby)),
        "other facts": matcher.share(need.siblings, found),
        "another person": float(by_another or _about_another(need, message.text, matcher)),
        "by the assistant": float(message.by_assistant),
    }


def of_derived(
    need: Need, passage: Passage, sources: Sequence[tuple[Passage, float]], speakers: Collection[str], matcher: Matcher
) -> Features:
    """Does this give the fact? `sources` are the messages behind it, with the probability that each said the fact."""
    found = wording(passage.text)
    named = people.named_speakers(passage.text, speakers)
    of_another = bool(need.speakers and named) and named[0] not in need.speakers
    features = _of_any(need, passage, matcher) | {
        "another person": float(of_another or _about_another(need, passage.text, matcher)),
        "from the source": sum(probability for _, probability in sources),
    }
    own = wording(dates.without_dates(passage.text))
    for source, probability in sources:
        if probability < 0.02:
            continue
        said = wording(source.text)
        key = wording(key_sentence(need, source.text, matcher))
        said_detail = _said_detail(need, said, matcher)
        likeness = matcher.share(own, said)
        for name, value in {
            "like the source": likeness,
            "near the source": matcher.cosine(source.text, passage.text),
            "source's sentence": matcher.soft_share(key, found),
            "source's detail": matcher.soft_share(said_detail, found, need.rivals),
            "source's date": features.get("date given", 0) * likeness,
        }.items():
            features[name] = features.get(name, 0) + probability * value
    return features


def of_rewrite(need: Need, before: Passage, after: Passage, matcher: Matcher) -> Features:
    """If the earlier text gave the fact, does its rewrite?"""
    old, new = wording(before.text), wording(after.text)
    # What the operation's other inputs brought cannot be the old text's words in another form.
    others = wording("\n".join(text.replace(before.text, "") for text in after.beside))
    brought = without(others, old)
    key = key_sentence(need, before.text, matcher)
    own = without(wording(dates.without_dates(key)), others)
    detail = _said_detail(need, old, matcher)
    barred = brought.keys() | need.rivals.keys()
    periods = [mention.period for mention in _mentions(after)]
    old_periods = [mention.period for mention in dates.mentions(key)]
    features = {
        "bias": 1.0,
        "sentence kept": matcher.soft_share(own, new, barred) if own else 1.0,
        "near the sentence": max(matcher.cosine(key, sentence) for sentence in sentences(after.text) or [""]),
        "unexplained": matcher.share(new, without(new, others)),
        "name or number lost": float(any(word.exact and term not in new for term, word in detail.items())),
        "negation changed": float(negates(key) != negates(key_sentence(need, after.text, matcher))),
        "another person": float(_about_another(need, after.text, matcher) > _about_another(need, key, matcher)),
    }
    if old_periods:
        kept = any(period.distance(other) == 0 for period in old_periods for other in _anchors(after))
        features["dates kept"] = (1.0 if kept else -1.0) if periods else 0.0
    if need.period:
        given = max((period.gives(need.period) for period in periods), default=0)
        features["detail lost"] = max(0.0, _date_measures(need.period, before)["date given"] - given)
    elif detail:
        features["detail lost"] = 1 - matcher.soft_share(detail, new, barred)
    return features


def of_answer(need: Need, expected: str, answer: str, matcher: Matcher) -> Features:
    """Does the answer give the fact?"""
    found = wording(answer)
    if need.period:
        # "Last week" is no answer to "when": nobody can tell from which day it counts.
        given = [mention.period for mention in dates.mentions(answer)]
        detail = soft = max(
            (period.gives(need.period) * need.period.gives(period) ** 0.5 for period in given), default=0
        )
        lacks_exact = detail < 0.5
    else:
        detail, soft = matcher.share(need.detail, found), matcher.soft_share(need.detail, found)
        lacks_exact = any(word.exact and term not in found for term, word in need.detail.items())
    said = without(found, wording(need.question))
    return {
        "bias": 1.0,
        "detail": detail,
        "detail in other words": soft,
        "nothing else said": soft if need.period else matcher.soft_share(said, wording(expected)),
        "near the answer": soft if need.period else matcher.cosine(expected, answer),
        "name or number lacking": float(lacks_exact),
        "negation differs": float(negates(expected) != negates(key_sentence(need, answer, matcher))),
        "long answer": soft * min(len(need.detail), 6) / 6,
    }


def _of_any(need: Need, passage: Passage, matcher: Matcher) -> Features:
    found = wording(passage.text)
    topic = matcher.soft_share(need.topic, found)
    key = key_sentence(need, passage.text, matcher)
    features = {
        "topic": matcher.share(need.topic, found),
        "topic in other words": topic,
        "near the statement": matcher.cosine(need.statement, passage.text),
        "length": math.log1p(len(found)) / 4,
    }
    if need.asked_period and passage.time:
        periods = [dates.day(passage.time.date()), *(mention.period for mention in _mentions(passage))]
        features["at the time asked"] = math.exp(-min(map(need.asked_period.distance, periods)) / 7)
    if need.period:
        when = _date_measures(need.period, passage)
        near = features["near the statement"]
        return features | when | {"is a date": 1.0, "topic of a date": topic, "near a date's question": near}
    detail = matcher.soft_share(need.detail, found, need.rivals)
    pairs = set(pairwise(terms(need.fact)))
    return features | {
        "detail": matcher.share(need.detail, found),
        "detail in other words": detail,
        "detail on topic": detail * topic,
        "rare detail": min(matcher.mass(need.detail.keys() & found), 3) / 3,
        "phrase": len(pairs & set(pairwise(terms(passage.text)))) / len(pairs) if pairs else float(detail == 1),
        "near the fact": matcher.cosine(need.fact, passage.text),
        "name or number lacking": float(any(word.exact and term not in found for term, word in need.detail.items())),
        "negation differs": float(_negated(need, key) != negates(need.statement)) * detail,
    }


def _date_measures(wanted: dates.Period, passage: Passage) -> Features:
    today = dates.day(passage.time.date()) if passage.time else None
    # A text that only carries the day on which it was written says no more than its time does.
    stated = [mention for mention in _mentions(passage) if mention.relative or mention.period != today]
    given = max((mention.period.gives(wanted) for mention in stated), default=0.0)
    distance = today.distance(wanted) if today else math.inf
    return {
        "date given": given,
        "other date given": float(bool(stated) and not given),
        "said on the date": float(distance == 0) * (1 - given),
        "said near the date": math.exp(-distance / 10),
    }


def _mentions(passage: Passage) -> list[dates.Mention]:
    return list(dates.mentions(passage.text, passage.time.date() if passage.time else None))


def _anchors(passage: Passage) -> list[dates.Period]:
    """Every calendar date written in a text, also one that another date counts from."""
    return [mention.period for mention in dates.calendar_dates(passage.text)]


def _said_detail(need: Need, said: Wording, matcher: Matcher) -> Wording:
    """The words in which a text gives the fact's detail."""
    exact = {term: said[term] for term in need.detail if term in said}
    likeness = matcher.likeness(without(said, exact, need.topic), without(need.detail, exact))
    return exact | {term: said[term] for term, value in likeness.items() if value > 0.4}


def _negated(need: Need, sentence: str) -> bool:
    """Whether a negation stands in the same clause as the detail."""
    for clause in re.split(r"[,;，；:—–]| - |\b(?:but|and|so|because)\b", sentence):
        if need.detail.keys() & wording(clause):
            return negates(clause)
    return False


def _about_another(need: Need, text: str, matcher: Matcher) -> bool:
    asked, told = people.subject(need.question), people.subject(key_sentence(need, text, matcher))
    if asked is None or told is None or asked == told:
        return False
    return not (set(terms(asked)) & wording(text).keys() or set(terms(told)) & need.detail.keys())
