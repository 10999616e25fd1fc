"""An old value and a new one that are both live.

Most things that people say can be true together: two cities visited, two friends, two hobbies. So only claims of a
form that allows one value are compared.
"""

import re
from bisect import bisect_left
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass

from memtrace_plugin.attribution.checks.finding import Flaw, cite
from memtrace_plugin.attribution.checks.reading import Reading, stored_by, title
from memtrace_plugin.attribution.text.sentences import is_question, sentences
from memtrace_plugin.attribution.text.words import negates, terms, words
from memtrace_plugin.graph.view import Node, Step

_LONGEST = 600
"""Characters. A longer memory is a document or a transcript, which is meant to keep what was once true."""
_MOST_RIVALS = 50

_WHO = r"^(?P<who>(?:[\w'’]+ ){0,4}?)"
_NAME = r"(?P<value>(?-i:[A-Z])[\w'’.-]*(?: (?-i:[A-Z])[\w'’.-]*)*)"
_REST = r"(?P<value>.+)"
_ONE_AT_A_TIME = [
    (slot, re.compile(pattern, re.IGNORECASE))
    for slot, pattern in (
        ("home", rf"{_WHO}(?:lives?|living|resides?|residing|based) in (?:the )?{_NAME}"),
        ("home", rf"{_WHO}(?:moved|relocated) (?:back |from [\w ]+? )?to (?:the )?{_NAME}"),
        ("employer", rf"{_WHO}(?:works?|working|employed|a (?:new )?job) (?:as [\w ]+? )?(?:at|for|by) {_NAME}"),
        ("job", rf"{_WHO}(?:works?|working|employed) (?:at [\w ]+? )?as an? (?P<value>\w+(?: (?!at|for|in)\w+)?)"),
        ("spouse", rf"{_WHO}(?:married|engaged) to {_NAME}"),
        ("car", rf"{_WHO}drives? an? {_REST}"),
        ("age", rf"{_WHO}(?P<value>\d+) years old"),
        ("home", rf"^(?P<who>.{{0,6}}?)(?:居?住在|搬到了?|搬去了?|定居在){_REST}"),
        ("employer", r"^(?P<who>.{0,6}?)(?<!现)在(?P<value>.{2,12}?)(?:工作|上班|任职)"),
        ("age", r"^(?P<who>.{0,6}?)(?P<value>\d+)岁"),
    )
]
_ATTRIBUTE = re.compile(
    r"^(?P<who>(?:[\w'’]+ ){0,3}?"
    r"(?:(?:favou?rite|preferred|current)(?: \w+){1,2}?|name|age|address|e-?mail|number|birthday|budget|deadline|salary"
    r"|title|employer|manager|boss|wife|husband|time ?zone|size|plan|city|location))"
    rf" (?:is|changed to|has changed to) {_REST}"
    r"|^(?P<whose>.{0,6}?(?:最喜欢的.{1,4}?|名字|地址|邮箱|电话|手机号码?|生日|预算|职位))(?:现在)?(?:是|改成了?|改为)(?P<what>.+)",
    re.IGNORECASE,
)
_CLAUSE = re.compile(r"\s*[;(（，；]\s*|,\s+|\s+(?:and|but|because|since|with|after)\s+")
_SUBJECT = re.compile(r"(?:I|(?:The u|U)ser)(?= )|[A-Z]\w+(?= (?:is|has|[a-z]+s) )")
_VERB_FIRST = re.compile(r"(?:now |currently )?(?:lives?|works?|drives?|is|has|moved)\b")
_FIRST_PERSON = re.compile(r"(?:I|[Mm]y)\b|我")
_THIRD_PERSON = re.compile(r"(?:he|she|they|it|his|her|their|its)\b|[他她它]", re.IGNORECASE)
_STATE = re.compile(r"\b(?:is|am) ", re.IGNORECASE)
_LEAD_IN = frozenset(terms("days nowadays currently recently actually still already new finally 目前 最近 今年 刚刚"))
_NOT_NOW = re.compile(
    r"\b(?:used to|was|were|wants?|plans? to|hopes?|would|will|might|if|previously|formerly)\b|以前|曾经|想|打算", re.I
)
_REVERSAL = frozenset(terms("longer anymore stopped quit never 不 不再 再 没"))


