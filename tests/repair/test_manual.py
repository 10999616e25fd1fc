"""The examples in docs/evaluation.md and docs/repair.md."""

import re
from pathlib import Path

import pytest

from memtrace_adapters.patches.applying import NAMES
from memtrace_plugin.repair.patch import read_patch
from memtrace_plugin.testing.model_server import ModelServer
from tests.adapters import scripted

DOCS = Path(__file__).parents[2] / "docs"


def save_example(page, language, name):
    text = re.search(rf"```{language}\n(.*?)```", (DOCS / page).read_text(encoding="utf-8"), re.DOTALL)[1]
    Path(name).write_text(text, encoding="utf-8")
    return name


@pytest.mark.slow
def test_the_app_on_real_mem0(cli, monkeypatch):
    save_example("evaluation.md", "python", "app.py")
    data = save_example("evaluation.md", "json", "data.json")
    with ModelServer(
        lambda request: scripted.extract_statements(request) or "I do not know.", dimensions=1536
    ) as server:
        monkeypatch.setenv("OPENAI_BASE_URL", server.url)
        monkeypatch.setenv("OPENAI_API_KEY", "unused")
        home, cat = cli("eval", data, "--function", "app.py:respond", "--json").rows
    assert (home["correct"], cat["correct"]) == (False, True)
    # The scripted embeddings share no word between the question and the fact.
    assert home["error_type"] == "retrieval"


def test_the_patch_and_the_table_of_names():
    assert {change.name for change in read_patch(Path(save_example("repair.md", "toml", "patch.toml"))).changes} < {
        *NAMES
    }
    page = (DOCS / "repair.md").read_text(encoding="utf-8")
    assert [name for name in NAMES if f"`{name}`" not in page] == []
