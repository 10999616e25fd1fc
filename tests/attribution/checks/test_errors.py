import json
from contextlib import suppress

import pytest

import memtrace_plugin as memtrace
from memtrace_plugin.attribution.checks.api import check
from tests.attribution.scenes import add, ask, evidence, extract, remember, reply, rules, say, search, slide, turn


def fail(kind, *inputs, error="Timeout", **fields):
    with memtrace.operation(kind, inputs=inputs, scope="ada", **fields) as operation:
        operation.fail(error)
    return operation


def skip(kind, *inputs):
    with memtrace.operation(kind, inputs=inputs, scope="ada") as operation:
        operation.skip("the app left the stream")
    return operation


def test_a_healthy_trace_has_no_finding(recorded):
    ask("Hello?")
    home = remember("I live in Berlin.", "Lives in Berlin")
    extract(say("Thanks!"))
    ask("Where do I live?", home, answer="Berlin")
    search("A search that no model call follows", home)
    assert rules(recorded) == []


def test_a_hidden_failure_shows_the_error_the_reply_and_what_was_lost(recorded):
    with turn():
        said = say("I live in Berlin.")
        answer = reply([said])
        failed = fail("extract", said, error="not JSON", name="extractor", attributes={"reply": "Sure!"})
    (finding,) = check(recorded.trace())
    assert (finding.rule, finding.severity, finding.operation) == ("hidden-failure", "error", failed.id)
    assert evidence(finding) == {"error": "not JSON", "message": "I live in Berlin.", "model's reply": "Sure!"}
    assert (finding.answer, finding.scope) == (answer.id, "ada")


def test_a_failure_that_the_app_saw_is_not_hidden(recorded):
    with suppress(TimeoutError), turn(), memtrace.operation("retrieve"):
        raise TimeoutError
    fail("generate", say("Hello"))
    with turn():
        fail("other", attributes={"tool": "weather"})
    assert rules(recorded) == []


@pytest.mark.parametrize(("again", "found"), [("I live in Berlin.", []), ("I own a cat.", ["hidden-failure"])])
def test_only_a_retry_of_the_same_write_makes_a_failure_good(recorded, again, found):
    fail("extract", say("I live in Berlin."))
    remember(again)
    assert rules(recorded) == found


@pytest.mark.parametrize(("answered_first", "found"), [(False, []), (True, ["hidden-failure"])])
def test_a_search_is_retried_only_before_the_answer(recorded, answered_first, found):
    home, query = remember("I live in Berlin."), memtrace.variable("query", "Where?", scope="ada")
    with memtrace.operation("retrieve", inputs=[query]) as failed:
        nothing = failed.output("context", "")
        failed.fail("Timeout")
    if answered_first:
        reply([query, nothing])
    ask("Where?", home)
    assert rules(recorded) == found


def test_an_error_is_reported_where_it_began(recorded):
    with suppress(TimeoutError), memtrace.operation("add", scope="ada"), memtrace.operation("extract") as inner:
        raise TimeoutError
    assert [finding.operation for finding in check(recorded.trace())] == [inner.id]


def test_a_failed_model_call_inside_a_write_that_reports_nothing(recorded):
    with memtrace.operation("extract", inputs=[say("I live in Berlin.")]):
        call = fail("generate")
    assert [finding.operation for finding in check(recorded.trace())] == [call.id]


def test_a_write_that_never_ran(recorded):
    said = say("I live in Berlin.")
    due = skip("extract", said)
    (finding,) = check(recorded.trace())
    assert (finding.rule, finding.operation) == ("write-never-ran", due.id)
    assert evidence(finding) == {"reason": "the app left the stream", "message": said.text}
    extract([said, say("And I own a cat.")], "Lives in Berlin")
    assert rules(recorded) == []


def test_a_leak_names_the_memory_and_never_quotes_it(recorded):
    secret = remember("My PIN is 4711.", scope="ben")
    answer = ask("What is my PIN?", secret)
    (finding,) = check(recorded.trace())
    assert (finding.rule, finding.scope, finding.answer) == ("scope-leak", "ada", answer.id)
    assert finding.evidence[0].variable == secret.id
    assert "4711" not in json.dumps(finding.as_json(), default=str)


def test_a_leak_through_a_search_that_was_made_for_somebody_else(recorded):
    _, bens = search("PIN", remember("My PIN is 4711.", scope="ben"), scope="ben")
    reply([say("What is my PIN?"), bens])
    (finding,) = check(recorded.trace())
    assert (finding.rule, finding.name) == ("scope-leak", "assemble")


def test_shared_memories_and_a_users_own_sessions_are_no_leak(recorded):
    ask("Hours?", add(say("We open at nine.", scope=None, role="document")))
    own = remember("I live in Berlin.", attributes={"user": "ada", "session": "s1"})
    search("Where?", own, scope="s1", attributes={"session": "s1"})
    assert rules(recorded) == []


def test_two_users_of_one_session_are_still_two(recorded):
    secret = remember("My PIN is 4711.", scope="ben", attributes={"user": "ben", "session": "s1"})
    search("PIN", secret, attributes={"user": "ada", "session": "s1"})
    assert rules(recorded) == ["scope-leak"]


