"""The judge's, the rewriter's and the summariser's prompts, which live in `templates/`."""

from functools import cache

from jinja2 import Environment, PackageLoader

from memtrace_plugin.attribution.model.prompts import as_data


def request(name: str, /, **values: object) -> list[dict[str, str]]:
    return [{"role": "user", "content": _environment().get_template(f"{name}.jinja").render(values).strip()}]


@cache
def _environment() -> Environment:
    environment = Environment(loader=PackageLoader(__package__), trim_blocks=True)
    environment.filters["data"] = as_data
    return environment
