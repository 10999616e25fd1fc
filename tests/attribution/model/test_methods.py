import json
import re

import pytest

from memtrace_plugin.attribution.diagnosis import Case, Diagnosis, Tokens
from memtrace_plugin.attribution.follow import Diagnoser
from memtrace_plugin.attribution.model.options import TOKENS_PER_CASE, ModelOptions
from memtrace_plugin.attribution.model.refine import refine
from tests.attribution.model.agent import LIVES, MOVED, Agent, prompt_of


def move(action, *ids, **more):
    return json.dumps({"note": "Seen.", "action": action, "ids": ids, **more})


def page_of(request):
    return request["messages"][1]["content"]


def explores(request):
    """Follows Berlin forward, and blames the update that read it."""
    page = page_of(request)
    if update := re.search(r"(o\d+) update .*\n(?:  .*\n)*?  read (v\d+) memory: .*Berlin", page):
        return move("verdict", *update.groups(), error_type="update")
    return move("next", *re.findall(r"wrote (v\d+) .*Berlin", page))


def greps(request):
    return explores(request) if "Operations that hold" in page_of(request) else move("grep", words="berlin")


@pytest.fixture
def overwritten(agent):
    Agent("bob").remember("I keep my savings in Berlin.", "Bob keeps his savings in Berlin.", "bank")
    home = agent.remember(MOVED, LIVES, "home")
    agent.said = agent.extraction.inputs[0]
    agent.ask([agent.update(home, "I am in Lisbon for a day.", "Ada lives in Lisbon.")], "You live in Lisbon.")
    return agent


@pytest.fixture
def diagnosed(cli):
    def run(*more):
        return Diagnosis.model_validate(cli("diagnose", "last", "--expected", "Berlin", "--json", *more).rows[0])

    return run


@pytest.mark.parametrize(("method", "model"), [("explore", explores), ("search", greps)])
def test_a_method_shows_the_model_enough_to_find_the_fault_and_nothing_of_another_person(
    overwritten, serve, diagnosed, method, model
):
    server = serve(model)
    diagnosis = diagnosed("--method", method, "--system", "One note per topic.")
    assert (diagnosis.method, diagnosis.error_type, diagnosis.operation) == (method, "update", overwritten.rewrite.id)
    assert diagnosis.tokens.calls == len(server.requests) > 1
    for request in server.requests:
        assert "The memory system: One note per topic." in page_of(request)
        assert "savings" not in prompt_of(request)


def test_given_evidence_is_where_the_search_starts(overwritten, serve, diagnosed):
    server = serve(greps)
    diagnosed("--method", "search", "--evidence", overwritten.said.id)
    assert re.search(f"The fact was said in:\n.*{MOVED}", page_of(server.requests[0]))


def blames_the_search(request):
    return move("verdict", re.search(r"(o\d+) retrieve", page_of(request))[1], error_type="retrieval")


def test_the_verdict_is_the_methods_own_even_where_following_the_fact_differs(overwritten, serve, diagnosed):
    serve(blames_the_search)
    diagnosis = diagnosed("--method", "search")
    assert [fault.operation for fault in diagnosis.faults] == [overwritten.search.id]
    assert diagnosis.runner_up.operation == overwritten.rewrite.id
    assert diagnosis.confidence < 0.5


@pytest.mark.parametrize(
    ("reply", "reason"),
    [
        (move("verdict", "o999", error_type="update"), "impossible moves"),
        (move("verdict", error_type="update"), "impossible moves"),
        (move("delete everything"), "impossible moves"),
        ("No idea.", "could not be read"),
    ],
)
def test_a_model_that_finds_nothing_gives_unknown(overwritten, serve, diagnosed, reply, reason):
    serve(lambda _: reply)
    diagnosis = diagnosed("--method", "explore")
    assert (diagnosis.error_type, diagnosis.operation, diagnosis.confidence) == ("unknown", None, 0)
    assert reason in diagnosis.faults[0].explanation


def test_a_long_search_is_told_to_conclude_within_its_budget(overwritten, serve, diagnosed):
    def wanders(request):
        last = "This is your last move" in page_of(request)
        return blames_the_search(request) if last else move("grep", words=f"word {len(server.requests)}")

    server = serve(wanders)
    diagnosis = diagnosed("--method", "search", "--budget", "9000")
    assert diagnosis.operation == overwritten.search.id
    assert 4000 < diagnosis.tokens.total <= 9000


@pytest.fixture
def refined(overwritten, recorded):
    """The default method's last step, on a diagnosis that leans to the search."""

    def run(server, confidence, probe="tiny"):
        trace = recorded.trace()
        with Diagnoser(trace) as diagnoser:
            found = diagnoser.diagnose(Case(answer="last", expected="Berlin"))
        update = found.faults[0].model_copy(update={"probability": 0.35})
        search = update.model_copy(update={"error_type": "retrieval", "operation": overwritten.search.id})
        leaning = {"error_type": "retrieval", "operation": search.operation, "faults": (search,)}
        leaning |= {"alternatives": (update,), "confidence": confidence, "probe": probe, "tokens": Tokens(input=3000)}
        return refine(trace, found.model_copy(update=leaning), server.client(), ModelOptions(), None, None)

    return run


def test_the_explorer_tips_an_unsure_verdict(overwritten, serve, refined):
    diagnosis = refined(serve(explores), 0.4)
    assert (diagnosis.method, diagnosis.operation) == ("follow", overwritten.rewrite.id)
    assert diagnosis.runner_up.operation == overwritten.search.id


@pytest.mark.parametrize(("confidence", "probe"), [(0.8, "tiny"), (0.4, "local")])
def test_the_explorer_is_not_called_when_sure_or_when_the_model_could_not_read(serve, refined, confidence, probe):
    server = serve(explores)
    assert refined(server, confidence, probe).error_type == "retrieval"
    assert server.requests == []


def test_the_default_method_stays_within_its_tokens(serve, refined):
    server = serve(lambda _: move("view", "v1", page=len(server.requests)))
    diagnosis = refined(server, 0.4)
    assert diagnosis.error_type == "retrieval"
    assert 3000 < diagnosis.tokens.total <= TOKENS_PER_CASE
