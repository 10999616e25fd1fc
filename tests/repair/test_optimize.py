import json
from pathlib import Path

import pytest

from memtrace_plugin.repair.optimization.rewrites import objection
from memtrace_plugin.repair.patch import Prompt, Setting, read_patch, version
from memtrace_plugin.testing.model_server import ModelServer, Reply
from tests.repair.notes_app import INSTRUCTIONS
from tests.repair.people import FUNCTION, dataset, events, person

SPLIT = ("--train", "ada", "--validation", "bo", "--test", "cy")
PATCH = Path("memtrace-patch.toml")


def everyone(*topics):
    return dataset(*(person(name, *topics) for name in ("ada", "bo", "cy")))


@pytest.fixture
def rewriter(monkeypatch):
    """Gives `rewriter.prompts` in turn, and then the last one for good."""

    def respond(request):
        prompt = server.prompts.pop(0) if len(server.prompts) > 1 else server.prompts[0]
        return prompt if isinstance(prompt, Reply) else json.dumps({"prompt": prompt})

    with ModelServer(respond) as server:
        for name, value in {"MODEL": "scripted", "BASE_URL": server.url, "API_KEY": "unused"}.items():
            monkeypatch.setenv(f"MEMTRACE_{name}", value)
        yield server


def test_a_setting_from_the_ranks_beside_its_rivals(cli):
    arguments = ("optimize", everyone("city", "sister"), *FUNCTION, *SPLIT, "--rivals")
    found, doubled, blind = cli(*arguments, "--json").rows
    assert read_patch(PATCH).changes == (Setting("Notes(top_k=)", 3, 2),)
    assert found["spent"] == 2
    held_out = found["held_out"]
    assert (held_out["gain"]["fixed"], held_out["gain"]["broken"]) == (["cy/sister"], [])
    assert held_out["gain"]["low"] < 0 < held_out["gain"]["points"] == 50
    assert held_out["answer_tokens"] > 0
    assert [rival["patch"][0]["value"] for rival in (doubled, blind)] == [4, 4]
    # A search setting is tried on a copy of the baseline's memory: the validation sessions are heard once.
    assert sum("Ingrid" in str(event) for event in events()) == 1

    heard = len(events())
    again = cli(*arguments)
    assert len(events()) == heard
    assert "The 95% interval includes no gain" in again.out
    assert "make it permanent:\n  Notes(top_k=3)" in again.out
    assert cli("compare", "baseline", held_out["experiment"], "--json").rows[-1]["case"] == "cy/sister"


def test_a_prompt_through_gepa(cli, rewriter):
    better = "Keep the facts in {messages}, allergies too, as JSON."
    rewriter.prompts = ["Keep allergies, as JSON.", better]
    result = cli("optimize", everyone("city", "allergy"), *FUNCTION, *SPLIT, "--json")
    assert read_patch(PATCH).changes == (Prompt("Notes(instructions=)", better, version(INSTRUCTIONS)),)
    assert result.rows[0]["held_out"]["gain"]["fixed"] == ["cy/allergy"]
    assert result.rows[0]["prompt_tokens"] == {"Notes(instructions=)": 5}
    assert "it drops the placeholder {messages}" in result.err
    shown = json.dumps(rewriter.requests)
    assert "diagnosis" in shown and "I am allergic to peanuts." in shown
    assert "shellfish" not in shown and "penicillin" not in shown


def test_a_rewrite_that_wins_in_training_and_harms_validation_is_rejected(cli, rewriter):
    rewriter.prompts = ["Keep the facts in {messages}: allergies, no pets, as JSON."]
    data = dataset(person("ada", "city", "allergy"), person("bo", "allergy", "dog", "breed"), person("cy", "allergy"))
    (found,) = cli("optimize", data, *FUNCTION, *SPLIT, "--json").rows
    (attempt,) = found["attempts"]
    assert (attempt["kept"], attempt["gain"]["fixed"]) == (False, ["bo/allergy"])
    assert attempt["gain"]["broken"] == ["bo/dog", "bo/breed"]
    assert (found["patch"], found["held_out"], PATCH.exists()) == ([], None, False)
    assert "penicillin" not in str(events())


def test_a_rewrite_that_loses_its_minibatch_never_reaches_validation(cli, rewriter):
    rewriter.prompts = ["Keep the facts in {messages}: no pets, as JSON."]
    result = cli("optimize", everyone("dog", "allergy"), *FUNCTION, *SPLIT)
    assert "No gain (spent 2 answers)" in result.out
    assert not PATCH.exists()


def test_a_model_that_refuses_is_an_error_and_not_a_lack_of_gain(cli, rewriter):
    rewriter.prompts = [Reply("bad key", status=401)]
    assert "No gain" not in cli("optimize", everyone("allergy"), *FUNCTION, *SPLIT, code=2).out


def test_the_budget_holds(cli):
    result = cli("optimize", everyone("city", "sister", "allergy"), *FUNCTION, *SPLIT, "--budget", 2, "--json")
    assert (result.rows[0]["spent"], result.rows[0]["patch"]) == (0, [])
    assert "The budget does not reach to validating Notes(top_k=3)" in result.err
    assert "Set MEMTRACE_MODEL to have it rewritten" in result.err


def test_a_change_that_no_hook_applies_is_not_kept(cli, monkeypatch):
    monkeypatch.setenv("NOTES_IGNORES_PATCH", "1")
    assert "cannot apply Notes(top_k=3)" in cli("optimize", everyone("sister"), *FUNCTION, *SPLIT).err


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (("--train", "ada", "--test", "ada"), "ada is in two parts"),
        (("--train", "ada,bo"), "each need a conversation"),
        (("--out", "absent/patch.toml"), "cannot be written"),
    ],
)
def test_bad_input(cli, arguments, message):
    assert message in cli("optimize", everyone("city"), *FUNCTION, *arguments, code=2).err


@pytest.mark.parametrize(
    ("original", "rewrite", "problem"),
    [
        ("Use $context for $question.", "Answer $question briefly from $context.", None),
        ("Use $context for $question.", "Answer $question.", "drops the placeholder $context"),
        ("Use $context.", "Use $context and $today.", "adds the placeholder $today"),
        ("Use $context.", "Use $context, with prices in $.", "bare $"),
        ("Use {notes}.", 'Use {notes}, and reply {"a": 1}.', "bare {"),
        ("Be brief.", "Be brief, even about $5 or {this}.", None),
        ('Reply in JSON: {"facts": []}', "Reply in JSON, with a list.", 'drops "facts"'),
        ('Say "ADD" or "DELETE".', 'Say "ADD".', "drops DELETE"),
        ("<hint>Sum up.</hint>", "<hint>Sum up briefly.", "drops </hint>"),
        ("Be brief.", " ", "empty"),
        ("Be brief.", "x" * 5000, "adds more than"),
    ],
)
def test_what_a_rewrite_must_keep(original, rewrite, problem):
    found = objection(original, rewrite)
    assert found is None if problem is None else problem in found
