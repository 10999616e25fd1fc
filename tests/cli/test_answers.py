import pytest

from tests.stories import ask, remember

HOSTILE = "[bold red]loud[/] \x1b]0;title\x07\x1b[2J :smile: \u202eright"


@pytest.fixture
def three_answers(recorded):
    ask("Second?", {}, "Two", time="2025-03-02T23:30")
    ask("First?", {}, "One", time="2025-03-01T09:00")
    ask("Third?", {}, "Three", scope="bob", time="2025-03-03T00:00")


def test_answers_come_oldest_first(three_answers, cli):
    rows = cli("answers", "--json").rows
    assert [(row["question"], row["text"], row["scope"], row["time"]) for row in rows] == [
        ("First?", "One", "ada", "2025-03-01T09:00:00"),
        ("Second?", "Two", "ada", "2025-03-02T23:30:00"),
        ("Third?", "Three", "bob", "2025-03-03T00:00:00"),
    ]
    assert all(row["id"] in cli("answers").out for row in rows)


@pytest.mark.parametrize(
    ("options", "texts"),
    [
        (["--scope", "bob"], ["Three"]),
        (["--scope", "' OR 1=1 --"], []),
        (["--until", "2025-03-02"], ["One", "Two"]),
        (["--since", "2 March 2025"], ["Two", "Three"]),
        (["--since", "2025/03/02", "--until", "2025年3月2日"], ["Two"]),
        (["--since", "2 days ago"], []),
        (["--last", "2"], ["Two", "Three"]),
    ],
)
def test_selecting(three_answers, cli, options, texts):
    assert [row["text"] for row in cli("answers", "--json", *options).rows] == texts


@pytest.mark.parametrize(("given", "cause"), [("02/03/2025", "day first or month first"), ("soon", "not a date")])
def test_an_unclear_date_is_refused(three_answers, cli, given, cause):
    assert cause in cli("answers", "--since", given, code=2).err


def test_scopes_counts_a_memory_once(recorded, cli):
    remember("Paris.", "Lives in Paris", key="home")
    remember("Berlin.", "Lives in Berlin", key="home", replaces="Lives in Paris")
    ask("Where?", {"home": "Lives in Berlin"}, "Berlin")
    (row,) = cli("scopes", "--json").rows
    assert (row["scope"], row["messages"], row["memories"], row["answers"]) == ("ada", 2, 1, 1)


@pytest.mark.parametrize("command", ["answers", "scopes"])
def test_trace_text_is_printed_as_text(recorded, cli, command):
    ask("?", {}, "!", scope=HOSTILE)
    printed = cli(command).out
    assert "[bold" in printed
    assert ":smile:" in printed
    assert not set(printed + cli(command, "--json").out) & {"\x1b", "\x07", "\u202e"}