@dataclass(frozen=True)
class _Claim:
    about: tuple[str, frozenset[str]]
    """The attribute, and the words that say whose it is."""
    value: frozenset[str]

    def contradicts(self, other: "_Claim") -> bool:
        return not (self.value <= other.value or other.value <= self.value)


def both_live(reading: Reading, step: Step) -> Flaw | None:
    trace = reading.trace
    for new in stored_by(trace, step):
        for claim in _claims(new):
            rivals = reading.survey(_claims_in_scope)[claim.about]
            end = bisect_left(rivals, step.position, key=lambda rival: rival[1])
            earlier = [name for name, _, other in rivals[max(0, end - _MOST_RIVALS) : end] if claim.contradicts(other)]
            for old in trace.nodes(reversed(earlier)):
                if old.space == new.space and trace.ended_by(new) is None and trace.ended_by(old) is None:
                    return Flaw(
                        f"{title(step)} stored a new value beside the old one, and a search may return either.",
                        "Update or delete the old memory when its fact changes. If the memory system only ever adds, "
                        "show each memory's date in the prompt.",
                        (cite("old", old), cite("new", new)),
                    )
    return None


def _claims_in_scope(reading: Reading) -> dict[tuple[str, frozenset[str]], list[tuple[str, int, _Claim]]]:
    """For each attribute, in order: the memory, the position of its write, and what it claims."""
    made = defaultdict(list)
    for trace, step in reading.every_step(("extract", "add", "update")):
        for memory in stored_by(trace, step):
            for claim in _claims(memory):
                made[claim.about].append((memory.id, step.position, claim))
    return made


def _claims(memory: Node) -> Iterator[_Claim]:
    if memory.size > 3 * _LONGEST or len(memory.text) > _LONGEST or memory.attributes.get("role"):
        return
    said = sentences(memory.text)
    for sentence in said:
        if is_question(sentence) or sentence.lower().startswith("if "):
            continue
        for clause in _clauses(sentence):
            denied = negates(clause)
            stated = frozenset(terms(clause)) - _LEAD_IN - _REVERSAL
            # Stored small talk is full of "I agree" and "I couldn't agree more".
            if len(said) == 1 and (len(stated) > 1 or (stated and _STATE.search(clause))):
                yield _Claim(("true", stated), frozenset([str(not denied)]))
            if not denied:
                yield from _values(clause)


def _clauses(sentence: str) -> Iterator[str]:
    """Those that say whom they are about. In "Ada is vegan and lives in Rome", the second borrows its subject."""
    first, *later = (clause.strip(" .。!！") for clause in _CLAUSE.split(sentence))
    subject = _SUBJECT.match(first)
    borrowed = [f"{subject[0]} {clause}" for clause in later if subject and _VERB_FIRST.match(clause)]
    for clause in (first, *filter(_FIRST_PERSON.match, later), *borrowed):
        if not _NOT_NOW.search(clause) and not _THIRD_PERSON.match(clause):
            yield clause


def _values(clause: str) -> Iterator[_Claim]:
    for slot, pattern in _ONE_AT_A_TIME:
        if match := pattern.search(clause):
            yield _claim(slot, match["who"], match["value"])
    if match := _ATTRIBUTE.search(clause):
        yield _claim("attribute", match["who"] or match["whose"], match["value"] or match["what"])


def _claim(slot: str, who: str, value: str) -> _Claim:
    stated = frozenset(word.term for word in words(value)) - _LEAD_IN
    return _Claim((slot, frozenset(terms(who.lower())) - _LEAD_IN), stated)
