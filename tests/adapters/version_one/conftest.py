import json
from pathlib import Path

import pytest

from tests.adapters.views import View


@pytest.fixture(scope="module")
def staged(request, host_python, run_app, tmp_path_factory):
    """Plays scenes_X.py for test_X.py."""
    folder, scenes = (
        tmp_path_factory.mktemp("scenes"),
        request.path.with_name(request.path.name.replace("test", "scenes")),
    )
    python, stage = host_python("version-one"), Path(__file__).with_name("stage.py")
    run_app(stage, scenes, python=python, cwd=folder, env={"MEMTRACE_STORE": folder / "trace.db"})
    return folder


@pytest.fixture
def scene(request, staged, read_trace):
    """What the scene with this test's name recorded and returned."""
    name = request.node.name.removeprefix("test_")
    outcome = json.loads((staged / "results.json").read_text(encoding="utf-8"))[name]
    assert "raised" not in outcome, outcome["raised"]
    return View(read_trace(staged / "trace.db"), name, outcome["returned"])
