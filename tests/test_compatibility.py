"""What a release has promised: its public surface, and that its stores open in every later one.

Nothing in tests/released/ is changed or removed: surface.json gains new names, and a new format adds a store.
"""

import inspect
import json
import shutil
from importlib import import_module
from pathlib import Path

import pytest

import memtrace_plugin
from memtrace_plugin.attribution.diagnosis import Diagnosis
from memtrace_plugin.graph.kinds import FORMAT
from memtrace_plugin.recording.handles import Operation
from tests import reference

RELEASED = Path(__file__).with_name("released")
VIEWS = ["answers", "case", "graph", "labels", "records", "surveys"]
OPERATION_CALLS = ["fail", "output", "read", "retire", "skip", "use"]


def parameters(function):
    """A positional parameter's place is part of the promise, and so is having a default."""
    return [
        f"{'*' if each.kind is each.KEYWORD_ONLY else place}:{each.name}{'' if each.default is each.empty else '='}"
        for place, each in enumerate(inspect.signature(function).parameters.values())
    ]


def surface():
    found = {f"memtrace_plugin.{name}": parameters(getattr(memtrace_plugin, name)) for name in memtrace_plugin.__all__}
    found |= {f"Operation.{name}": parameters(getattr(Operation, name)) for name in OPERATION_CALLS}
    for name, (command, _) in reference.commands().items():
        found[f"memtrace {name}"] = [
            f"{each.opts[0] if each.param_type_name == 'option' else place}{'' if each.required else '?'}"
            for place, each in enumerate(command.params)
        ]
    routers = [import_module(f"memtrace_studio.viewer.{name}").router for name in VIEWS]
    found["viewer"] = [
        f"{method} {route.path}" for router in routers for route in router.routes for method in route.methods
    ]
    schema = Diagnosis.model_json_schema()
    return found | {name: list(model["properties"]) for name, model in {"Diagnosis": schema, **schema["$defs"]}.items()}


def test_the_public_surface_is_the_released_one():
    released = json.loads((RELEASED / "surface.json").read_text(encoding="utf-8"))
    assert {name: sorted(parts) for name, parts in surface().items()} == {
        name: sorted(parts) for name, parts in released.items()
    }


@pytest.mark.parametrize("number", range(1, FORMAT + 1))
def test_a_released_store_opens_whole(cli, store_path, number):
    store_path.parent.mkdir()
    shutil.copy(RELEASED / f"format-{number}.db", store_path)
    exported = RELEASED / f"format-{number}.jsonl"
    records = [json.loads(line) for line in exported.read_text(encoding="utf-8").splitlines()]
    assert {record["type"] for record in records} == {"header", "variable", "operation", "diagnosis", "label", "gap"}
    assert cli("export").rows[1:] == records[1:]
    assert "nothing new" in cli("import", exported).out

    (stored,) = [record for record in records if record["type"] == "diagnosis"]
    assert Diagnosis.model_validate(stored).error_type == "update"
    (again,) = cli("diagnose", stored["answer"], "--expected", stored["expected"], "--json").rows
    assert again["operation"] == stored["operation"]
    assert "app.py" in cli("doctor").out
    cli("report", "--out", "report.md")
    assert stored["question"].rstrip("?") in Path("report.md").read_text(encoding="utf-8")
