"""The docs say what the code does."""

import re
import shlex

import pytest

from memtrace_plugin import plugins
from tests import reference
from tests.environments import ROOT

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
SOURCES = [path for folder in ("memtrace_plugin", "adapters", "studio_ext") for path in (ROOT / folder).rglob("*.py")]
each_page = pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)


def blocks(page, language):
    return re.findall(rf"^```(?:{language})\n(.*?)^```", page.read_text(encoding="utf-8"), re.MULTILINE | re.DOTALL)


def test_the_command_reference_is_current():
    assert reference.PAGE.read_text(encoding="utf-8") == reference.page(), "run `python dev.py reference`"


def test_the_python_examples_run_and_print_what_the_page_says(run_app):
    page = ROOT / "docs" / "python.md"
    assert run_app("\n".join(blocks(page, "python")), flag=False).out == "".join(blocks(page, "text"))


def test_every_command_line_in_the_docs_parses():
    commands = reference.commands()
    scripts = [block.replace("\\\n", " ") for page in PAGES for block in blocks(page, "sh|bash|console|shell")]
    lines = [
        line
        for script in scripts
        for line in re.findall(r"^(?:\$ )?(?:\w+=\S+ )*memtrace ([^|>\n]*)", script, re.MULTILINE)
    ]
    assert len(lines) > 20
    for line in lines:
        name, *arguments = shlex.split(line, comments=True)
        command, context = commands[name]
        command.make_parser(context).parse_args(arguments)


def test_every_setting_is_on_the_settings_page():
    named = {name for path in SOURCES for name in re.findall(r'"(MEMTRACE\w*)"', path.read_text(encoding="utf-8"))}
    named |= {entry.name for group in ("listeners", "publishers") for entry in plugins.registered(group)}
    listed = set(re.findall(r"`(MEMTRACE\w*)", (ROOT / "docs" / "settings.md").read_text(encoding="utf-8")))
    assert named == listed


@each_page
def test_links_lead_somewhere(page):
    for target, anchor in re.findall(r"\]\((?!https?:)([^)#\s]*)(?:#([^)]+))?\)", page.read_text(encoding="utf-8")):
        linked = page.parent / target if target else page
        assert linked.exists(), target
        if anchor:
            headings = re.findall(r"^#+ (.*)", linked.read_text(encoding="utf-8"), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings]


def test_the_readme_lists_every_page():
    readme = PAGES[0].read_text(encoding="utf-8")
    assert [page.name for page in PAGES[1:] if f"(docs/{page.name})" not in readme] == []
