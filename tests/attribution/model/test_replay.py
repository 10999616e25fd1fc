import json

import pytest

from memtrace_plugin.attribution.diagnosis import Diagnosis, Excerpt, Fault
from memtrace_plugin.attribution.model.replay import replay
from memtrace_plugin.testing.model_server import Reply
from tests.attribution.model.agent import (
    LIVES,
    MOVED,
    QUESTION,
    goes_by_the_first,
    goes_by_the_last,
    names_a_city,
    prompt_of,
)

REPLAY = ("diagnose", "last", "--expected", "Berlin", "--replay", "--probe", "local")


@pytest.fixture
def replayed(cli):
    return lambda *more: Diagnosis.model_validate(cli(*REPLAY, "--json", *more).rows[0])


def never_extracted(agent, **asking):
    paris = agent.remember("I live in Paris.", "Ada lives in Paris.", "home")
    agent.extract(MOVED)
    return agent.ask(**{"hits": [paris], "answer": "You live in Paris.", **asking})


def test_a_restored_fact_confirms_the_extraction_beside_a_control(agent, serve, replayed, cli):
    never_extracted(agent)
    server = serve(goes_by_the_last)
    unproven = cli("diagnose", "last", "--expected", "Berlin", "--probe", "local", "--json").rows[0]
    assert server.requests == []
    diagnosis = replayed()
    [result] = diagnosis.replays
    assert (result.verdict, result.operation, result.model) == ("confirmed", agent.extraction.id, "tiny")
    assert result.control_answers == ("You live in Paris.",) * 3
    assert result.corrected_answers == ("You live in Berlin.",) * 3
    assert result.rerun == (agent.generation.id,)
    assert result.assumed == (agent.search.id, agent.assembly.id)
    assert diagnosis.confidence >= unproven["confidence"]
    assert diagnosis.tokens.calls == len(server.requests) == 6
    assert f"- Ada lives in Paris.\n- Ada said on 2 March 2024: {MOVED}" in prompt_of(server.requests[-1])


def test_an_overwrite_is_undone_in_place(agent, serve, replayed):
    home = agent.update(agent.remember(MOVED, LIVES, "home"), "I am in Lisbon for a day.", "Ada lives in Lisbon.")
    agent.ask([home], "You live in Lisbon.")
    server = serve(goes_by_the_first)
    [result] = replayed().replays
    assert (result.verdict, result.operation) == ("confirmed", agent.rewrite.id)
    assert "Lisbon" not in prompt_of(server.requests[-1])


@pytest.mark.parametrize("lost_by", ["deletion", "search"])
def test_a_deleted_or_missed_memory_is_added(agent, serve, replayed, lost_by):
    home, cat = agent.remember(MOVED, LIVES, "home"), agent.remember("I have a cat.", "Ada has a cat.", "cat")
    if lost_by == "deletion":
        agent.delete(home, "Tidy up my notes.")
    agent.ask([cat], "I do not know.")
    serve(goes_by_the_last)
    [result] = replayed().replays
    assert (result.verdict, result.operation) == ("confirmed", getattr(agent, lost_by).id)
    assert result.correction == f"Added: {LIVES}"


def test_every_part_of_a_list_that_one_search_missed_is_added(agent, serve, cli):
    agent.remember("I visited Lisbon.", "Ada visited Lisbon.", "one")
    agent.remember("I visited Berlin.", "Ada visited Berlin.", "other")
    agent.ask([], "I do not know.", question="Which cities have I visited?")
    serve(names_a_city(" and ".join))
    [row] = cli("diagnose", "last", "--expected", "Lisbon, Berlin", *REPLAY[4:], "--json").rows
    assert [(each["operation"], each["verdict"]) for each in row["replays"]] == [(agent.search.id, "confirmed")]


def test_a_restored_message_has_its_relative_dates_worked_out(agent, serve, replayed):
    agent.extract("I moved to Berlin yesterday, so I live in Berlin now.")
    agent.ask([], "I do not know.")
    serve(goes_by_the_last)
    assert replayed().replays[0].correction.endswith("(yesterday: 29 February 2024)")


def test_a_response_fault_is_confirmed_with_nothing_added(agent, serve, replayed):
    paris = agent.remember("I live in Paris.", "Ada lives in Paris.", "old")
    agent.ask([paris, agent.remember(MOVED, LIVES, "new")], "You live in Paris.")
    server = serve(goes_by_the_first)
    [result] = replayed().replays
    assert (result.verdict, result.operation) == ("confirmed", agent.generation.id)
    assert prompt_of(server.requests[-1]) == f"Answer from these memories.\n- {LIVES}\n{QUESTION}"


def test_fixing_the_extraction_uncovers_a_model_that_prefers_the_stale_memory(agent, serve, replayed, cli):
    never_extracted(agent)
    serve(goes_by_the_first)
    diagnosis = replayed()
    assert [(fault.error_type, fault.operation) for fault in diagnosis.faults] == [
        ("extraction", agent.extraction.id),
        ("response", agent.generation.id),
    ]
    assert diagnosis.replays[0].uncovered == diagnosis.faults[1]
    screen = " ".join(cli(*REPLAY).out.split())
    for shown in ("confirmed", "0 of 3 right: You live in Paris.", "3 of 3 right: You live in Berlin.", "uncovered"):
        assert shown in screen


