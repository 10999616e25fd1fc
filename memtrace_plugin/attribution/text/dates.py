"""Finds the dates that a text names, in English or Chinese, and resolves relative ones against when it was said."""

import math
import re
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from datetime import date, timedelta
from functools import lru_cache

from dateutil.parser import parserinfo
from dateutil.relativedelta import FR, MO, SA, SU, TH, TU, WE, relativedelta

from memtrace_plugin.attribution.text.words import NUMBERS, with_digits

_NAMES = parserinfo()
_MONTH = "(?P<month>{})\\b\\.?".format("|".join(name for names in _NAMES.MONTHS for name in reversed(names)))
_WEEKDAY = r"(?:mon|tues?|wed(?:nes)?|thur?s?|fri|sat(?:ur)?|sun)(?:day)?"
_DAY = r"(?P<day>[0-3]?\d)(?:st|nd|rd|th)?(?!\d)"
_YEAR = r"(?P<year>(?:19|20)\d\d)(?!\d)"
_SEASONS = {"spring": 3, "summer": 6, "fall": 9, "autumn": 9, "winter": 12}
_UNIT = rf"(?P<unit>weekend|day|night|week|month|year|{_WEEKDAY}|{'|'.join(_SEASONS)})s?\b"
_VAGUE = {"few": (2, 5), "several": (2, 7), "couple": (2, 3), "some": (2, 7)}
_COUNT = rf"(?P<count>\d{{1,3}}|{'|'.join([*NUMBERS, *_VAGUE])}|an?)(?: of)?"
_HAN_UNITS = {"天": "day", "周": "week", "星期": "week", "礼拜": "week", "周末": "weekend", "月": "month", "年": "year"}
_HAN_UNIT = f"个?(?P<unit>{'|'.join(sorted(_HAN_UNITS, key=len, reverse=True))})"
_NAMED = {
    **dict.fromkeys(["day before yesterday", "前天"], ("day", -2)),
    **dict.fromkeys(["day after tomorrow", "后天"], ("day", 2)),
    **dict.fromkeys(["yesterday", "昨天", "昨晚"], ("day", -1)),
    **dict.fromkeys(["today", "tonight", "this morning", "this evening", "this afternoon", "今天", "今晚"], ("day", 0)),
    **dict.fromkeys(["tomorrow", "明天"], ("day", 1)),
    "前年": ("year", -2),
    "去年": ("year", -1),
    "今年": ("year", 0),
    "明年": ("year", 1),
}
_DIRECTIONS = {"last": -1, "past": -1, "previous": -1, "this": 0, "next": 1, "coming": 1, "following": 1}
_DIRECTIONS |= {"上上": -2, "上": -1, "这": 0, "本": 0, "下": 1}
_ANY_YEAR = 4
"""Stands for a year that was not given. It is a leap year, so that every day exists in it."""


@dataclass(frozen=True)
class Period:
    """The days from `first` to `last`, both included."""

    first: date
    last: date

    @property
    def days(self) -> int:
        return (self.last - self.first).days + 1

    def distance(self, other: "Period") -> int:
        """Days between the two, 0 if they overlap."""
        mine, theirs = self._dated_like(other), other._dated_like(self)
        return max(0, (mine.first - theirs.last).days, (theirs.first - mine.last).days)

    def gives(self, wanted: "Period") -> float:
        """From 0 to 1: how well this answers a question whose answer is `wanted`. A vaguer period answers less."""
        slack = 0 if max(self.days, wanted.days) == 1 else min(self.days, wanted.days, 14) // 7 + 1
        distance = self.distance(wanted)
        if distance > slack:
            return 0.0
        return (0.5 if distance else 1.0) * math.sqrt(min(1.0, 2 * wanted.days / self.days))

    def _dated_like(self, other: "Period") -> "Period":
        if self.first.year > _ANY_YEAR + 1 or other.first.year <= _ANY_YEAR + 1:
            return self
        years = relativedelta(years=other.first.year - self.first.year)
        return Period(self.first + years, self.last + years)


@dataclass(frozen=True)
class Mention:
    period: Period
    start: int
    end: int
    relative: bool
    """Whether it counts from another day, as "yesterday" and "the week before 9 June" do."""


def day(when: date) -> Period:
    return Period(when, when)


