"""Times as people write them, and as the store keeps them."""

import re
from datetime import UTC, datetime, timedelta, timezone

_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_MICROSECOND = timedelta(microseconds=1)
_SECOND = timedelta(seconds=1)


def parse_time(text: str, *, relative: bool = False) -> datetime:
    """ISO 8601, or any other spelling that has one reading. With `relative`, also "yesterday" or "2 days ago"."""
    try:
        return datetime.fromisoformat(text.strip())
    except ValueError:
        pass
    import dateparser

    parsers = ["absolute-time", "relative-time"] if relative else ["absolute-time"]
    common = {"PARSERS": parsers, "STRICT_PARSING": True, "RELATIVE_BASE": datetime.now()}
    orders = ["YMD"] if re.match(r"\s*\d{4}\D", text) else ["DMY", "MDY"]
    readings: set[datetime | None] = {
        dateparser.parse(text[:100], languages=["en", "zh"], settings={**common, "DATE_ORDER": order})
        for order in orders
    }
    found = [reading for reading in readings if reading]
    if len(found) != 1:
        problem = "could be day first or month first" if found else "is not a date"
        raise ValueError(f"{text[:100]!r} {problem}; write it like 2025-03-31 or 2025-03-31T14:30")
    return found[0]


def in_utc(time: datetime) -> datetime:
    """A time with no zone is taken as UTC, so that any two times compare."""
    return time.replace(tzinfo=UTC) if time.tzinfo is None else time.astimezone(UTC)


def microseconds(time: datetime) -> int:
    return ((time if time.tzinfo else time.replace(tzinfo=UTC)) - _EPOCH) // _MICROSECOND


def offset_seconds(time: datetime) -> int | None:
    offset = time.utcoffset()
    return None if offset is None else offset // _SECOND


def restore(count: int | None, offset: int | None = 0) -> datetime | None:
    """The time that `microseconds` and `offset_seconds` were taken from."""
    if count is None:
        return None
    local = _EPOCH + timedelta(microseconds=count + (offset or 0) * 1_000_000)
    if offset == 0:
        return local
    return local.replace(tzinfo=None if offset is None else timezone(timedelta(seconds=offset)))
