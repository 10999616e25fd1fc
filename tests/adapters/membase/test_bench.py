import json
from pathlib import Path

import pytest

from memtrace_adapters.membase.bench import running
from memtrace_plugin.attribution.follow import Diagnoser
from tests.adapters.smartcomment.graphs import Graph, with_faults

LABELS = ["extraction", "update", "deletion", "retrieval", "response", "all", "judge"]


def missed_searches(labels):
    """The same missed search, annotated once with each label. Only RetrievalError is what the diagnosis will say."""
    graph = Graph("NaiveRAG", name="graph-rag")
    graph.store(
        graph.extract("D1:1", "Noor", "I live in Bergen.", ["Noor lives in Bergen"])[1], "a", "Noor lives in Bergen"
    )
    _, tea = graph.store(graph.extract("D1:2", "Noor", "I like tea.", ["Noor likes tea"])[1], "b", "Noor likes tea")
    for place, label in enumerate(labels):
        steps = graph.ask(f"q{place}", "Where does Noor live?", {tea: "Noor likes tea"}, "I don't know.", "Bergen")
        graph.annotate(
            f"q{place}", "Bergen", ["D1:1"], label, steps["search" if label == "RetrievalError" else "answer"]
        )
    return graph


@pytest.fixture
def dataset(tmp_path):
    with_faults(annotated=True)[0].save(tmp_path / "bench" / "mem0" / "locomo_locomo-1.json")
    missed_searches(["RetrievalError", "ResponseError", "ResponseError"]).save(tmp_path / "bench" / "rag" / "a.json")
    return tmp_path / "bench"


@pytest.fixture
def diagnosed(monkeypatch):
    """The cases that reach the diagnosis."""
    cases, diagnose = [], Diagnoser.diagnose

    def noting(self, case):
        cases.append(case)
        assert self._trace.store.database.run("SELECT * FROM memtrace_notes") == []
        return diagnose(self, case)

    monkeypatch.setattr(Diagnoser, "diagnose", noting)
    return cases


def figures(rows):
    names = ("cases", "type_accuracy", "operation_accuracy", "type_floor", "operation_floor")
    return {(row["setting"], row["system"], row["label"]): tuple(row[name] for name in names) for row in rows}


def test_scores_and_floors_by_system_and_label_in_both_settings(cli, dataset, diagnosed):
    scores = figures(cli("bench", dataset, "--json").rows)
    for setting in ("paper", "evidence"):
        assert [label for (shown, system, label) in scores if (shown, system) == (setting, "mem0")] == LABELS
        assert scores[setting, "mem0", "all"] == (5, 1, 1, 1 / 5, 1 / 5)
        assert scores[setting, "mem0", "judge"] == (1, 1, 1, None, None)
        assert scores[setting, "rag", "retrieval"] == (1, 1, 1, 0, 0)
        assert scores[setting, "rag", "response"] == (2, 0, 0, 1, 1)
        assert scores[setting, "all", "all"] == (8, 6 / 8, 6 / 8, 3 / 8, 3 / 8)
    assert [bool(case.evidence) for case in diagnosed] == [False] * 3 + [True] * 3 + [False] * 6 + [True] * 6


def test_the_table_and_the_papers_result_file(cli, dataset):
    table = cli("bench", dataset, "--split", "RAG", "--setting", "paper", "--out", "results").out
    assert [line.split()[:7] for line in table.splitlines() if " all " in line] == [
        ["rag", "all", "3", "33.3%", "66.7%", "33.3%", "66.7%"]
    ]
    (file,) = Path("results").iterdir()
    written, graph = json.loads(file.read_text(encoding="utf-8")), str(dataset / "rag" / "a.json")
    assert (file.name, written["split"], written["sampled_graph_paths"]) == ("rag-paper.json", "rag", [graph])
    cost = written["metrics"].pop("error_attribution_cost")
    assert list(cost) == ["average_input_tokens", "average_output_tokens", "average_minutes"]
    assert written["metrics"] == {
        "total_cases": 3,
        "error_type_prediction_accuracy": 1 / 3,
        "operation_identifier_prediction_accuracy": 1 / 3,
        "cases_by_graph": {graph: 3},
    }
    right, wrong, _ = written["results"]
    assert right["error_attribution_result"]["op_id"] == right["final_op_id"]
    assert (wrong["query_id"], wrong["error_attribution_result"]["error_type"]) == ("query:q1@1", "RetrievalError")
    assert (right["is_op_id_correct"], wrong["is_op_id_correct"], wrong["is_error_type_correct"]) == (
        True,
        False,
        False,
    )


