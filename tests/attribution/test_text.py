from datetime import date

import pytest
from hypothesis import given
from hypothesis import strategies as st

from memtrace_plugin.attribution.text import dates
from memtrace_plugin.attribution.text.parts import split_facts
from memtrace_plugin.attribution.text.sentences import best_stretch, contains
from memtrace_plugin.attribution.text.words import abstains, terms

WEDNESDAY = date(2023, 7, 12)


@pytest.mark.parametrize(
    ("text", "first", "last"),
    [
        ("on 7 May, 2023", "2023-05-07", "2023-05-07"),
        ("May 7th 2023", "2023-05-07", "2023-05-07"),
        ("2023-05-07", "2023-05-07", "2023-05-07"),
        ("Feb 2023", "2023-02-01", "2023-02-28"),
        ("April.2023", "2023-04-01", "2023-04-30"),
        ("the Friday before 15 July 2023", "2023-07-14", "2023-07-14"),
        ("yesterday", "2023-07-11", "2023-07-11"),
        ("two weekends ago", "2023-07-01", "2023-07-02"),
        ("last year", "2022-01-01", "2022-12-31"),
        ("next month", "2023-08-01", "2023-08-31"),
        ("2023年3月14日", "2023-03-14", "2023-03-14"),
        ("上周五", "2023-07-07", "2023-07-07"),
        ("三天前", "2023-07-09", "2023-07-09"),
    ],
)
def test_dates(text, first, last):
    (mention,) = dates.mentions(text, WEDNESDAY)
    assert (mention.period.first.isoformat(), mention.period.last.isoformat()) == (first, last)


@pytest.mark.parametrize("text", ["I may go", "31 February", "it cost $2019", "June said so"])
def test_what_is_no_date(text):
    assert dates.mentions(text, WEDNESDAY) == ()


@pytest.mark.parametrize(
    ("expected", "facts"),
    [
        ("clarinet and violin", ("clarinet", "violin")),
        ("Oliver, Luna, and Bailey", ("Oliver", "Luna", "Bailey")),
        ("July 2, 2023", ("July 2, 2023",)),
        ("4,500 euros", ("4,500 euros",)),
        ('"Eat, Pray, Love"', ('"Eat, Pray, Love"',)),
        ("花生、海鲜", ("花生", "海鲜")),
    ],
)
def test_an_answer_is_split_into_its_facts(expected, facts):
    assert split_facts(expected) == facts


@pytest.mark.parametrize(
    ("one", "other"), [("twelve kids", "12 children"), ("Tromsø", "TROMSO"), ("Café", "cafe"), ("五千元", "5000元")]
)
def test_spellings_of_one_thing_have_the_same_terms(one, other):
    assert terms(one) == terms(other)


def test_a_text_is_found_again_inside_json():
    assert contains('{"memory": "Lives in\\nZ\\u00fcrich"}', "lives in Zürich")
    assert not contains("the steam engine", "tea")


def test_abstentions():
    assert all(map(abstains, ["I don't know.", "Not mentioned", "I have no record of that", "我不知道"]))
    assert not any(map(abstains, ["No", "I don't eat meat", "Nothing Phone 2"]))


@given(st.text(), st.dates())
def test_any_text_can_be_read(text, today):
    assert split_facts(text)
    assert all(mention.start < mention.end for mention in dates.mentions(f"{text} last year", today))
    assert len(best_stretch(text * 40, len, 100)) <= 100
