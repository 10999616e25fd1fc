"""Turns text into the terms that search and the local probe compare."""

import re
import unicodedata
from functools import lru_cache
from typing import NamedTuple

import snowballstemmer

HAN = "\u3040-\u30ff\u3400-\u9fff"
"""Chinese characters and kana, which are written without spaces."""

_TOKEN = re.compile(rf"[{HAN}]+|\d+(?:[.,]\d+)*(?:st|nd|rd|th)?(?![^\W_{HAN}])|[^\W_{HAN}]+(?:['’][a-z]+)?|[.!?:\n]")
_HAN = re.compile(f"[{HAN}]")
_STOP_WORDS = frozenset(
    re.findall(
        r"\S+",
        """a about above after again all also am an and another any anything are around as at be because been before
        being both but by can could did do does doing done don during each either else etc even ever every for from
        had has have having he her here hers herself hey hi him himself his how i if in into is it its itself just
        kind kinds let lot lots may me might more most much must my myself no nor not now of off oh ok okay on once only
        onto or other our ours ourselves out over own please really same shall she should so some something such than
        that the their theirs them themselves then there these they thing things this those through to too type types
        under until up upon us user very was we well were what when where whether which while who whom whose why will
        with would wow yeah yes yet you your yours yourself many""",
    )
)
_HAN_STOP = re.compile(
    "什么|哪里|哪儿|哪个|哪些|多少|怎么样|怎么|为什么|时候|我们|你们|他们|她们|用户|现在|一个|这个|那个|已经|请问|还有|以及"
    "|[的了是我你您他她它在吗呢吧啊呀和与也都就很把被着过这那哪谁几请]"
)
_IRREGULAR = dict(
    pair.split(":")
    for pair in re.findall(
        r"\S+",
        """ate:eat eaten:eat began:begin begun:begin bought:buy broke:break broken:break brought:bring built:build
        came:come caught:catch children:child chose:choose chosen:choose dad:father drank:drink drew:draw drawn:draw
        driven:drive drove:drive favourite:favorite fav:favorite fave:favorite feet:foot fell:fall felt:feel flew:fly
        flown:fly found:find gave:give given:give gone:go got:get gotten:get grandma:grandmother grandpa:grandfather
        grew:grow heard:hear held:hold kept:keep kid:child kids:child knew:know led:lead left:leave lost:lose made:make
        men:man met:meet mom:mother mum:mother paid:pay ran:run rode:ride said:say sang:sing saw:see seen:see sent:send
        sold:sell spent:spend spoke:speak swam:swim taken:take taught:teach thought:think threw:throw told:tell
        took:take went:go women:woman won:win wore:wear written:write wrote:write""",
    )
)
NUMBERS = {
    word: number
    for number, word in enumerate(
        re.findall(
            r"\S+",
            """zero one two three four five six seven eight nine ten eleven twelve thirteen fourteen fifteen sixteen
            seventeen eighteen nineteen twenty""",
        )
    )
} | {"thirty": 30, "forty": 40, "fifty": 50, "sixty": 60, "seventy": 70, "eighty": 80, "ninety": 90, "twice": 2}
_ONE_OF_A_SET = frozenset(
    re.findall(
        r"\S+",
        """red green blue yellow purpl pink brown black white grey gray monday tuesday wednesday thursday friday
        saturday sunday north south east west""",
    )
)
"""Stems that embeddings put side by side, though each rules out the others."""
_PLAIN = str.maketrans({"ø": "o", "ł": "l", "đ": "d", "ð": "d", "ı": "i", "æ": "ae", "œ": "oe", "þ": "th"})
"""Letters that people type plainly, and that Unicode does not take apart."""
_ORDINALS = ("third", "fourth", "fifth", "sixth", "seventh", "eighth", "ninth", "tenth")
"""From three on: "first" and "second" seldom count anything."""
_TENS_AND_UNITS = re.compile(
    r"\b(twenty|thirty|forty|fifty|sixty|seventy|eighty|ninety)[- ](one|two|three|four|five|six|seven|eight|nine)\b",
    re.IGNORECASE,
)
_HAN_DIGITS = dict(zip("零一二三四五六七八九两", [*range(10), 2], strict=True))
# Only before a unit: elsewhere these characters are parts of ordinary words and names.
_HAN_NUMBER = re.compile("[零一二两三四五六七八九十百千]+(?=[个只岁年月日号天周次本位名条辆元块点楼层公米斤口套])")
_NEGATION = re.compile(
    r"\b(?:not|no|never|without|cannot|neither|nor|stopped|quit)\b|n['’]t\b|不(?![错过久少仅但])|没|从未|戒了",
    re.IGNORECASE,
)
_PAST = re.compile(
    r"(?<!\bam )(?<!\bis )(?<!['’]m )\bused to\b|\b(?:formerly|previously)\b|以前|曾经|原来", re.IGNORECASE
)
_ABSTENTION = re.compile(
    r"\b(?:do(?:es)?|did|can|could|have|has|was|is|am)(?: ?not|n['’]t) (?:\w+ )?"
    r"(?:know|recall|remember|tell|told|say|said|mention(?:ed)?|sure|find|specified"
    r"|have (?:\w+ ){0,2}(?:information|record|memory))\b|\bcan['’]t (?:tell|say|find|recall)"
    r"|\bno (?:\w+ )?(?:information|idea|record|memory|mention)\b"
    r"|\b(?:not|never) (?:mentioned|said|told|specified|stated|sure)\b"
    r"|^\W*(?:unknown|unanswerable|none|nothing)\W*$|不知道|不清楚|不记得|没有?(?:提到|提过|说过|相关)",
    re.IGNORECASE,
)


