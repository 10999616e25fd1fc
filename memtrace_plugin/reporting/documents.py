"""A report as HTML, Markdown or JSON. Trace text stays text in each."""

import re
from functools import cache
from pathlib import Path

from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import Markup

from memtrace_plugin.errors import InputError
from memtrace_plugin.reporting.report import Report
from memtrace_plugin.terminal import counted, plain

_FORMATS = {".html": "html", ".htm": "html", ".md": "md", ".markdown": "md", ".json": "json"}
# Markup, entities and maths, and what makes a bare address into a link.
_MARKDOWN = re.compile(r"[\\`*_\[\]<>#|~&$@]|:(?=//)|(?<=www)\.|^[-+=]|(?<=^\d)[.)]")


def format_of(path: Path) -> str:
    if path.suffix.lower() not in _FORMATS:
        raise InputError(f"Cannot tell the format of {path.name}: end its name in .html, .md or .json.")
    return _FORMATS[path.suffix.lower()]


def render(report: Report, format_: str) -> str:
    if format_ == "json":
        return report.model_dump_json(indent=2) + "\n"
    return _environment(format_).get_template(f"report.{format_}.jinja").render(dict(report))


def _printable(value: object) -> object:
    return plain(value) if type(value) is str else value


def _markdown_text(value: object) -> str:
    if isinstance(value, Markup):
        return value
    return _MARKDOWN.sub(r"\\\g<0>", str(_printable(" ".join(str(value).split()))))


def _markdown_code(line: str) -> Markup:
    fence = "`" * (1 + max(map(len, re.findall("`+", line)), default=0))
    return Markup(f"{fence} {_printable(' '.join(line.splitlines()))} {fence}")


@cache
def _environment(format_: str) -> Environment:
    environment = Environment(
        loader=PackageLoader(__package__),
        autoescape=format_ == "html",
        finalize=_printable if format_ == "html" else _markdown_text,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        keep_trailing_newline=True,
    )
    environment.filters.update(counted=counted, code=_markdown_code)
    return environment
