import pytest
from hypothesis import given
from hypothesis import strategies as st

from memtrace_plugin.attribution.diffs import diff
from tests.attribution.model.agent import LIVES, MOVED, Agent


@pytest.fixture
def agent(recorded):
    agent = Agent()
    agent.home = agent.update(agent.remember("I live in Paris.", "Ada lives in Paris.", "home"), MOVED, LIVES)
    return agent


def outline(rows):
    return [(row["change"], [cause["text"] for cause in row["causes"]], row["live"]) for row in rows]


def test_each_version_has_its_diff_and_its_cause(agent, cli):
    rows = cli("history", "home", "--json").rows
    assert outline(rows) == [("added", ["I live in Paris."], False), ("updated", [MOVED], True)]
    assert [(span["change"], span["text"]) for span in rows[1]["diff"] if span["change"] != "kept"] == [
        ("removed", "Paris"),
        ("added", "Berlin"),
    ]
    lines = [line.strip() for line in cli("history", agent.home.id).out.splitlines()]
    assert lines.index("- Ada lives in Paris.") + 1 == lines.index(f"+ {LIVES}")


def test_a_deletion_ends_it_and_a_new_write_begins_it_again(agent, cli):
    agent.delete(agent.home, "Forget where I live.")
    assert outline(cli("history", "home", "--json").rows)[1:] == [
        ("updated", [MOVED], False),
        ("removed", ["Forget where I live."], False),
    ]
    agent.remember("I live in Lisbon.", "Ada lives in Lisbon.", "home")
    assert outline(cli("history", "home", "--json", "--last", "1").rows) == [("added", ["I live in Lisbon."], True)]


def test_a_failed_change_is_listed_and_leaves_the_memory_live(agent, cli):
    with agent.step("delete", agent.home) as step:
        step.fail("disk full")
    rows = cli("history", "home", "--json").rows
    assert [(row["change"], row["live"]) for row in rows[1:]] == [("updated", True), ("failed", False)]
    assert "disk full" in cli("history", "home").out


def test_a_memory_from_before_tracing_is_found_and_not_added(agent, cli):
    with agent.step("update", agent.hear("I sold the car.")) as step:
        step.read("car", "Ada has a car.")
        step.output("memory", "Ada has no car.", key="car")
    assert [row["change"] for row in cli("history", "car", "--json").rows] == ["found", "updated"]


def test_a_period_keeps_its_own_changes(agent, cli):
    assert [row["change"] for row in cli("history", "home", "--json", "--since", "2024-03-03").rows] == ["updated"]
    assert "did not change" in cli("history", "home", "--since", "2025-01-01").err


def test_one_key_of_two_people_needs_a_scope(agent, cli):
    Agent("bob").remember("I live in Rome.", "Bob lives in Rome.", "home")
    assert "more than one" in cli("history", "home", code=2).err
    assert "Ada" not in cli("history", "home", "--scope", "bob").out


words = st.text("ab 柏林.,", max_size=30)


@given(words, words)
def test_a_diff_spells_out_both_texts(before, after):
    spans = diff(before, after)
    assert "".join(span.text for span in spans if span.change != "added") == before
    assert "".join(span.text for span in spans if span.change != "removed") == after