class Word(NamedTuple):
    term: str
    """What is compared: a stem, a number in digits, or one or two Chinese characters."""
    spelling: str
    exact: bool
    """A name or a number, for which no similar word can stand."""
    han: bool = False


def words(text: str) -> list[Word]:
    """The content words of a text, in order."""
    found: list[Word] = []
    opens_sentence = True
    for token in _TOKEN.findall(with_digits(unicodedata.normalize("NFKC", text))):
        if token in ".!?:\n":
            opens_sentence = True
            continue
        found += _words_of(token, opens_sentence)
        opens_sentence = False
    return found


def terms(text: str) -> list[str]:
    return [word.term for word in words(text)]


def is_han(text: str) -> bool:
    return _HAN.search(text) is not None


def negates(text: str) -> bool:
    return _NEGATION.search(text) is not None


def is_past(text: str) -> bool:
    """Whether a text says that something no longer holds."""
    return _PAST.search(text) is not None


def abstains(text: str) -> bool:
    """Whether a text says that it has no answer."""
    return _ABSTENTION.search(text) is not None


def beyond_abstaining(text: str) -> list[str]:
    """The terms that are left of a text without its ways of saying that it has no answer."""
    stock = terms("mentioned information conversation provided enough answer 信息")
    return [term for term in terms(_ABSTENTION.sub(" ", text)) if term not in stock]


def with_digits(text: str) -> str:
    """Spells numbers of several words, and Chinese numerals, in digits."""
    text = _TENS_AND_UNITS.sub(lambda match: str(NUMBERS[match[1].lower()] + NUMBERS[match[2].lower()]), text)
    return _HAN_NUMBER.sub(lambda match: str(_han_number(match[0])), text)


def _han_number(numeral: str) -> int:
    total = digits = 0
    for character in numeral:
        if character in _HAN_DIGITS:
            digits = digits * 10 + _HAN_DIGITS[character]
        else:
            total += (digits or 1) * {"十": 10, "百": 100, "千": 1000}[character]
            digits = 0
    return total + digits


@lru_cache(maxsize=100_000)
def _words_of(token: str, opens_sentence: bool) -> tuple[Word, ...]:
    if is_han(token):
        # With no dictionary, single characters and their pairs stand for words.
        runs = _HAN_STOP.split(token)
        grams = [run[at : at + size] for run in runs for size in (1, 2) for at in range(len(run) - size + 1)]
        return tuple(Word(gram, gram, exact=False, han=True) for gram in grams)
    lower = re.split("['’]", token.casefold())[0]
    if lower in NUMBERS:
        return (Word(str(NUMBERS[lower]), lower, exact=lower != "one"),)
    if lower in _ORDINALS:
        return (Word(str(_ORDINALS.index(lower) + 3), lower, exact=True),)
    if number := re.fullmatch(r"([\d.,]+)(?:st|nd|rd|th)?", lower):
        return (Word(number[1].replace(",", "").lstrip("0") or "0", lower, exact=True),)
    is_name = token[0].isupper() and not opens_sentence
    # "May", "Will" and "US" are names, though their lower-case twins say nothing.
    if token.casefold().endswith(("n't", "n’t")) or (lower in _STOP_WORDS and not (is_name and len(lower) > 1)):
        return ()
    if lower == "user":
        return ()
    bare = "".join(
        letter for letter in unicodedata.normalize("NFKD", lower.translate(_PLAIN)) if not unicodedata.combining(letter)
    )
    stem: str = snowballstemmer.stemmer("english").stemWord(_IRREGULAR.get(bare, bare))
    return (Word(stem, lower, exact=is_name or stem in _ONE_OF_A_SET or any(letter.isdigit() for letter in lower)),)
