import pytest

import memtrace_plugin as memtrace
from tests.attribution.model.agent import LIVES, MOVED, QUESTION, Agent


@pytest.fixture
def agent(recorded):
    return Agent()


def texts(excerpts):
    return [excerpt["text"] for excerpt in excerpts]


def test_an_answer_leads_back_to_the_one_message_that_said_it(agent, cli):
    home = agent.remember(["Hello there.", MOVED, "Berlin has good bread."], LIVES, "home")
    cat = agent.remember("I have a cat.", "Ada has a cat.", "cat")
    agent.ask([cat, home], "You live in Berlin.")
    [why] = cli("why", "last", "--json").rows
    assert (why["question"]["text"], why["model"]) == (QUESTION, "tiny")
    assert [(search["query"], search["hits"]) for search in why["searches"]] == [(QUESTION, 2)]
    assert [(source["echoed"], texts(source["messages"])) for source in why["sources"]] == [
        (False, ["I have a cat."]),
        (True, [MOVED]),
    ]
    assert [step["kind"] for step in why["sources"][1]["steps"]] == ["add", "extract"]


def test_a_merged_memory_leads_to_each_message_that_is_still_in_it(agent, cli):
    home = agent.update(agent.remember("I live in Paris.", "Ada lives in Paris.", "home"), MOVED, LIVES)
    agent.ask([agent.update(home, "My flat has a red balcony.", f"{LIVES} Her flat has a red balcony.")], "Berlin.")
    [source] = cli("why", "last", "--json").rows[0]["sources"]
    assert texts(source["messages"]) == [MOVED, "My flat has a red balcony."]


def test_a_hit_that_never_reached_the_prompt_is_set_apart(agent, cli):
    agent.ask([agent.remember(MOVED, LIVES, "home")], "Berlin, I guess.", shown=False)
    screen = cli("why", "last").out
    assert "Gathered, but not in the prompt" in screen
    assert "the answer is the model's own" in screen
    assert "The answer's words are in" not in screen


def test_an_answer_that_claims_nothing_echoes_nothing(agent, cli):
    agent.ask([agent.remember("I know Rome.", "Ada knows Rome.", "rome")], "I don't know.")
    assert [source["echoed"] for source in cli("why", "last", "--json").rows[0]["sources"]] == [False]


def test_a_failed_search_is_shown_with_its_error(agent, cli):
    agent.ask([], "I do not know.", error="connection refused")
    assert "failed: connection refused" in cli("why", "last").out


def test_a_long_window_gives_the_message_that_the_answer_repeats(agent, cli):
    lines, window = [], None
    for text in ["Hello.", MOVED, *(f"Small talk {number}." for number in range(300)), QUESTION]:
        lines.append(f"Ada: {text}")
        with agent.step("update", window, agent.hear(text)) as step:
            window = step.output("memory", "\n".join(lines), key="chat", attributes={"role": "window"})
    with agent.step("generate", window) as step:
        step.output("answer", "Berlin.")
    [source] = [each for each in cli("why", "last", "--json").rows[0]["sources"] if each["role"] == "window"]
    assert (source["echoed"], texts(source["messages"])) == (True, [MOVED])


def test_a_leaked_memory_is_shown_without_its_owners_messages(agent, cli):
    leaked = Agent("bob").remember("Between us, I hide in Paris.", "Lives in Paris.", "home")
    agent.ask([leaked], "Paris.")
    screen = cli("why", "last", "--scope", "ada").out
    assert "Lives in Paris." in screen
    assert "Between us" not in screen


def test_an_answer_that_nothing_wrote_says_so(recorded, cli):
    memtrace.variable("answer", "Paris.")
    assert "does not say what wrote" in cli("why", "last").out


def test_trace_text_stays_text(agent, cli):
    hostile = "[red]Berlin[/red] \x1b[2J"
    agent.ask([agent.remember(hostile, hostile, "home")], hostile)
    for screen in (cli("why", "last").out, cli("history", "home").out):
        assert "[red]Berlin[/red] \\x1b[2J" in screen
        assert "\x1b" not in screen


def test_an_unknown_answer_is_refused(agent, cli):
    agent.ask([], "No.")
    assert "memtrace answers" in cli("why", "nothing", code=2).err
