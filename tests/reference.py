"""docs/commands.md, from `--help`."""

import typer

from memtrace_plugin.cli.main import application
from tests.environments import ROOT

PAGE = ROOT / "docs" / "commands.md"
INTRODUCTION = """\
# Commands

`python dev.py reference` writes this page from `--help`. [Settings](settings.md) choose the store and the model.

With `--json`, results are JSON Lines on stdout and progress goes to stderr. `--scope`, `--experiment`, `--since` and
`--until` narrow what a command sees; by default it sees everything. Times are those of the conversation.

| Exit code | Meaning |
|---|---|
| 0 | Done. |
| 1 | `check` found an error. |
| 2 | Bad input. One sentence on stderr says what to do. |
| 3 | Some cases were not diagnosed. |
"""


def commands():
    """Each command, with a context to parse or describe it in."""
    group = typer.main.get_command(application())
    root = group.context_class(group, info_name="memtrace", terminal_width=110, max_content_width=110)
    return {
        name: (command, command.context_class(command, parent=root, info_name=name, **command.context_settings))
        for name, command in group.commands.items()
    }


def page():
    parts = [
        f"## {name}\n\n```text\n{command.get_help(context)}\n```\n" for name, (command, context) in commands().items()
    ]
    return "\n".join([INTRODUCTION, *parts])


if __name__ == "__main__":
    PAGE.write_text(page(), encoding="utf-8", newline="\n")
