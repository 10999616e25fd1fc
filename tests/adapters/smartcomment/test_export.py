import json

import memtrace_plugin as memtrace
from tests.adapters.smartcomment.graphs import with_faults


def test_export_then_import_gives_the_same_records(recorded, cli, tmp_path, monkeypatch):
    said = memtrace.variable("message", "It's 'Berlin',\n柏林", scope="ada", speaker="Ada")
    memtrace.variable("other", "", id="???")
    with memtrace.operation("add", inputs=[said]) as add:
        home = add.output("memory", "Ada lives in Berlin", key="home")
    with memtrace.operation("extract", inputs=[said]) as extract:
        extract.fail("rate limited")
    with memtrace.operation("delete", inputs=[home]), memtrace.operation("other"):
        pass
    cli("import", with_faults(annotated=True)[0].save(tmp_path / "membase.json"))
    before = cli("export").rows

    cli("export", "--format", "smartcomment", "--out", "graph.json")
    monkeypatch.setenv("MEMTRACE_STORE", str(tmp_path / "second.db"))
    cli("import", "graph.json")

    def in_order(rows):
        return sorted(rows, key=lambda row: (row["type"], row.get("id", "")))

    assert in_order(cli("export").rows) == in_order(before)


def test_an_export_uses_membases_categories(cli, tmp_path):
    graph, truth = with_faults()
    cli("import", graph.save(tmp_path / "membase.json"))
    exported = json.loads(cli("export", "--format", "smartcomment").out)
    assert (exported["user_id"], exported["project_id"]) == ("noor", "Mem0")
    categories = {op["op_id"]: op["category"] for op in exported["data"]["operations"]}
    assert [categories[operation] for _, operation in truth.values()] == [
        "extraction", "update", "update", "retrieval", "evaluation", "evaluation",
    ]  # fmt: skip
    memories = [node["value"] for node in exported["data"]["nodes"] if node["category"] == "memory_entry"]
    assert "Pavel is allergic to walnuts" in memories
