import json
from operator import attrgetter
from pathlib import Path

import pytest

from tests.adapters.smartcomment.graphs import with_faults

pytestmark = pytest.mark.slow

APP = Path(__file__).with_name("annotated_app.py")
LOAD = """
    import json, sys
    from smartcomment.runtime import ExecNetwork

    for name in sys.argv[1:]:
        with open(name, encoding="utf-8") as file:
            print(json.dumps(ExecNetwork.import_graph(json.load(file)).export_graph()))
"""
GO_ON = """
    import json, sys
    from smartcomment import comment_graph, comment_op
    from smartcomment.runtime import ExecNetwork

    with open(sys.argv[1], encoding="utf-8") as file:
        loaded = ExecNetwork.import_graph(json.load(file))
    with comment_graph(graph=loaded):
        comment_op(inputs=["No idea."], outputs=["Keine Ahnung."], op_name="translate")
"""


@pytest.fixture
def python(host_python):
    return host_python("smartcomment")


def test_smartcomment_loads_an_export_and_the_tests_own_graphs(python, run_app, cli, tmp_path, monkeypatch):
    graph, _ = with_faults()
    cli("import", graph.save(tmp_path / "built.json"))
    cli("export", "--format", "smartcomment", "--out", "exported.json")
    built, exported = run_app(LOAD, "built.json", "exported.json", python=python, flag=False).rows
    assert built["data"] == graph.data

    before = cli("export").rows
    (tmp_path / "saved_again.json").write_text(json.dumps(exported), encoding="utf-8")
    monkeypatch.setenv("MEMTRACE_STORE", str(tmp_path / "second.db"))
    cli("import", "saved_again.json")
    assert sorted(map(str, cli("export").rows)) == sorted(map(str, before))


def shape(trace):
    def described(nodes):
        return [(node.id, node.kind, node.text, node.key) for node in nodes]

    fields = attrgetter("kind", "name", "scope", "experiment", "status", "attributes")
    return {
        step.id: (fields(step), described(trace.inputs(step)), described(trace.outputs(step)))
        for step in trace.find_steps()
    }


def test_annotated_code_is_recorded_as_its_saved_graph_would_be(
    python, run_app, cli, read_trace, tmp_path, monkeypatch
):
    run_app(APP, tmp_path, python=python)
    live = read_trace()
    (diagnosis,) = cli("diagnose", "last", "--scope", "ada", "--expected", "Berlin", "--json").rows
    blamed = live.step(diagnosis["operation"])
    assert (diagnosis["error_type"], blamed.name) == ("update", "overwrite")
    assert [node.text for node in live.outputs(blamed)] == ["Likes tea."]

    monkeypatch.setenv("MEMTRACE_STORE", str(tmp_path / "imported.db"))
    cli("import", "ada.json", "bo.json")
    assert shape(live) == shape(read_trace())


def test_the_apps_own_graph_is_the_same_with_the_flag_off(python, run_app, tmp_path):
    def saved(flag):
        run_app(APP, tmp_path, python=python, flag=flag)
        data = json.loads((tmp_path / "ada.json").read_text(encoding="utf-8"))["data"]
        fields = ("full_node_id", "value", "op_name", "source_full_node_id", "trigger_point", "metadata")
        return [[record.get(name) for name in fields] for records in data.values() for record in records]

    assert saved(flag=True) == saved(flag=False)


@pytest.mark.parametrize("traced_before", [True, False])
def test_a_loaded_graph_goes_on_from_its_earlier_records(python, run_app, read_trace, tmp_path, traced_before):
    run_app(APP, tmp_path, python=python, flag=traced_before)
    run_app(GO_ON, "ada.json", python=python)
    trace = read_trace()
    steps = [step for step in trace.find_steps() if step.scope == "ada"]
    assert [step.name for step in steps] == [*["extract", "overwrite"] * 2, "search", "reply", "reply", "translate"]
    assert trace.producer(steps[-1].inputs[0]).kind == "generate"
