import csv
from pathlib import Path

import pytest

import memtrace_plugin as memtrace
from tests.repair.chats import exchange, recall, remember


@pytest.fixture
def experiments(recorded, cli):
    """`narrow` misses the city; `wide` finds it, and gets the dog wrong."""
    for name in ("narrow", "wide"):
        with memtrace.context(experiment=name):
            home, dog = remember("ada", "I live in Berlin."), remember("ada", "My dog is called Rex.")
            wide = name == "wide"
            city = recall("ada", "Where do I live?", [dog, home] if wide else [dog], "Berlin." if wide else "Paris.")
            memtrace.expect("Berlin", city, correct=wide, case="city", category="=places")
            pet = recall("ada", "What is my dog called?", [dog], "Max." if wide else "Rex.")
            memtrace.expect("Rex", pet, correct=not wide, case="dog", category="pets")
            memtrace.expect("Rex", recall("ada", "Who is my pet?", [dog], "Rex."), correct=True, category="pets")
            memtrace.expect("unknown", exchange("ada", "Who is my cat?", "Tom."), correct=wide, category="adversarial")
    with memtrace.context(experiment="wide"):
        memtrace.expect("Berlin", exchange("ada", "Only asked here?", "Berlin."), correct=True)
    cli("diagnose", "--failed")


def test_accuracy_and_errors_by_category(experiments, cli):
    result = cli("compare", "narrow", "wide", "--json")
    rows = {(row["category"], row["experiment"]): row for row in result.rows if row["type"] == "accuracy"}
    assert {key: (row["right"], row["questions"]) for key, row in rows.items()} == {
        ("=places", "narrow"): (0, 1),
        ("=places", "wide"): (1, 1),
        ("pets", "narrow"): (2, 2),
        ("pets", "wide"): (1, 2),
        ("all", "narrow"): (2, 3),
        ("all", "wide"): (2, 3),
        ("unanswerable", "narrow"): (0, 1),
        ("unanswerable", "wide"): (1, 1),
    }
    assert (rows["all", "narrow"]["retrieval"], rows["all", "wide"]["response"]) == (1, 1)
    changes = [(row["type"], row["case"], row["error_type"]) for row in result.rows if row["type"] != "accuracy"]
    assert changes == [("fixed", "city", "retrieval"), ("broken", "dog", "response")]
    assert "Left out: 1 question that wide has" in result.err


def test_the_table_and_its_csv(experiments, cli):
    shown = cli("compare", "--csv", "table.csv").out
    assert "66.7% (2/3; 20.8 to 93.8)" in shown and "Unanswerable questions, not counted above" in shown
    with Path("table.csv").open(encoding="utf-8-sig", newline="") as file:
        rows = list(csv.DictReader(file))
    assert rows[0]["category"] == "'=places"
    assert (rows[3]["category"], rows[3]["gain"], rows[3]["broken"]) == ("pets", "-50.0", "1")


def test_where_two_answers_part(experiments, cli):
    (row,) = cli("compare", "--case", "where do I live", "--json").rows
    (parting,) = row["partings"]
    assert (row["right"]["experiment"], row["wrong"]["experiment"]) == ("wide", "narrow")
    assert (parting["error_type"], parting["instead"]["name"]) == ("retrieval", "search")
    assert "Berlin" in parting["instead"]["after"]["text"]
    assert "LOST IT: search" in cli("compare", "--case", "city").out


def test_people_who_are_asked_the_same_stay_apart(recorded, cli):
    for name in ("old", "new"):
        for scope in ("ada", "bo"):
            with memtrace.context(experiment=name):
                memtrace.expect("Yes", exchange(scope, "Am I vegan?", "?"), correct=(name, scope) == ("new", "ada"))
    assert [(row["right"], row["questions"]) for row in cli("compare", "--json").rows[:2]] == [(0, 2), (1, 2)]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (
            ("narrow", "huge"),
            "No experiment called 'huge' has a judged answer: the trace has verdicts for narrow, wide",
        ),
        (("narrow",), "takes two experiments"),
        (("--case", "nothing"), "is no question that these experiments share"),
        (("--case", "Who is my pet?"), "has no right and wrong answer"),
    ],
)
def test_bad_input(experiments, cli, arguments, message):
    assert message in cli("compare", *arguments, code=2).err
