"""A diagnosis in a notebook."""

from functools import cache

from jinja2 import Environment, PackageLoader, StrictUndefined, Template

from memtrace_plugin.attribution.diagnosis import Diagnosis
from memtrace_plugin.reporting.diagnosis_words import drawn_paths, headline, replay_lines, rows, sides
from memtrace_plugin.terminal import plain, when


def render(diagnosis: Diagnosis) -> str:
    return _template().render(diagnosis=diagnosis, paths=drawn_paths(diagnosis))


@cache
def _template() -> Template:
    environment = Environment(
        loader=PackageLoader(__package__),
        autoescape=True,
        finalize=plain,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters.update(headline=headline, rows=rows, sides=sides, replay_lines=replay_lines, when=when)
    return environment.get_template("diagnosis.html.jinja")
