import json

import pytest

from tests.adapters.smartcomment.graphs import Graph, with_faults


@pytest.fixture
def refusal(cli, read_trace, tmp_path):
    def refuse(content):
        (tmp_path / "bad.json").write_bytes(content if isinstance(content, bytes) else json.dumps(content).encode())
        message = cli("import", "bad.json", code=2).err
        assert message.startswith("bad.json") and message.count("\n") == 1
        assert read_trace().find_nodes() == []
        return message

    return refuse


@pytest.mark.parametrize("where", ["nodes", "edges", "operations"])
def test_a_cut_off_file_names_the_record(refusal, where):
    whole = with_faults()[0].whole()
    text = json.dumps(whole)
    cut = text[: text.index(json.dumps(whole["data"][where][3])) + 50]
    assert f"data.{where}[3] is cut off" in refusal(cut.encode())


def test_a_file_cut_anywhere_is_refused(refusal):
    graph = Graph()
    graph.extract("D1:1", "Noor", "柏林", ["柏林"])
    content = json.dumps(graph.whole(), ensure_ascii=False).encode()
    for end in (*range(20, len(content), 331), content.index("柏".encode()) + 1, len(content) - 1):
        assert "cut off" in refusal(content[:end])


@pytest.mark.parametrize(
    ("content", "words"),
    [
        (b'{"name": "left-pad", "version": "1.0.0"}', "known format"),
        (b'{"graph_id": "g", "nodes": [], "links": []}', "is not a smartcomment graph"),
        (b'{"graph_id": "g", "data": {"nodes": [], "edges": [], "operations": []}} {}', "more text follows"),
        (b'{"graph_id": "g", "data": {"nodes": [{"name": nope, "value": "and much more text"}]}}', "data.nodes[0]"),
        (b'{"graph_id": "g", "data": {"nodes": [{"value": "caf\xe9"}]}}', "not UTF-8"),
        (b'{"graph_id": "g", "metadata": ' + b"[" * 100_000, "nested too deep"),
    ],
    ids=["foreign", "another graph", "two documents", "not JSON", "Latin-1", "deep"],
)
def test_what_is_not_a_graph(refusal, content, words):
    assert words in refusal(content)


@pytest.mark.parametrize(
    ("where", "change", "words"),
    [
        ("edges", {"source_full_node_id": "ghost@1"}, "data.edges[2] names the node 'ghost@1', which is not in"),
        ("edges", {"op_id": "op-ghost"}, "data.edges[2] names the operation 'op-ghost'"),
        ("edges", {"target_full_node_id": None}, "data.edges[2] has no `target_full_node_id`"),
        ("nodes", {"value": 7}, "data.nodes[2] has a `value` that is not text"),
        ("nodes", {"metadata": 7}, "data.nodes[2] has a `metadata` that is not an object"),
        ("nodes", {"full_node_id": "D1:1@1"}, "data.nodes[2] repeats the node 'D1:1@1'"),
        ("annotations", {"query_id": "query:ghost@1"}, "data.annotations[2] names 'query:ghost@1'"),
        ("annotations", {"final_error_type": "Typo"}, "data.annotations[2] has the label 'Typo'"),
        ("annotations", {"final_op_id": "x" * 2000}, "data.annotations[2] is not valid"),
        ("annotations", {"golden_answers": None}, "data.annotations[2] is not valid"),
    ],
)
def test_a_broken_record_is_named(refusal, where, change, words):
    whole = with_faults(annotated=True)[0].whole()
    whole["data"][where][2] |= change
    assert words in refusal(whole)


@pytest.mark.parametrize("length", [1, 2, 5])
def test_a_cycle_names_the_edge_that_closes_it(refusal, length):
    graph = Graph()
    nodes = [graph.node("'text'", name=f"n{place}") for place in range(length)]
    for place, node in enumerate(nodes):
        graph.link(graph.op("step", "operation"), [node], [nodes[(place + 1) % length]])
    assert f"data.edges[{length - 1}], from 'n{length - 1}@1' to 'n0@1', closes a cycle" in refusal(graph.whole())


def test_a_value_that_comes_round_again_is_no_cycle(cli, tmp_path):
    graph = Graph()
    for before, after in ["ab", "bc", "cb", "bd"]:
        graph.link(graph.op("rewrite", "operation"), [graph.node(repr(before))], [graph.node(repr(after))])
    (row,) = cli("import", graph.save(tmp_path / "graph.json"), "--json").rows
    assert (row["variables"], row["operations"]) == (5, 4)
