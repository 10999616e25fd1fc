import os

import pytest

import memtrace_plugin as memtrace
from memtrace_plugin.attribution.text.embedding import ENGLISH, SETTING, load_embedder
from memtrace_plugin.recording import recorder
from tests.attribution.scenes import add, ask, delete, extract, remember, reply, say, slide, update

ALLERGY = "I am allergic to peanuts."
PICKY = "I eat most things, but am allergic to peanuts."


@pytest.fixture
def follow(recorded, cli):
    os.environ[SETTING] = "off"
    return lambda text="it forgot my allergy": cli("follow", text, "--scope", "ada", "--json").rows


def texts(rows):
    return [row["text"] for row in rows]


def test_live_with_the_answers_that_it_reached_and_missed(any_store, follow, cli):
    ask("Do I have an allergy?", answer="Before it was said.")
    allergy, cat = remember(ALLERGY, "Has a peanut allergy"), remember("I forgot to feed my cat.")
    remember("I am allergic to cats.", scope="ben")
    ask("What am I allergic to?", allergy, answer="Peanuts.")
    ask("Any allergies?", cat, answer="None.")
    ask("What time is it?", answer="Noon.")
    (fate,) = follow()
    assert (fate["said"]["text"], fate["fate"], fate["memories"][0]["id"]) == (ALLERGY, "live", allergy.id)
    assert (texts(fate["reached"]), texts(fate["missed"])) == (["Peanuts."], ["None."])
    shown = cli("follow", "my", "allergy", "--scope", "ada").out
    assert "missed        Any allergies? → None." in shown


def test_never_stored_though_the_rest_of_the_message_was(follow):
    add(*extract(say("I live in Berlin, and I am allergic to peanuts."), "Lives in Berlin", name="extractor"))
    (fate,) = follow()
    assert (fate["fate"], fate["operation"]["name"], fate["memories"]) == ("never stored", "extractor", [])
    assert fate["words"] == "and I am allergic to peanuts."
    assert follow("where I live")[0]["fate"] == "live"


@pytest.mark.parametrize(
    ("write", "reason"),
    [
        (lambda said: None, "No write was ever given this message."),
        (extract, "The extract operation read the message, and found nothing to keep."),
        (lambda said: extract(said, "Has a peanut allergy"), "It was extracted, and nothing stored the fact."),
        (
            lambda said: memtrace.operation("extract", inputs=[said]).finish(ValueError("bad JSON")),
            "The extract operation failed: ValueError: bad JSON",
        ),
    ],
)
def test_why_it_was_never_stored(follow, write, reason):
    write(say(ALLERGY))
    assert [(fate["fate"], fate["reason"]) for fate in follow()] == [("never stored", reason)]


@pytest.mark.parametrize(
    ("old", "new", "ticket"),
    [
        ("I live in Paris.", "I moved to Berlin.", "It doesn't know where I live"),
        ("我住在北京。", "我搬到上海了。", "忘了我住哪里"),
    ],
)
def test_a_move_is_about_where_one_lives(follow, old, new, ticket):
    remember(old)
    extract(say(new))
    assert [(fate["words"], fate["fate"]) for fate in follow(ticket)] == [(old, "live"), (new, "never stored")]


def test_the_failed_write_of_a_later_turn_is_not_to_blame(follow):
    extract(said := say(ALLERGY))
    later = [say("I am off to Lisbon."), reply([slide(None, said)])]
    memtrace.operation("extract", inputs=later).finish(ValueError("bad JSON"))
    assert follow()[0]["reason"].endswith("found nothing to keep.")


def test_a_gap_makes_it_unknown(follow):
    say(ALLERGY)
    recorder.gap("the queue was full", scope="ada")
    assert follow()[0]["fate"] == "unknown"


