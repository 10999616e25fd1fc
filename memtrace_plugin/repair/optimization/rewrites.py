"""What a rewritten prompt must keep, since code fills it in and parses the reply."""

import re
from collections import Counter

# {name}, {}, {{ name }}, {% tag %}, $name, ${name}, %s and %(name)s.
_PLACEHOLDER = re.compile(
    r"\{\{ *[\w.]+ *\}\}|\{%.*?%\}|\$?\{[\w.]*(?:[:!][^{}\s\"]*)?\}|\$[A-Za-z_]\w*|%(?:\(\w+\))?s\b"
)
# JSON's name and keys, quoted capitals such as "ADD", and tags.
_FORMAT_WORD = re.compile(r"""\bJSON\b|"\w+"(?=\s*:)|(?<=["'`])[A-Z][A-Z_]+(?=["'`])|</?[A-Za-z][\w-]*>""")
_GROWTH_CHARACTERS = 4000


def objection(original: str, rewrite: str) -> str | None:
    """Why the rewrite cannot stand in for the original, if it cannot."""
    if not rewrite.strip():
        return "it is empty"
    if len(rewrite) > len(original) + _GROWTH_CHARACTERS:
        return f"it adds more than {_GROWTH_CHARACTERS:,} characters"
    before, after = Counter(_PLACEHOLDER.findall(original)), Counter(_PLACEHOLDER.findall(rewrite))
    if lost := before - after:
        return f"it drops the placeholder {', '.join(lost)}"
    # Nothing fills a text that had no placeholder, so braces and dollars in its rewrite are plain text.
    if before and (new := after - before):
        return f"it adds the placeholder {', '.join(new)}"
    if before and (stray := _marks(rewrite, before) - _marks(original, before)):
        return f"it adds a bare {' and '.join(sorted(stray))}, which would break the template"
    words = dict.fromkeys(_FORMAT_WORD.findall(original))
    if missing := [word for word in words if word.casefold() not in rewrite.casefold()]:
        return f"it drops {', '.join(missing)} from the output format"
    return None


def must_keep(original: str) -> list[str]:
    return list(dict.fromkeys([*_PLACEHOLDER.findall(original), *_FORMAT_WORD.findall(original)]))


def _marks(text: str, placeholders: Counter[str]) -> set[str]:
    """The marks that open this template's placeholders, where they stand alone and are not escaped by doubling."""
    openers = {placeholder[0] for placeholder in placeholders}
    marks = openers | {"}"} if "{" in openers else openers
    rest = _PLACEHOLDER.sub("", text)
    return {mark for mark in marks if mark in rest.replace(mark * 2, "")}
