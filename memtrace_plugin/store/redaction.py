"""Keys, tokens and passwords, taken out of text before it is queued or imported."""

import os
import re
from functools import cache, lru_cache

from memtrace_plugin.errors import InputError

REDACTED = "[redacted]"

_ASSIGNED = r"""(?:\\?["'])?[ \t]{0,3}(?:[:=：]|=>)[ \t]{0,3}"""
_QUOTED = r"""\\?"(?P<double>[^"\n]{1,4096}?)\\?"|'(?P<single>[^'\n]{1,4096})'"""
_BARE = r"""(?P<bare>[^\s"'，。]{1,4096}?)(?=[.,;)}\]]*(?:[\s"'，。]|$))"""
# Prose says "the secret: patience" too, so a value that is neither quoted nor long must hold a digit.
_OPAQUE = r"(?P<bare>(?=[\w./+~=-]{0,200}\d)[\w./+~=-]{8,}|[a-z_/+-]{20,})"
_PROSE = (
    r"(?!(?:not|no|too|the|an?|in|on|at|to|for|very|so|still|also|now|being|what|that|\w{3,}ed|wrong|weak|strong)\b)"
)


def _token(prefix: str, rest: str) -> tuple[str, str]:
    # The boundary is tested after the prefix: a pattern that starts with a literal is searched for much faster.
    return prefix, rf"{re.escape(prefix)}(?<![a-z0-9]{re.escape(prefix)}){rest}"


# Rules are matched in lower case, and only where their hint occurs. A named group is the secret; with none, the whole
# match is. They stand under a rare character of theirs, as written: looking for one is far cheaper than for a hint.
_BY_CHARACTER = {
    "-": [
        _token("sk-", r"(?:[\w-]{16,}|(?=[\w-]*\d)[\w-]{8,})"),
        _token("m0-", r"[\w-]{20,}"),
        _token("xox", r"[abprs]-[\w-]{10,}"),
        ("-----begin", r"-----begin [a-z ]{0,20}private key-----[\s\S]*?(?:-----end [a-z ]{0,20}private key-----|\Z)"),
    ],
    "_": [
        _token("sk_", r"(?:live|test)_\w{16,}"),
        _token("gsk_", r"\w{20,}"),
        _token("hf_", r"[a-z0-9]{20,}"),
        _token("gh", r"[pousr]_[a-z0-9]{20,}"),
        _token("github_pat_", r"\w{20,}"),
    ],
    "A": [_token("akia", r"[a-z0-9]{16}\b"), _token("ltai", r"[a-z0-9]{12,20}\b"), _token("aiza", r"[\w-]{35}")],
    "J": [_token("eyj", r"[\w-]{8,4096}\.eyj[\w-]{8,}\.[\w-]*")],
    "@": [("://", r"://[^\s/:@]{0,256}:(?P<bare>[^\s/]{1,512})@")],
    "=": [("=", r"[?&](?:key|sig|signature|auth|x-amz-signature|x-amz-credential)=(?P<bare>[^\s&#\"']+)")],
    "密": [("密码", r"密码[是为:：= ]{1,3}(?P<bare>[!-~]{4,})")],
    "": [
        ("bearer ", rf"bearer {_OPAQUE}"),
        ("authorization", rf"authorization{_ASSIGNED}[\\\"']*(?:basic|bearer|token) (?P<bare>[\w./+~=-]+)"),
        ("key", rf"key(?:(?<=api.key)|(?<=apikey)|(?<=access.key)|(?<=secret.key)|(?<=private.key))"
                rf"(?:{_ASSIGNED}| is )(?:{_QUOTED}|{_OPAQUE})"),
        ("token", rf"token(?:{_ASSIGNED}| is )[\\\"']*{_OPAQUE}"),
        ("secret", rf"secret{_ASSIGNED}(?:{_QUOTED}|{_OPAQUE})"),
        ("pass", rf"pass(?:word|wd|phrase|code)(?:{_ASSIGNED}| is(?: now)?:? {_PROSE})(?:{_QUOTED}|{_BARE})"),
    ],
}  # fmt: skip
_RULES = [
    (character, [(hint, re.compile(pattern, re.ASCII)) for hint, pattern in rules])
    for character, rules in _BY_CHARACTER.items()
]
_SECRET_NAME = re.compile(
    r"(?:(?:api|access|secret|private)[_-]?keys?|passw(?:or)?d|passphrase|secret|(?<!_per_)token|authorization|cookie"
    r"|credentials?)$",
    re.IGNORECASE,
)


@lru_cache(maxsize=4096)
def is_secret_name(name: str) -> bool:
    """Whether a field or an environment variable of this name holds a secret."""
    return _SECRET_NAME.search(name) is not None


@cache
def _own_patterns() -> list[re.Pattern[str]]:
    try:
        return [re.compile(line) for line in os.environ.get("MEMTRACE_REDACT", "").splitlines() if line.strip()]
    except re.error as error:
        raise InputError(f"MEMTRACE_REDACT is not a regular expression ({error}): correct it.") from None


@lru_cache(maxsize=1)
def _environment_secrets(_count: int) -> list[str]:
    """Read again when the number of variables changes, as it does when the app loads a .env file."""
    named = [value for name, value in os.environ.copy().items() if is_secret_name(name)]
    # A placeholder such as "not-needed" would take ordinary words out of the trace.
    return [value for value in named if len(value) >= 8 and re.search(r"\d", value) and not value.isdigit()]


def reload() -> None:
    """Read the settings and the environment's secrets again, and refuse a bad pattern now."""
    _own_patterns.cache_clear()
    _environment_secrets.cache_clear()
    _own_patterns()


def rules_in_force() -> object:
    """Changes whenever `redact` may give another result for the same text."""
    return _environment_secrets(len(os.environ)), _own_patterns()


def redact(text: str) -> str:
    # U+0130 is the one character whose lower case is longer, which would shift the spans.
    lowered = text.replace("İ", "i").lower()
    spans: list[tuple[int, int]] = []
    for character, rules in _RULES:
        if character in text:
            for hint, pattern in rules:
                if hint in lowered:
                    spans += [match.span(match.lastgroup or 0) for match in pattern.finditer(lowered)]
    for secret in _environment_secrets(len(os.environ)):
        if secret in text:
            spans += [match.span() for match in re.finditer(re.escape(secret), text)]
    for pattern in _own_patterns():
        spans += [match.span() for match in pattern.finditer(text) if match.group()]
    return _without(text, spans) if spans else text


def _without(text: str, spans: list[tuple[int, int]]) -> str:
    done = [match.span() for match in re.finditer(re.escape(REDACTED), text)]
    inside = {index for start, end in done for index in range(start, end)}
    kept, position = [], 0
    for start, end in sorted(spans):
        # Leave an earlier mark alone, so that a second pass changes nothing.
        if start in inside and inside.issuperset(range(start, end)):
            continue
        if start >= position:
            kept += [text[position:start], REDACTED]
        position = max(position, end)
    return "".join([*kept, text[position:]])