@pytest.mark.parametrize(
    ("said", "old", "new", "topic", "fate"),
    [
        (ALLERGY, "Allergic to peanuts", "Has dietary needs", "allergy", "overwritten"),
        (ALLERGY, "Allergic to peanuts", "Is vegan and has a peanut allergy", "allergy", "live"),
        (PICKY, "Eats most things, but is allergic to peanuts", "Eats most things", "allergy", "overwritten"),
        (PICKY, "Eats most things and is allergic to peanuts", "Allergic to peanuts", "allergy", "live"),
        ("I live in Paris.", "Ada lives in Paris", "Ada lives in Berlin", "where I live", "overwritten"),
        (
            "My favourite colour is blue.",
            "Favourite colour is blue",
            "Favourite colour is red",
            "colour",
            "overwritten",
        ),
        ("我对花生过敏。", "用户对花生过敏", "用户喜欢吃辣", "它忘了我的过敏", "overwritten"),
        ("我对花生过敏。", "用户对花生过敏", "用户吃素，对花生严重过敏", "它忘了我的过敏", "live"),
    ],
)
def test_through_an_update(follow, said, old, new, topic, fate):
    update(remember(said, old), new)
    (found,) = follow(topic)
    assert (found["fate"], found["operation"]["kind"]) == (fate, "update")
    assert (found["replacement"] or found["memories"][-1])["text"] == new


def test_deleted_only_when_the_last_copy_is(follow):
    first, second = map(add, extract(say(ALLERGY), "Allergic to peanuts", "Has a peanut allergy"))
    delete(first)
    assert follow()[0]["fate"] == "live"
    removal = delete(second)
    assert [(fate["fate"], fate["operation"]["id"]) for fate in follow()] == [("deleted", removal.id)]


def test_said_twice_and_stored_once(follow):
    allergy = remember(ALLERGY)
    with memtrace.operation("add", inputs=extract(say(ALLERGY), ALLERGY)) as duplicate:
        duplicate.read(allergy.key, allergy.text)
    assert [fate["fate"] for fate in follow()] == ["live", "live"]


def test_stored_without_the_detail(follow):
    remember("I enjoy long hikes plus movie nights at home.", "Enjoys long hikes")
    assert follow("movie nights")[0]["reason"].endswith("As stored, it lacks “movie nights”.")


def test_in_a_window_until_it_is_pushed_out(follow):
    window = slide(None, say(ALLERGY))
    reply([window := slide(window, asked := say("My allergy?"), keep=2), asked], "Peanuts.")
    assert follow()[0]["fate"] == "live"
    reply([slide(window, asked := say("And my allergy?"), keep=2), asked], "None.")
    (fate,) = follow()
    assert (fate["fate"], texts(fate["reached"]), texts(fate["missed"])) == ("overwritten", ["Peanuts."], ["None."])


def test_only_the_users_own_statements_count(follow, cli):
    say("Allergy season is here.", role="tool")
    say("You may have an allergy.", role="assistant")
    say("Is an allergy catching?")
    assert follow() == []
    assert "ada said nothing on this topic" in cli("follow", "allergy").err


@pytest.mark.slow
def test_a_topic_in_other_words(follow):
    if load_embedder(ENGLISH, None) is None:
        pytest.skip("the embedding model cannot be had")
    remember("I have two cats and a dog.")
    remember("I work as a carpenter.")
    assert follow("it forgot my pets") == []
    del os.environ[SETTING]
    assert [fate["said"]["text"] for fate in follow("it forgot my pets")] == ["I have two cats and a dog."]


@pytest.mark.parametrize(
    ("arguments", "advice"),
    [
        (["allergy"], "name one with --scope"),
        (["allergy", "--scope", "cyd"], "memtrace scopes"),
        (["the", "--scope", "ada"], "no topic"),
        (["a" * 1001, "--scope", "ada"], "longer than 1,000"),
    ],
)
def test_bad_input(recorded, cli, arguments, advice):
    say(ALLERGY)
    say(ALLERGY, scope="ben")
    assert advice in cli("follow", *arguments, code=2).err
