"""What is posted under an answer in Studio: a diagnosis with its picture, or a finding of `check`."""

from base64 import b64encode

from jinja2 import Environment, PackageLoader, StrictUndefined

from memtrace_plugin.attribution.checks.api import RULES
from memtrace_plugin.attribution.checks.finding import Finding
from memtrace_plugin.attribution.diagnosis import Diagnosis
from memtrace_plugin.graph.view import Step
from memtrace_plugin.terminal import one_line
from memtrace_studio import markdown, story
from memtrace_studio.client import Json

_MOST_PATHS = 3

_LOADER = PackageLoader("memtrace_studio")
# Every value that a template prints goes through `finalize`, so none can be forgotten.
_MARKDOWN = Environment(
    loader=_LOADER,
    undefined=StrictUndefined,
    trim_blocks=True,
    finalize=lambda value: markdown.inline(one_line(value, 600)),
)
_MARKDOWN.filters |= {"day": story.day, "percent": story.percent, "short": one_line}
_MARKDOWN.globals["relation"] = story.relation
_SVG = Environment(loader=_LOADER, undefined=StrictUndefined, autoescape=True)
# Unlike Markdown, XML has characters that no document may hold.
_SVG.filters["short"] = lambda text, width: "".join(filter(str.isprintable, one_line(text, width)))


def of_diagnosis(diagnosis: Diagnosis) -> list[Json]:
    rows = [(path, story.stages(diagnosis, path)) for path in story.paths(diagnosis)[:_MOST_PATHS]]
    return [
        _text("verdict.md", diagnosis=diagnosis, headline=story.HEADLINES[diagnosis.error_type]),
        *(_picture(stages) for _, stages in rows[:1]),
        _text("details.md", diagnosis=diagnosis, rows=rows),
    ]


def of_finding(finding: Finding, step: Step) -> list[Json]:
    """For one of its repeats. The message and the evidence are the latest one's, which may be another person's."""
    return [_text("finding.md", finding=finding, step=step, title=RULES[finding.rule].title)]


def _text(template: str, **values: object) -> Json:
    return {"type": "text", "text": _MARKDOWN.get_template(template).render(values)}


def _picture(stages: list[story.Stage]) -> Json:
    drawing = _SVG.get_template("path.svg").render(stages=stages)
    source = {"type": "base64", "media_type": "image/svg+xml", "data": b64encode(drawing.encode()).decode()}
    return {"type": "image", "source": source}
