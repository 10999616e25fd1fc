"""Cases that the trace already holds: an answer, and the user's next message correcting it."""

import re
from collections.abc import Iterator
from dataclasses import dataclass

from memtrace_plugin.graph.view import Node, Selection
from memtrace_plugin.store.trace import Trace

_PAGE = 5000
_LONGEST = 600
_PAUSE = r"[\s,.;:!?，。；：！？、—–-]*"
# Each of these says that the answer was wrong, wherever in the message's opening it stands.
_PROTEST = (
    r"(?:that|this|it|you)(?:['’]s|['’]re| is| are| was)? (?:just |all |still )?(?:wrong|incorrect|mistaken|outdated)"
    r"|(?:that|this)(?:['’]s not| is not| isn['’]?t) (?:right|correct|true|it|what i (?:said|told you))"
    r"|you(?: have|['’]ve)? got (?:it|that) wrong|wrong(?=\s*[,.:;!]|$)|incorrect(?=\s*[,.:;!]|$)"
    r"|(?:(?:as|like|but) )?i(?:['’]ve| have| had)?(?: already| just)? told you(?: already| before| earlier)?(?: that)?"
    r"|i(?:['’]ve| have)? (?:already|just) (?:said|mentioned)(?: that)?"
    r"|(?:did |have )?you(?:['’]ve)? (?:forgot|forgotten|forget|keep forgetting)(?: again)?(?: that| about)?"
    r"|don['’]?t you remember(?: that)?"
)
_PROTEST_IN_CHINESE = (
    r"不对|你?[记搞说弄]?错了|我(?:之前|早就|已经|不是)?(?:[跟和]你)?(?:说过|告诉过你)[了吗]?|你又?忘了吗?"
)
# These deny something, which may as well be an offer or a question.
_DENIAL = r"(?:no+|nope|not quite|not anymore)(?=\s*[,.;:!—–-]| i\b| it\b| my\b)|不是?(?=[，。！,])"
_FILLER = r"(?:actually|but|um+|uh+|hm+|wait|sorry|again|i said(?: that)?)\b"
_OPENER = re.compile(
    rf"(?:(?P<protest>(?:{_PROTEST})\b|{_PROTEST_IN_CHINESE})|(?P<denial>{_DENIAL})|{_FILLER}){_PAUSE}", re.IGNORECASE
)
_PLEASANTRY = re.compile(
    r"thank|(?:that|it)['’]?s (?:all|fine|ok|enough)|i['’]?m (?:good|fine|ok)|never ?mind|please|don['’]?t"
    r"|just\b|let['’]?s|i (?:mean|meant|want|don['’]?t (?:want|need|think))|谢谢|不用",
    re.IGNORECASE,
)
# What was wrong is no part of what was expected.
_REJECTED = re.compile(
    r"(?:,| and| but) not [^,.;!?]*|[，,]\s*而?不是[^，。！]*|^not [^,;]*[,;]\s*(?:but )?", re.IGNORECASE
)
_SENTENCE = re.compile(r"(?<=[.!?])\s+(?=[A-Z])|(?<=[。！？])")


@dataclass(frozen=True)
class Correction:
    answer: Node
    question: str
    message: Node
    expected: str
    """Empty if the user said that the answer was wrong and not what was right."""


def find_corrections(trace: Trace, selection: Selection) -> Iterator[Correction]:
    waiting: dict[tuple[str | None, str | None], Node] = {}
    after = 0
    while page := trace.find_nodes(selection, ["message", "query", "answer"], after=after, limit=_PAGE):
        after = page[-1].position
        for node in page:
            person = node.scope, node.experiment
            if node.kind == "answer":
                if node.producer:
                    waiting[person] = node
            elif person in waiting and node.attributes.get("role", "user") == "user":
                answer = waiting[person]
                asked = trace.question(answer)
                # An app that stores the exchange once it has replied records the question and the reply again.
                if node.text not in (answer.text, asked and asked.text):
                    del waiting[person]
                    if (expected := corrected_to(node.text, answer.text)) is not None:
                        yield Correction(answer, asked.text if asked else "", node, expected)


def corrected_to(message: str, answer: str) -> str | None:
    """What the message says the answer should have been, or None if it is no correction."""
    rest, protest, denial = message[:_LONGEST].strip(), False, False
    while opener := _OPENER.match(rest):
        protest, denial = protest or bool(opener["protest"]), denial or bool(opener["denial"])
        rest = rest[opener.end() :]
    claim = _REJECTED.sub("", _SENTENCE.split(rest)[0]).strip(" .!。！")
    if protest:
        return "" if claim.endswith(("?", "？")) else claim
    replies_to_question = answer.rstrip().endswith(("?", "？"))
    if not denial or replies_to_question or not claim or claim.endswith(("?", "？")) or _PLEASANTRY.match(claim):
        return None
    return claim
