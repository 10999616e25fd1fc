"""Who a text is about, so that one person's fact is not taken for another's."""

import re
from collections.abc import Collection
from functools import lru_cache

from memtrace_plugin.attribution.text.words import terms

SELF = "self"
_RELATIVE = (
    r"(?:grand)?(?:mother|father|ma|pa|son|daughter)|mom|mum|dad|sister|brother|wife|husband|partner|(?:girl|boy)?friend"
    r"|colleague|coworker|boss|manager|neighbou?r|roommate|aunt|uncle|cousin|niece|nephew"
)
_HAN_RELATIVE = "妈妈|爸爸|姐姐|妹妹|哥哥|弟弟|妻子|丈夫|老婆|老公|儿子|女儿|朋友|同事|老板|邻居|室友|奶奶|爷爷"
_PERSON = re.compile(
    rf"(?:\b(?:my|\w+['’]s) (?:\w+ )?(?P<relative>{_RELATIVE})\b|(?:我|用户)的?(?P<han>{_HAN_RELATIVE}))"
    r"|(?P<self>\b(?:i|my|me|user)\b|我|用户)",
    re.IGNORECASE,
)


def named_speakers(text: str, speakers: Collection[str]) -> list[str]:
    """The speakers that a text names, in order. A name may be cut short, as Mel for Melanie."""
    places: dict[str, int] = {}
    for speaker in speakers:
        short = rf"\b{re.escape(speaker[:3])}\w*" if speaker.isascii() else re.escape(speaker)
        for match in re.finditer(short, text):
            if speaker.startswith(match[0]):
                places.setdefault(speaker, match.start())
    return sorted(places, key=places.__getitem__)


@lru_cache(maxsize=5000)
def subject(sentence: str) -> str | None:
    """`SELF`, or a relative such as "sister": whichever the sentence names first."""
    match = _PERSON.search(sentence)
    if match is None:
        return None
    return SELF if match["self"] else (match["han"] or "".join(terms(match["relative"].lower())))
