"""A patch as a file to read and review, and as the lines that make it permanent."""

from collections.abc import Iterable

import tomlkit

from memtrace_plugin.repair.patch import FORMAT, SYSTEM_MESSAGE, Patch, Prompt, Setting


def as_toml(patch: Patch, notes: Iterable[str] = ()) -> str:
    document = tomlkit.document()
    for note in ("Apply with MEMTRACE_PATCH=<this file>.", *notes):
        document.add(tomlkit.comment("".join(mark if mark.isprintable() else " " for mark in note)))
    document["format"] = FORMAT
    for change in patch.changes:
        table = tomlkit.table()
        table["name"] = change.name
        if isinstance(change, Setting):
            table["value"] = change.value
            if change.was is not None:
                table["was"] = change.was
        else:
            table["replaces"] = change.replaces
            # Between triple quotes TOML drops a leading line break and reads CR LF as LF.
            exact = not change.text.startswith("\n") and "\r" not in change.text
            table["text"] = tomlkit.string(change.text, multiline=exact)
        document.setdefault("setting" if isinstance(change, Setting) else "prompt", tomlkit.aot()).append(table)
    return tomlkit.dumps(document)


def permanent_line(change: Setting | Prompt) -> str:
    """The code that has the same effect with no patch."""
    value = repr(change.value if isinstance(change, Setting) else change.text)
    if change.name == SYSTEM_MESSAGE:
        return f'{{"role": "system", "content": {value}}}'
    if change.name.endswith("template=)"):
        value = f"lambda: string.Template({value})"
    return f"{change.name.removesuffix(')')}{value})"


def in_short(change: Setting | Prompt) -> str:
    return permanent_line(change) if isinstance(change, Setting) else f"a rewrite of {change.name}"