def test_an_interrupted_run_goes_on_from_the_graphs_it_finished(cli, dataset, diagnosed, monkeypatch):
    run_graph = running.run_graph

    def interrupted(options, settings, file):
        if file.parent.name == "mem0":
            raise KeyboardInterrupt
        return run_graph(options, settings, file)

    with monkeypatch.context() as patch:
        patch.setattr(running, "run_graph", interrupted)
        assert cli("bench", dataset, "--setting", "paper", code=None).code != 0
    assert len(diagnosed) == 3
    resumed = cli("bench", dataset, "--setting", "paper", "--json")
    assert "1 of 2 graphs are done" in resumed.err
    assert (len(diagnosed), figures(resumed.rows)["paper", "all", "all"][0]) == (9, 8)

    missed_searches(["RetrievalError"]).save(dataset / "rag" / "a.json")
    assert figures(cli("bench", dataset, "--setting", "paper", "--json").rows)["paper", "all", "all"][0] == 6
    cli("bench", dataset / "rag", "--setting", "paper", "--again")
    assert len(diagnosed) == 11


def test_a_broken_graph_is_named_and_the_rest_is_scored(cli, dataset):
    cut = dataset / "mem0" / "locomo_locomo-1.json"
    cut.write_bytes(cut.read_bytes()[:5000])
    result = cli("bench", dataset, "--setting", "paper", "--json", code=3)
    assert f"{cut}: data.nodes[" in result.err
    assert {row["system"] for row in result.rows} == {"rag"}


def test_a_case_that_cannot_be_diagnosed_counts_as_wrong(cli, tmp_path):
    graph = missed_searches(["RetrievalError"] * 2)
    graph.data["annotations"][1]["golden_answers"] = "?"
    result = cli("bench", graph.save(tmp_path / "rag" / "a.json"), "--setting", "paper", "--json", code=3)
    assert "data.annotations[1] was not diagnosed" in result.err
    assert figures(result.rows)["paper", "rag", "all"][:3] == (2, 0.5, 0.5)


def test_with_no_folder_the_chosen_splits_are_asked_of_the_hub(cli, dataset, monkeypatch):
    asked = []

    def download(name, **options):
        asked.append((name, options))
        return dataset

    monkeypatch.setattr("huggingface_hub.snapshot_download", download)
    assert {row["system"] for row in cli("bench", "--split", "rag", "--setting", "paper", "--json").rows} == {"rag"}
    assert asked == [("zjunlp/MemTraceBench", {"repo_type": "dataset", "allow_patterns": ["rag/*.json"]})]
    monkeypatch.setattr("huggingface_hub.snapshot_download", lambda *_, **__: Path("missing").read_bytes())
    assert "could not be downloaded" in cli("bench", code=2).err


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        (["nowhere"], "nowhere does not exist"),
        (["."], "holds no graphs"),
        (["bench", "--split", "evermemos"], "holds no graphs"),
        (["bench", "--split", "zep"], "no split 'zep'"),
        (["bench", "--setting", "mine"], "no setting 'mine'"),
        (["bench", "--method", "explore"], "needs a model"),
        (["plain/graph.json"], "No graph has `data.annotations`"),
    ],
)
def test_bad_input(cli, dataset, tmp_path, arguments, words):
    with_faults()[0].save(tmp_path / "plain" / "graph.json")
    assert words in cli("bench", *arguments, code=2).err
