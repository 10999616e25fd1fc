"""The guide's example conforms, and the suite notices each way of breaking it."""

import os
import re
import runpy
import tomllib
from dataclasses import replace

import pytest

from memtrace_adapters.conformance import CHECKS, Subject, play
from memtrace_adapters.conformance.playing import Played
from tests.environments import ROOT

pytestmark = pytest.mark.slow

GUIDE = (ROOT / "docs" / "writing-an-adapter.md").read_text(encoding="utf-8")


def install_example(folder, monkeypatch, *edits):
    for name, source in re.findall(r"```python\n# (\S+)\n(.*?)```", GUIDE, re.DOTALL):
        for before, after in edits if name == "jotter_adapter.py" else ():
            assert before in source
            source = source.replace(before, after)
        (folder / name).write_text(source, encoding="utf-8")
    groups = tomllib.loads(re.search(r"```toml\n(.*?)```", GUIDE, re.DOTALL)[1])["project"]["entry-points"]
    ((group, entries),) = groups.items()
    metadata = folder / "jotter_adapter-1.0.dist-info"
    metadata.mkdir()
    (metadata / "METADATA").write_text("Name: jotter-adapter\nVersion: 1.0\n", encoding="utf-8")
    (metadata / "entry_points.txt").write_text(f"[{group}]\njotter = {entries['jotter']}\n", encoding="utf-8")
    monkeypatch.setenv("PYTHONPATH", os.fspath(folder))
    return runpy.run_path(folder / "test_jotter.py")


def failing(played: Played):
    names = set()
    for check in CHECKS:
        try:
            check(played)
        except AssertionError:
            names.add(check.__name__)
    return names


def test_the_example_conforms(tmp_path, monkeypatch):
    install_example(tmp_path, monkeypatch)["test_jotter"](tmp_path)


def test_a_careless_adapter_does_not(tmp_path, monkeypatch):
    example = install_example(
        tmp_path,
        monkeypatch,
        # The key of a write is not that of its hits; a message is recorded twice, once as another user's.
        ("key=(yield))", "key=fact)\n        yield"),
        ("inputs=messages(text, scope=user)", 'inputs=[memtrace.variable("message", text, scope="ben") for _ in "ab"]'),
        # It makes the system raise, and files a failure under the wrong user.
        ("def install(module):", "def install(module):\n    module.Jotter.remember = noisy(module.Jotter.remember)"),
        ("def store(", "def noisy(method):\n    return lambda *given: method(*given) or 1 / 0\n\n\ndef store("),
        (", scope=user) as op:\n        for fact", ', scope="ada") as op:\n        for fact'),
    )
    subject = Subject(tmp_path / "app.py", {"miss": ("retrieval", "jotter.store")}, model=example["extractor"])
    played = play(subject, tmp_path)

    assert failing(played) == {check.__name__ for check in CHECKS} - {"app_remembers", "graph_is_valid"}
    forgetful = replace(played.untraced, results=dict.fromkeys(played.untraced.results))
    assert {"app_remembers", "graph_is_valid"} <= failing(
        replace(played, untraced=forgetful, store=tmp_path / "none.db")
    )
