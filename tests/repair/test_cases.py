import csv
from pathlib import Path

import pytest

from memtrace_plugin.repair.corrections import corrected_to
from tests.repair.chats import exchange, recall, remember


@pytest.mark.parametrize(
    ("message", "expected"),
    [
        ("No, I told you I moved to Berlin.", "I moved to Berlin"),
        ("no i live in berlin", "i live in berlin"),
        ("That's wrong. I live in Berlin, not Paris. Please remember that.", "I live in Berlin"),
        ("Nope! Not Paris, Berlin.", "Berlin"),
        ("You forgot that I'm allergic to peanuts!", "I'm allergic to peanuts"),
        ("I’ve already told you: Berlin", "Berlin"),
        ("不对，我告诉过你我住在柏林，不是巴黎。", "我住在柏林"),
        ("That is not right.", ""),
        ("Wrong. Where did you get that?", ""),
        ("No, thanks.", None),
        ("No problem, what is next?", None),
        ("No, I meant the other file.", None),
        ("Nobody told me.", None),
        ("Wrong turns happen.", None),
        ("Actually I moved to Berlin today.", None),
        ("My boss said that's wrong.", None),
        ("不错，谢谢。", None),
    ],
)
def test_what_counts_as_a_correction(message, expected):
    assert corrected_to(message, "You live in Paris.") == expected


def test_a_no_that_answers_the_agents_question_is_none():
    assert corrected_to("No, I live in Berlin.", "Do you live in Paris?") is None


def test_from_a_correction_to_a_diagnosis(recorded, cli):
    remember("ada", "I moved to Berlin.", kept=False)
    wrong = recall("ada", "Where do I live?", [remember("ada", "I live in Paris.")], "=You live in Paris.")
    exchange("bo", "No, I told you I like tea.", "Sorry.")
    exchange("ada", "No, I told you I moved to Berlin.", "Sorry.")
    exchange("ada", "What time is it?", "Noon.")

    (row,) = cli("cases", "--out", "cases.csv", "--json").rows
    assert (row["answer"], row["question"], row["expected"]) == (wrong.id, "Where do I live?", "I moved to Berlin")
    with Path("cases.csv").open(encoding="utf-8-sig", newline="") as file:
        assert next(csv.DictReader(file))["given"] == "'=You live in Paris."
    assert cli("diagnose", "--cases", "cases.csv", "--json").rows[0]["error_type"] == "extraction"
    assert "may hold your edits" in cli("cases", "--out", "cases.csv", code=2).err
    assert "No answer was corrected" in cli("cases", "--scope", "bo").err


def test_an_expected_answer_that_looks_like_a_formula_survives_the_file(recorded, cli):
    exchange("ada", "How cold is my freezer?", "Zero.")
    exchange("ada", "That's wrong, +18 degrees.", "Sorry.")
    cli("cases", "--out", "cases.csv")
    assert ",'+18 degrees," in Path("cases.csv").read_text(encoding="utf-8")
    assert cli("diagnose", "--cases", "cases.csv", "--json").rows[0]["expected"] == "+18 degrees"
