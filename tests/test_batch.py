"""`--scheduler` gives what a local run gives, even when a worker dies."""

import json
import os
from pathlib import Path

import pytest

import memtrace_plugin as memtrace
from memtrace_plugin.store import notes
from tests.adapters.smartcomment.graphs import with_faults
from tests.repair.people import FUNCTION, dataset, person
from tests.stories import ask, remember

pytestmark = pytest.mark.slow

CITIES = ["Berlin", "Lisbon", "Oslo", "Madrid", "Vienna", "Dublin"]


@pytest.mark.skipif(os.name != "posix", reason="needs signals")
def test_diagnose_on_a_cluster_that_loses_a_worker(any_store, recorded, cli, cluster):
    cases = []
    for number, city in enumerate(CITIES):
        scope, memory = f"user-{number}", f"Lives in {city}" if number % 2 else "Likes boxes"
        remember(f"I moved to {city} last week.", memory, key="home", scope=scope)
        _, answer = ask("Where do I live?", {}, "I do not know.", scope=scope)
        cases.append(json.dumps({"case": city, "answer": answer.id, "expected": city}))
    Path("cases.jsonl").write_text("\n".join(cases), encoding="utf-8")

    with cluster.losing_a_worker():
        spread = cli("diagnose", "--cases", "cases.jsonl", "--json", "--scheduler", cluster.address).rows
    assert [row["error_type"] for row in spread] == ["extraction", "retrieval"] * 3
    assert len(notes.diagnoses(recorded.trace().store)) == len(CITIES)
    assert spread == cli("diagnose", "--cases", "cases.jsonl", "--json").rows


def test_an_address_that_is_no_scheduler(recorded, cli):
    ask("Where do I live?", {}, "I do not know.")
    memtrace.expect("Oslo", correct=False)
    refused = cli("diagnose", "--failed", "--scheduler", "nonsense://", code=2)
    assert "No Dask scheduler answers at" in refused.err


@pytest.mark.skipif(os.name != "posix", reason="needs signals")
def test_eval_and_bench_on_a_cluster(cli, cluster):
    people = dataset(*(person(name, "city", "sister") for name in ("ada", "bo", "cy")))
    Path("bench/mem0").mkdir(parents=True)
    for name in ("one", "two"):
        with_faults(annotated=True, name=name)[0].save(Path("bench/mem0", f"{name}.json"))

    def results(experiment, *where):
        answers = cli("eval", people, *FUNCTION, "--json", "--experiment", experiment, *where).rows
        scores = cli("bench", "bench", "--json", "--again", *where).rows
        judged = [[row.get(name) for name in ("case", "given", "correct", "error_type")] for row in answers]
        return judged, [{**row, "seconds": None} for row in scores]

    with cluster.losing_a_worker():
        judged, scores = results("spread", "--scheduler", cluster.address)
    assert len(judged) >= 6
    assert scores
    assert (judged, scores) == results("local")
