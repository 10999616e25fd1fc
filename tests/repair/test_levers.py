import memtrace_plugin as memtrace
from memtrace_plugin.attribution.diagnosis import Case
from memtrace_plugin.attribution.follow import Diagnoser
from memtrace_plugin.repair.optimization.levers import find_levers
from tests.repair.chats import recall, remember

QUESTION = "Which city do I live in?"


def settings_for(trace, *answers):
    with Diagnoser(trace) as diagnoser:
        diagnoses = [diagnoser.diagnose(Case(answer=answer.id, expected="Berlin")) for answer in answers]
    return {lever.name: (lever.value, lever.candidates) for lever in find_levers(trace, diagnoses).settings}


def memories(scope, others):
    return remember(scope, "I live in Berlin."), [remember(scope, f"I own {n} hats.") for n in range(others)]


def test_top_k_comes_from_the_ranks_of_the_missed_memories(recorded):
    answers = []
    for rank in (2, 3, 5, 9):
        home, (hit, *cut) = memories(f"user{rank}", rank - 1)
        below = [(memory, 0.3, "rank") for memory in (*cut, home)]
        answers.append(recall(f"user{rank}", QUESTION, [hit], "Paris.", below=below))
    assert settings_for(recorded.trace(), *answers) == {"search(top_k=)": (1, (9, 5, 3))}


def test_a_threshold_comes_from_the_scores(recorded):
    home, hits = memories("ada", 1)
    limits = {"top_k": 5, "threshold": 0.5}
    answer = recall("ada", QUESTION, hits, "Paris.", below=[(home, 0.347, "threshold")], limits=limits)
    assert settings_for(recorded.trace(), answer) == {"search(threshold=)": (0.5, (0.34,))}


def test_a_memory_that_a_filter_cut_calls_for_no_limit(recorded):
    home, hits = memories("ada", 1)
    answer = recall("ada", QUESTION, hits, "Paris.", below=[(home, 0.8, "filter")])
    assert settings_for(recorded.trace(), answer) == {}


def test_a_fact_that_the_model_overlooked_calls_for_fewer_hits(recorded):
    home, (first, *rest) = memories("ada", 5)
    answer = recall("ada", QUESTION, [first, home, *rest], "Paris.")
    assert settings_for(recorded.trace(), answer) == {"search(top_k=)": (6, (2,))}


def test_a_window_grows_by_what_was_said_after_the_fact_left_it(recorded):
    lines = ["I live in Berlin.", "I own seven hats.", "I own eight caps.", "I own three mugs."]
    attributes, window = {"window": 100, "settings": {"window": "chat(window=)"}}, None
    for count, line in enumerate(lines, start=1):
        said = memtrace.variable("message", line, scope="ada")
        with memtrace.operation("update", inputs=[window, said], attributes=attributes) as op:
            window = op.output("memory", "\n".join(lines[:count][-2:]), key="chat", attributes={"role": "window"})
    answer = recall("ada", QUESTION, [window], "Paris.")
    value, (wider,) = settings_for(recorded.trace(), answer)["chat(window=)"]
    assert (value, round(wider, -1)) == (100, 200)