def test_a_search_by_agent_leaks_once_the_agent_has_two_users(recorded):
    first, second = (
        remember("I like tea.", scope=user, attributes={"filter": {"user_id": user, "agent_id": "bot"}})
        for user in ("ada", "ben")
    )
    search("Tea?", first, scope="bot")
    assert rules(recorded) == []
    search("Tea?", first, second, scope="bot")
    assert rules(recorded) == ["scope-leak"]


@pytest.mark.parametrize("linked", [True, False])
def test_retrieved_and_never_in_the_prompt(recorded, linked):
    query, context = search("Where do I live?", remember("I live in Berlin."))
    answer = reply([query, context] if linked else [query], prompt="Be brief.\nWhere do I live?")
    (finding,) = check(recorded.trace())
    assert (finding.rule, finding.name, finding.answer) == ("not-in-prompt", "retrieve", answer.id)
    assert evidence(finding) == {"retrieved": "I live in Berlin.", "prompt": "Be brief.\nWhere do I live?"}


def test_a_prompt_that_has_all_but_the_answer_lacks_the_hit(recorded):
    note = remember("Topic: pets. Ada's dog is called Biscuit.")
    ask("What is my dog called?", note, prompt="Topic: pets.\nAda: What is my dog called?")
    assert rules(recorded) == ["not-in-prompt"]


def test_a_search_that_ends_after_the_reply(recorded):
    home = remember("I live in Berlin.")
    with turn():
        reply([say("Where do I live?")])
        search("Where do I live?", home)
    (finding,) = check(recorded.trace())
    assert finding.message.endswith("came too late for the prompt.")


@pytest.mark.parametrize(
    ("text", "prompt"),
    [
        ("我住在柏林。", json.dumps({"memories": ["我住在柏林。"]})),
        ("Title: Home\nBody: Ada lives in Berlin", "Ada lives in Berlin (title: home, body)"),
        ("Ada has lived in Berlin since 2019. She owns two grey cats.", "Ada has lived in Berlin since 2019. […]"),
    ],
)
def test_a_hit_in_another_layout_is_in_the_prompt(recorded, text, prompt):
    ask("Where?", remember(text), prompt=prompt)
    assert rules(recorded) == []


def test_a_hit_may_reach_a_later_call_or_come_through_a_window_or_a_digest(recorded):
    home = remember("I live in Berlin.")
    with turn():
        reply([say("Where?")], "search()", kind="other")
        reply([slide(None, search("Where?", home)[1])])
    reply(search("Where?", home, result="Her home is the German capital."))
    assert rules(recorded) == []


def test_some_hits_cut_is_only_a_warning(recorded):
    ask("Where?", remember("I live in Berlin."), remember("I own a grey cat."), prompt="I live in Berlin.")
    (finding,) = check(recorded.trace())
    assert (finding.rule, finding.severity) == ("cut-from-prompt", "warning")
    assert evidence(finding) == {"hit 2": "I own a grey cat."}


@pytest.mark.parametrize(("covered", "lost"), [(["a", "b"], None), (["b"], "My dog is Biscuit.")])
def test_messages_that_no_summary_covers(recorded, covered, lost):
    window = slide(None, say("My dog is Biscuit.", key="a"), say("It rains.", key="b"))
    with memtrace.operation("summarize", inputs=[window], attributes={"removed": ["a", "b"], "covered": covered}) as op:
        op.output("memory", "Rain.", key="chat", attributes={"role": "window"})
    found = [(finding.rule, evidence(finding)) for finding in check(recorded.trace())]
    assert found == ([("unsummarized", {"removed": lost})] if lost else [])


@pytest.mark.parametrize(
    ("text", "usage", "cut"),
    [
        ("the cat sat " * 2000, {"input_tokens": 2048}, True),
        ("the cat sat " * 2000, {"input_tokens": 6000}, False),
        ("the cat sat " * 2000, {"input_tokens": 300, "cache_read_input_tokens": 5700}, False),
        ("the cat sat " * 2000, {"input_tokens": 1}, False),
        ("    internationalisation\n" * 1000, {"input_tokens": 1100}, False),
        ("我住在柏林" * 2000, {"input_tokens": 2048}, True),
        ("我住在柏林" * 2000, {"input_tokens": 5000}, False),
    ],
    ids=["cut", "whole", "cached", "not counted", "long words", "Chinese cut", "Chinese whole"],
)
def test_input_cut_by_the_server(recorded, text, usage, cut):
    request = {"messages": [{"role": "user", "content": [{"type": "text", "text": text}, {"type": "image_url"}]}]}
    reply([say("Hello")], usage=usage, request=request)
    assert rules(recorded) == (["input-cut"] if cut else [])


def test_attributes_of_the_wrong_shape_are_passed_over(recorded):
    odd = {"usage": [1], "request": {"messages": 3}, "candidates": [1, 2], "removed": 4, "covered": "a", "filter": "x"}
    for kind in ("retrieve", "summarize", "extract", "generate"):
        for attributes in (odd, {**odd, "usage": {"input_tokens": 500}, "candidates": 7}):
            with memtrace.operation(kind, inputs=[say("I like tea.")], attributes=attributes) as operation:
                operation.output("fact", "Owns a Volvo")
    assert rules(recorded) == ["unsupported-fact"]
