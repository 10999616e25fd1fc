import pytest

import memtrace_plugin as memtrace
from tests.attribution.scenes import ask, delete, remember, say, slide, update


@pytest.fixture
def find(recorded, cli):
    return lambda *arguments: [row["text"] for row in cli("search", *arguments, "--json").rows]


@pytest.mark.parametrize(
    ("query", "found"),
    [
        ("moving berlin", [0]),
        ('"to Berlin"', [0]),
        ('"Berlin to"', []),
        ("berlin paris", []),
        ("allerg*", [1]),
        ("CAFE", [1]),
        ("ada@example.com", [2]),
        ("A-1042", [2]),
        ("花生过敏", [3]),
        ("生花", []),
        ("上海 iPhone", [3]),
        ('NOT OR "unclosed (', [4]),
        ("words:x ^'; DROP TABLE texts; --\0\udc80", []),
    ],
)
def test_words_phrases_and_prefixes(find, query, found):
    texts = [
        "I moved to Berlin.",
        "I am allergic to the café's nuts.",
        "Mail ada@example.com about order A-1042.",
        "我在上海买了iPhone，我对花生过敏。",
        "To be or not to be unclosed.",
    ]
    for text in texts:
        say(text)
    assert find(query) == [texts[number] for number in found]


def test_by_scope_kind_experiment_and_time(any_store, find):
    say("Tea in March", time="2025-03-01T23:30+08:00")
    say("Tea in May", time="2025-05-01")
    say("Tea for Ben", scope="ben", time="2025-05-01")
    with memtrace.context(experiment="trial", time="2025-06-01"):
        ask("Any tea?", answer="No tea.")
    assert find("tea", "--scope", "ben") == ["Tea for Ben"]
    assert len(find("tea")) == 5
    assert find("tea", "--since", "2025-03-01T23:00", "--until", "2025-03-01") == ["Tea in March"]
    assert find("tea", "--until", "2025-03-01T16:00Z") == ["Tea in March"]
    assert sorted(find("tea", "--experiment", "trial")) == ["Any tea?", "No tea."]
    assert find("tea", "--kind", "Answers") == ["No tea."]
    assert find("tea", "--kind", "prompt") == ["Any tea?\n"]


def test_the_index_keeps_up_and_forgets(find, cli):
    say("Tea one")
    assert find("tea", "--scope", "ada") == ["Tea one"]
    say("Tea two", scope="ben")
    say("Tea three")
    assert sorted(find("tea")) == ["Tea one", "Tea three", "Tea two"]
    cli("forget", "--scope", "ada")
    assert find("tea") == ["Tea two"]


def test_a_memory_is_found_once_however_often_it_is_read_or_copied(find):
    home = remember("My home.", "Lives in Berlin")
    ask("Where?", home)
    slide(None, home)
    assert find("berlin", "--kind", "memory") == ["Lives in Berlin"]


def test_what_was_live_at_a_moment(any_store, find, cli):
    paris = remember("Lives in Paris", time="2025-01-10")
    cat = remember("Owns a cat", time="2025-01-10")
    update(paris, "Lives in Berlin", time="2025-02-10T12:00")
    delete(cat, time="2025-03-10")
    assert find("--at", "2025-01-09") == []
    assert find("lives", "--at", "2025-02-10 11:59") == ["Lives in Paris"]
    assert find("--at", "2025-02-10") == ["Lives in Berlin", "Owns a cat"]
    assert find("--at", "now") == ["Lives in Berlin"]
    rows = cli("search", "lives", "--kind", "memory", "--json").rows
    assert {row["text"]: row["live"] for row in rows} == {"Lives in Paris": False, "Lives in Berlin": True}


def test_the_screen_shows_the_matching_part_as_text(recorded, cli):
    said = say("Filler goes here. " * 300 + "\nThe code is [red]4711[/red]\x1b[2J.")
    say("Another code.")
    shown = cli("search", "code", "4711").out
    assert said.id in shown
    assert "The code is [red]4711[/red]\\x1b[2J." in shown
    assert "raise --limit" in cli("search", "code", "--limit", "1").err


@pytest.mark.parametrize(
    ("arguments", "advice"),
    [
        ([], "no word"),
        (["?!"], "no word"),
        (["a" * 1001], "longer than 1,000"),
        (["tea", "--kind", "drink"], "choose from answer"),
        (["tea", "--kind", "message", "--at", "2025-01-01"], "Only memories"),
        (["tea", "--at", "01/02/2025"], "day first or month first"),
    ],
)
def test_bad_input(recorded, cli, arguments, advice):
    say("Tea")
    assert advice in cli("search", *arguments, code=2).err
