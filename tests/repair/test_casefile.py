from pathlib import Path

import pytest

from memtrace_plugin.attribution.casefile import read_cases
from memtrace_plugin.errors import InputError
from tests.repair.chats import exchange


@pytest.fixture
def read(recorded):
    exchange("ada", "Where do I live?", "In Paris.", id="a1")
    exchange("ada", "What is my dog called?", "Max.", id="a2")
    exchange("bo", "What is my dog called?", "Fido.", id="a3")

    def read(text, name="cases.csv", encoding="utf-8"):
        Path(name).write_bytes(text.encode(encoding))
        found = read_cases(Path(name), recorded.trace())
        return [(case.answer, case.expected) for case in found.cases], found.problems

    return read


@pytest.mark.parametrize(
    "text",
    [
        'answer,expected\na1,"Berlin, Mitte"\n',
        "\ufeffAnswer;Expected\r\na1;Berlin, Mitte\r\n;\r\n",
        "sep=;\nanswer;expected\na1;Berlin, Mitte",
        "Wrong answers, March\n\nQuestion\tExpected Answer\tNotes\n\nwhere do i live\t Berlin, Mitte \t\n",
        'question, answer, expected\nWhere do I live?, In Paris., "Berlin, Mitte" \n',
        '{"answer": "a1", "expected": "Berlin, Mitte"}\n\n',
        '[{"Question": "Where do I live?", "expected": ["Berlin", "Mitte"], "note": 1}]',
    ],
)
def test_files_as_people_save_them(read, text):
    assert read(text) == ([("a1", "Berlin, Mitte")], [])


def test_a_number_keeps_its_spelling(read):
    assert read('{"answer": "a1", "expected": 1.50}', "cases.jsonl")[0] == [("a1", "1.50")]


def test_a_question_that_was_answered_twice_is_not_guessed(read):
    cases, (problem,) = read("question,expected,user\nWhat is my dog called?,Rex,\nWhat is my dog called?,Milo,bo\n")
    assert cases == [("a3", "Milo")]
    assert problem.startswith("cases.csv, row 2: the question was answered 2 times (a2, a3)")


def test_each_bad_row_is_named_and_costs_only_itself(read):
    rows = [
        "c1,a1,Berlin",
        "c1,a2,Rex",
        "c2,zz,Rex",
        "c3,a2,",
        "c4,,Rex",
        "c5,a2,Rex, Milo",
        "c6,a3,Milo",
        'c7,a2,"Rex',
    ]
    cases, problems = read("\n".join(["case,answer,expected", *rows]))
    assert cases == [("a1", "Berlin"), ("a3", "Milo")]
    causes = [
        "already in row 2",
        "No answer has the id 'zz'",
        "`expected` is missing",
        "both missing",
        "more cells",
        "quotes",
    ]
    for row, cause, problem in zip((3, 4, 5, 6, 7, 9), causes, problems, strict=True):
        assert f"row {row}: " in problem and cause in problem


def test_a_bad_line_of_json(read):
    cases, problems = read('{"answer": "a1", "expected": "Berlin"}\n{"answer": \n[1]\n', "cases.jsonl")
    assert cases == [("a1", "Berlin")]
    assert [problem.partition(": ")[0] for problem in problems] == ["cases.jsonl, line 2", "cases.jsonl, line 3"]


@pytest.mark.parametrize(
    ("text", "encoding", "message"),
    [
        ("answer,note\na1,x\n", "utf-8", "row 1: the header needs a column called `expected`"),
        ("expected\nBerlin\n", "utf-8", "`answer` or `question`"),
        ("answer,expected,reference\na1,x,y\n", "utf-8", "both mean `expected`"),
        ("answer,expected\n", "utf-8", "has no cases"),
        ("", "utf-8", "the header needs"),
        ("answer,expected\na1,Köln\n", "cp1252", "not UTF-8"),
        ('[{"answer": "a1"', "utf-8", "not valid JSON"),
    ],
)
def test_a_file_that_gives_nothing(read, text, encoding, message):
    with pytest.raises(InputError, match=message):
        read(text, encoding=encoding)


def test_the_good_rows_are_diagnosed_and_the_exit_code_tells(read, cli):
    read("answer,expected\na1,Berlin\nzz,Rex\n")
    result = cli("diagnose", "--cases", "cases.csv", "--json", code=3)
    assert [row["answer"] for row in result.rows] == ["a1"]
    assert "row 3" in result.err