@pytest.mark.parametrize(
    ("broken", "step", "mechanism"),
    [({"hits": [], "error": "timed out"}, "search", "hidden error"), ({"shown": False}, "assembly", "dropped")],
)
def test_fixing_the_extraction_uncovers_a_way_that_nothing_passes(agent, serve, replayed, broken, step, mechanism):
    never_extracted(agent, answer="I do not know.", **broken)
    serve(goes_by_the_last)
    [result] = replayed().replays
    assert (result.verdict, result.operation) == ("confirmed", agent.extraction.id)
    assert (result.uncovered.operation, result.uncovered.mechanism) == (getattr(agent, step).id, mechanism)


@pytest.mark.parametrize("keeps_the_city", [True, False])
def test_a_later_recorded_rewrite_is_run_again(agent, serve, replayed, keeps_the_city):
    vague = agent.update(agent.remember(MOVED, LIVES, "home"), "My flat is small.", "Ada has a small flat.")
    blamed, merged = agent.rewrite, "Ada has a small flat with a cat."
    request = {"messages": [{"role": "user", "content": f"Merge: {vague.text} + a cat"}]}
    home = agent.update(vague, "I got a cat.", merged, request=request, reply=json.dumps({"text": merged}))
    agent.ask([home], "I do not know.")

    def respond(request):
        if not (prompt := prompt_of(request)).startswith("Merge"):
            return goes_by_the_last(request)
        return json.dumps({"text": prompt.removeprefix("Merge: ") if keeps_the_city else "Ada has a home and a cat."})

    serve(respond)
    [result] = replayed().replays
    assert (result.verdict, result.operation) == ("confirmed", blamed.id)
    if keeps_the_city:
        assert (result.rerun, result.uncovered) == ((agent.rewrite.id, agent.generation.id), None)
    else:
        assert (result.uncovered.error_type, result.uncovered.operation) == ("update", agent.rewrite.id)


def test_a_control_that_is_right_proves_nothing(agent, serve, replayed):
    never_extracted(agent)
    serve(lambda _: "You live in Berlin.")
    [result] = replayed().replays
    assert (result.verdict, result.control_right) == ("not replayable", 3)


def test_a_correction_that_never_helps_refutes_and_lowers_the_confidence(agent, serve, replayed):
    never_extracted(agent)
    serve(lambda _: "You live in Paris.")
    diagnosis = replayed("--samples", "1")
    assert [(each.verdict, each.corrected_answers) for each in diagnosis.replays[:1]] == [
        ("refuted", ("You live in Paris.",))
    ]
    assert "Replay refuted it" in diagnosis.basis[-1]


def blaming(step, error_type, held, probability):
    before = Excerpt(variable=held.id, kind=held.kind, text=held.text)
    fields = {"mechanism": "any", "explanation": "", "facts": ("Berlin",), "probability": probability}
    return Fault(error_type=error_type, operation=step.id, before=before, **fields)


@pytest.mark.parametrize("first_said", ["I like my new city.", MOVED])
def test_a_wrong_verdict_gives_way_to_the_next_candidate(agent, serve, recorded, first_said):
    """The second way of being wrong restores a true fact, which a later copy shows was never lost there."""
    agent.extract(first_said)
    wrong = blaming(agent.extraction, "extraction", agent.extraction.inputs[0], 0.6)
    home = agent.remember("Berlin is home.", LIVES, "home")
    answer = agent.ask([], "I do not know.")
    right = blaming(agent.search, "retrieval", home, 0.3)
    case = {"case": "c", "answer": answer.id, "question": QUESTION, "expected": "Berlin", "confidence": 0.6}
    diagnosis = Diagnosis(
        **case, error_type="extraction", operation=wrong.operation, faults=(wrong,), alternatives=(right,)
    )

    def judge(facts, answers):
        return ["Berlin" in answer for answer in answers]

    result = replay(recorded.trace(), diagnosis, serve(goes_by_the_last).client(), judge, lambda *_: diagnosis, 1)
    assert [(each.operation, each.verdict) for each in result.replays] == [
        (wrong.operation, "refuted"),
        (right.operation, "confirmed"),
    ]
    assert (result.error_type, result.operation, result.runner_up) == ("retrieval", right.operation, wrong)


def test_the_expected_answer_never_enters_a_prompt(agent, serve, replayed):
    agent.remember("I live in Paris.", "Ada lives in Paris.", "home")
    agent.ask([], "I do not know.")
    server = serve(goes_by_the_last)
    assert replayed().replays[0].verdict != "confirmed"
    assert not any("Berlin" in prompt_of(request) for request in server.requests)


def test_no_tool_is_offered_and_nothing_is_recorded(agent, serve, replayed, recorded):
    forget = {"type": "function", "function": {"name": "forget"}}
    never_extracted(agent, request={"tools": [forget, {"type": "web_search"}], "stream": True, "store": True})
    operations = len(recorded.trace().find_steps())
    server = serve(goes_by_the_last)
    assert replayed().replays[0].verdict == "confirmed"
    for request in server.requests:
        assert (request["tools"], request["tool_choice"]) == ([forget], "none")
        assert not {"stream", "store"} & request.keys()
    assert len(recorded.trace().find_steps()) == operations


def test_a_failing_server_leaves_the_diagnosis(agent, serve, replayed):
    never_extracted(agent)
    serve(lambda _: Reply("no such model", status=404))
    diagnosis = replayed()
    assert (diagnosis.operation, diagnosis.replays[0].verdict) == (agent.extraction.id, "not replayable")
    assert "MEMTRACE_MODEL" in diagnosis.replays[0].explanation


@pytest.mark.parametrize(
    ("more", "advice"),
    [((), "--replay needs a model"), (("--samples", "0"), "between 1 and"), (("--budget", "9"), "at least")],
)
def test_bad_options_are_refused(agent, cli, more, advice):
    never_extracted(agent)
    assert advice in cli(*REPLAY, *more, code=2).err
