"""MEMTRACE_PATCH on MemBase's stock scripts, which need a checkout named by MEMTRACE_TEST_MEMBASE."""

import os
from pathlib import Path

import pytest

from memtrace_plugin.repair.applied import applications
from memtrace_plugin.repair.patch import Patch, Prompt, Setting, version
from memtrace_plugin.repair.patch_text import as_toml
from memtrace_plugin.testing.model_server import ModelServer
from tests.adapters.membase import story
from tests.adapters.membase.stock import Stock

CHECKOUT = (named := os.environ.get("MEMTRACE_TEST_MEMBASE")) and Path(named).absolute()
pytestmark = [pytest.mark.slow, pytest.mark.skipif(not CHECKOUT, reason="MEMTRACE_TEST_MEMBASE names no checkout")]


@pytest.mark.parametrize(
    ("layer", "names"),
    [
        ("Long-Context", {"LongContextConfig(context_window=)", "EvaluationRunnerConfig(prompt_template=)"}),
        ("Mem0", {"SearchRunnerConfig(top_k=)", "MemoryConfig(custom_fact_extraction_prompt=)"}),
    ],
)
def test_what_the_trace_names_a_patch_can_change(layer, names, host_python, read_trace, tmp_path, monkeypatch):
    def levers(experiment):
        """Each setting's value and each prompt's text, by name."""
        trace, found = read_trace(), {}
        for step in trace.find_steps():
            if step.experiment == experiment:
                found |= {
                    name: step.attributes.get(limit) for limit, name in step.attributes.get("settings", {}).items()
                }
                found |= {
                    node.attributes.get("setting"): node.text for node in trace.inputs(step) if node.kind == "template"
                }
        return {name: found[name] for name in names}

    with ModelServer(story.respond, story.embed) as server:
        monkeypatch.setenv("MEMTRACE_EXPERIMENT", "before")
        Stock(CHECKOUT, host_python("membase"), server.url, layer, tmp_path / "before").all_stages()
        before = levers("before")
        after = {name: f"Mind the details. {old}" if isinstance(old, str) else 2 * old for name, old in before.items()}
        changes = (
            Prompt(name, new, version(before[name])) if isinstance(new, str) else Setting(name, new)
            for name, new in after.items()
        )
        Path("patch.toml").write_text(as_toml(Patch(tuple(changes))), encoding="utf-8")
        monkeypatch.setenv("MEMTRACE_PATCH", str(tmp_path / "patch.toml"))
        monkeypatch.setenv("MEMTRACE_EXPERIMENT", "after")
        patched = Stock(CHECKOUT, host_python("membase"), server.url, layer, tmp_path / "after")
        patched.run(*patched.construction())
        patched.run(*patched.search())
        # The search stage names its results after the top-k that it used.
        (patched.results,) = patched.saved.glob("*.json")
        patched.run(*patched.evaluation())
    assert levers("after") == after
    assert "Mind the details." in str(server.requests)
    assert {step.attributes["patch"]["name"] for step in applications(read_trace())} == names