@lru_cache(maxsize=20_000)
def mentions(text: str, today: date | None = None) -> tuple[Mention, ...]:
    """The dates in a text, with their places in `with_digits(text)`. Without `today`, "yesterday" names none."""
    text = with_digits(text)
    found = [_qualified(text, mention) for mention in calendar_dates(text)]
    if today:
        found += _find(text, _RELATIVE, lambda match: _relative(match, today), taken=found)
    return tuple(sorted(found, key=lambda mention: mention.start))


@lru_cache(maxsize=20_000)
def calendar_dates(text: str) -> tuple[Mention, ...]:
    """The dates as written: in "the Friday before 15 July", 15 July."""
    return tuple(_find(text, _CALENDAR, _calendar, taken=[]))


def _find(
    text: str, patterns: list[re.Pattern[str]], resolve: Callable[[re.Match[str]], Period], taken: list[Mention]
) -> list[Mention]:
    found: list[Mention] = []
    for match in (match for pattern in patterns for match in pattern.finditer(text)):
        if not any(match.start() < other.end and other.start < match.end() for other in (*taken, *found)):
            with suppress(ValueError, OverflowError):  # Such as 31 February.
                found.append(Mention(resolve(match), *match.span(), relative=patterns is _RELATIVE))
    return found


@lru_cache(maxsize=5000)
def without_dates(text: str) -> str:
    spelled = with_digits(text)
    for mention in reversed(mentions(text)):
        spelled = f"{spelled[: mention.start]} {spelled[mention.end :]}"
    return spelled


def _compiled(*patterns: str) -> list[re.Pattern[str]]:
    return [re.compile(pattern, re.IGNORECASE | re.ASCII) for pattern in patterns]


_CALENDAR = _compiled(
    rf"\b{_YEAR}[-/.](?P<month>[01]?\d)[-/.]{_DAY}",
    rf"\b{_DAY}[/.](?P<month>[0-3]?\d)[/.]{_YEAR}",
    rf"(?:{_YEAR} ?年 ?)?(?P<month>[01]?\d) ?月(?: ?{_DAY} ?[日号])?",
    rf"\b{_DAY}\W{{0,2}}(?:of )?{_MONTH}(?:,? ?(?:of )?{_YEAR})?",
    rf"\b{_MONTH} ?(?:the )?{_DAY}(?:,? ?{_YEAR})?",
    rf"\b{_MONTH},? ?(?:of )?{_YEAR}",
    rf"\b(?P<season>{'|'.join(_SEASONS)}),? (?:of )?{_YEAR}",
    # Alone, "May" and "June" are as likely to be a verb or a person.
    rf"(?:(?<=\bin )|(?<=\bof )|(?<=since )|(?<=early )|(?<=late )|(?<=last ))(?=(?-i:[A-Z])){_MONTH}",
    rf"(?<![\d$€£#.-]){_YEAR}(?![.,]\d)年?",
)
_RELATIVE = _compiled(
    f"(?P<named>{'|'.join(_NAMED)})",
    rf"\b{_COUNT} {_UNIT} (?P<way>ago|back|earlier|later|from now)",
    rf"\b(?P<way>for|in) (?:about |around |over |almost |nearly )?{_COUNT} {_UNIT}",
    rf"\b{_COUNT} {_UNIT} (?P<way>now|already)",
    rf"\b(?:this )?(?P<direction>last|past|previous|this|next|coming|following) {_UNIT}",
    rf"\b(?P<direction>on) (?P<unit>{_WEEKDAY})\b",
    rf"\bthe {_UNIT} (?P<way>before|after)",
    r"\b(?P<direction>over|during) the (?P<unit>weekend)\b",
    rf"\bon the {_DAY}(?<=[a-z])\b(?! [a-z]*(?:floor|street|avenue|try|time|hole|day))",
    r"(?P<vague>\bthe other day|前几天|几天前)",
    "(?P<direction>上上|[上这本下])个?(?:周|星期|礼拜)(?P<weekday>[一二三四五六日天])",
    f"(?P<direction>上上|[上这本下]){_HAN_UNIT}",
    rf"(?P<count>\d{{1,3}}){_HAN_UNIT}[以之]?(?P<way>[前后])",
)
_OFFSET = _compiled(
    rf"\b(?:the |last )?(?:a )?(?:{_COUNT} )?{_UNIT} (?P<way>before|prior to|after|preceding) (?:the )?$"
)[0]
_PART = _compiled(
    r"\b(?:the )?(?:(?P<nth>first|second|third|fourth|last) (?:week|weekend) (?:of|in)|(?P<third>early|beginning of"
    r"|start of|mid|middle of|late|end of)|(?P<week>week|weekend) of)[ -]$"
)[0]


