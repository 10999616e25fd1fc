import json
from datetime import datetime
from pathlib import Path

import pytest

from memtrace_plugin.errors import InputError
from memtrace_plugin.repair.evaluation.conversations import Session, cases_of, sampled
from memtrace_plugin.repair.evaluation.dataset import read_dataset
from memtrace_plugin.repair.optimization.split import split
from tests.repair.people import dataset, person


def read(text):
    Path("data.json").write_text(text if isinstance(text, str) else json.dumps(text), encoding="utf-8")
    return read_dataset(Path("data.json"))


def story(conversation):
    return [
        [message.content for message in event.messages] if isinstance(event, Session) else event.expected
        for event in conversation.events
    ]


def test_locomo():
    talk = {
        "speaker_a": "Ada",
        "session_10": [{"speaker": "Ada", "text": "Look.", "blip_caption": "a dog"}],
        "session_10_date_time": "9:05 am on 2 June, 2023",
        "session_2": [{"speaker": "Ada", "dia_id": "D2:1", "text": "Hello."}],
        "session_2_date_time": "1:56 pm on 8 May, 2023",
        "session_11_date_time": "1:00 pm on 9 June, 2023",
    }
    pairs = [
        {"question": "When?", "answer": 2022, "category": 2},
        {"question": "Why?", "adversarial_answer": "x", "category": 5},
    ]
    (found,) = read([{"sample_id": "conv-1", "conversation": talk, "qa": pairs}])
    assert story(found) == [["Hello."], ["Look. [shares a dog]"], ("2022",), ()]
    assert (found.events[0].time, found.events[0].messages[0].name) == (datetime(2023, 5, 8, 13, 56), "Ada")
    assert [(each.id, each.category) for each in found.questions] == [
        ("conv-1/q0", "temporal"),
        ("conv-1/q1", "adversarial"),
    ]


def test_longmemeval():
    record = {
        "question_id": "a1",
        "question_type": "knowledge-update",
        "question": "Where?",
        "answer": "Berlin",
        "question_date": "2023/04/11 (Tue) 23:07",
        "haystack_dates": ["2023/04/10 (Mon) 17:50", "2023/04/10 (Mon) 14:47"],
        "haystack_sessions": [[{"role": "user", "content": text, "has_answer": True}] for text in ("Later.", "First.")],
    }
    found, abstaining = read([record, {**record, "question_id": "a1_abs"}])
    assert story(found) == [["First."], ["Later."], ("Berlin",)]
    assert story(abstaining)[-1] == ()


def test_realmem_asks_in_the_middle_of_a_session():
    turns = [
        {"speaker": "User", "content": "I run.", "is_query": False},
        {"speaker": "User", "content": "What do I do?", "is_query": True, "query_id": "Q-1"},
        {"speaker": "Assistant", "content": "You run."},
    ]
    dialogue = {"current_time": "2025-12-15 (Monday)", "dialogue_turns": turns}
    (found,) = read({"_metadata": {"person_name": "Ada"}, "dialogues": [dialogue]})
    assert story(found) == [["I run."], ("You run.",), ["What do I do?", "You run."]]
    assert found.questions[0].id == "Ada/Q-1"


def test_memory_agent_bench():
    row = {
        "context": "word " * 5000,
        "questions": ["Next?"],
        "answers": [["A", "a"]],
        "metadata": {"source": "eventqa_full"},
    }
    (found,) = read(json.dumps(row) + "\n")
    (first,), (second,), expected = story(found)
    assert (f"{first} {second}".split(), expected) == (["word"] * 5000, ("A", "a"))
    assert found.questions[0].category == "eventqa_full"


@pytest.mark.parametrize("day", ["2024-03-01", "2024/03/01", "1 March 2024", "March 1, 2024"])
def test_our_own_layout_however_it_is_saved(day):
    ada = person("ada", "city")
    text = json.dumps(ada).replace("2024-03-01", day)
    assert read(f"\ufeff\r\n{text}\r\n\r\n") == read([ada])


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "not JSON"),
        ("[]", "holds no questions"),
        ('[{"sessions": [], "questions": [{"quest', "not JSON"),
        pytest.param('{"a": ' + "[" * 3000, "nested more than", id="deep"),
        ("PAR1....", "is Parquet"),
        ('{"rows": []}', "conversation 1: give it `sessions` and `questions`"),
        ('{"sessions": [], "questions": [{"question": "Where?"}]}', "the field 'expected' is missing"),
        ('{"sessions": [{"messages": "Hello."}], "questions": []}', "`messages` must be a list"),
        ('{"sessions": [{"time": "01/02/2024", "messages": []}], "questions": []}', "01/02/2024"),
        ([person("ada", "city")] * 2, "2 conversations called 'ada'"),
    ],
)
def test_bad_input(text, message):
    with pytest.raises(InputError, match=message):
        read(text)


def test_a_null_id_is_no_id():
    assert cases_of(read([{**person("ada", "city"), "id": None}])) == ["conversation-1/city"]


def test_a_larger_sample_holds_a_smaller_one():
    conversations = read_dataset(Path(dataset(*(person(name, "city", "dog", "sister") for name in ("ada", "bo")))))
    small, large = (set(cases_of(sampled(conversations, size, seed=1))) for size in (2, 4))
    assert len(small) == 2 and small < large


def test_the_split_is_by_conversation_and_leaves_out_the_unanswerable():
    parts = split(read([person(name, "city", "unknown") for name in ("ada", "bo", "cy")]), {"test": ["bo"]})
    assert cases_of(parts.test) == ["bo/city"]
    assert sorted(cases_of(parts.train) + cases_of(parts.validation)) == ["ada/city", "cy/city"]