def _calendar(match: re.Match[str]) -> Period:
    fields = {name: value for name, value in match.groupdict().items() if value}
    year = int(fields.get("year", _ANY_YEAR))
    if "season" in fields:
        return _lasting(date(year, _SEASONS[fields["season"].lower()], 1), months=3)
    if "month" not in fields:
        return _lasting(date(year, 1, 1), months=12)
    month = int(fields["month"]) if fields["month"].isdigit() else _NAMES.month(fields["month"]) or 0
    if "day" not in fields:
        return _lasting(date(year, month, 1), months=1)
    number = int(fields["day"])
    return day(date(year, number, month) if month > 12 else date(year, month, number))


def _lasting(first: date, months: int) -> Period:
    return Period(first, first + relativedelta(months=months, days=-1))


def _qualified(text: str, mention: Mention) -> Mention:
    """Takes in the words before a date that move or narrow it: "the Friday before", "the end of"."""
    period, reach = mention.period, max(0, mention.start - 40)
    if match := _OFFSET.search(text, reach, mention.start):
        try:
            moved = _relative(match, period.last if match["way"].lower() == "after" else period.first)
        except (ValueError, OverflowError):
            return mention
        return Mention(moved, match.start(), mention.end, relative=True)
    if not (match := _PART.search(text, reach, mention.start)):
        return mention
    if match["week"]:
        start, length = -3, 9
    elif match["nth"]:
        start = {"first": 0, "second": 7, "third": 14, "fourth": 21, "last": period.days - 8}[match["nth"].lower()]
        length = 8
    else:
        length = max(1, period.days // 3)
        start = {"mid": length, "lat": period.days - length, "end": period.days - length}.get(match[2][:3].lower(), 0)
    first = period.first + timedelta(start)
    return Mention(Period(first, first + timedelta(length - 1)), match.start(), mention.end, relative=False)


def _relative(match: re.Match[str], today: date) -> Period:
    fields = {name: value.lower() for name, value in match.groupdict().items() if value}
    if "named" in fields:
        return _shifted(today, *_NAMED[fields["named"]])
    if "day" in fields:
        days = (today + relativedelta(months=months, day=int(fields["day"])) for months in (-1, 0, 1))
        return day(min(days, key=lambda each: abs(each - today)))
    if "vague" in fields:
        return Period(today - timedelta(7), today - timedelta(1))
    if "weekday" in fields:
        weekday = min("一二三四五六日天".index(fields["weekday"]), 6)
        return day(today + timedelta(7 * _DIRECTIONS[fields["direction"]] + weekday - today.weekday()))
    unit = _HAN_UNITS.get(fields["unit"], fields["unit"])
    if "direction" in fields:
        return _shifted(today, unit, _DIRECTIONS.get(fields["direction"], -1))
    count = fields.get("count", "a")
    exact = int(count) if count.isdigit() else NUMBERS.get(count, 1)
    sign = 1 if fields["way"] in ("later", "from now", "in", "after", "后") else -1
    ends = [_shifted(today, unit, sign * steps) for steps in _VAGUE.get(count, (exact, exact))]
    return Period(min(end.first for end in ends), max(end.last for end in ends))


def _shifted(today: date, unit: str, steps: int) -> Period:
    """The day, week, month or other unit that lies `steps` from today's."""
    if unit in ("day", "night"):
        return day(today + timedelta(steps))
    if unit == "week":
        # People mean either the calendar week or the seven days, so this covers both.
        monday = today + timedelta(7 * steps - today.weekday())
        return Period(monday, max(monday + timedelta(6), today + timedelta(7 * steps + (6 if steps < 0 else 0))))
    if unit == "weekend":
        sunday = _shifted(today, "sunday", steps).first
        return Period(sunday - timedelta(1), sunday)
    if unit == "month":
        return _lasting(today + relativedelta(months=steps, day=1), months=1)
    if unit == "year":
        return _lasting(date(today.year + steps, 1, 1), months=12)
    if unit in _SEASONS:
        return _lasting(date(today.year + steps, _SEASONS[unit], 1), months=3)
    weekday = (MO, TU, WE, TH, FR, SA, SU)[_NAMES.weekday(unit[:3]) or 0]
    return day(today + relativedelta(days=max(-1, min(steps, 1)), weekday=weekday(steps or 1)))
