import json

import pytest

from tests.adapters.smartcomment.graphs import Graph, with_faults


@pytest.fixture
def imported(cli, read_trace, tmp_path):
    def load(graph):
        cli("import", graph.save(tmp_path / "graph.json"))
        return read_trace()

    return load


def texts(nodes, kind=None):
    return [node.text for node in nodes if kind in (None, node.kind)]


def test_every_planted_fault_is_named_by_the_files_own_operation_id(imported, cli):
    graph, truth = with_faults()
    imported(graph)
    rows = cli("diagnose", "--failed", "--json").rows
    assert {row["question"]: (row["error_type"], row["operation"]) for row in rows} == truth


@pytest.mark.parametrize(
    "content",
    [
        'Speaker Noor (role: user) says: It\'s "late",\n我住在柏林\nTimestamp: 2024-03-01T09:15:00',
        "It's \"late\",\n我住在柏林\nBelow is this message's metadata:\nSpeaker Name: Noor\nSpeaker Role: user\n",
        'It\'s "late",\n我住在柏林',
    ],
)
def test_a_message_is_only_what_its_speaker_said(imported, content):
    graph = Graph()
    graph.message("D1:1", "Noor", content)
    (message,) = imported(graph).find_nodes()
    assert message.text == 'It\'s "late",\n我住在柏林'
    assert (message.kind, message.speaker, message.key, message.attributes) == (
        "message",
        "Noor",
        "D1:1",
        {"role": "user"},
    )
    assert (message.scope, message.experiment, message.time.isoformat()) == ("noor", "Mem0", "2024-03-01T09:15:00")


@pytest.mark.parametrize(
    "text", ["plain", "it's", 'a "b"', "both ' and \"", "two\nlines", "back\\slash", "柏林", "[1]", ""]
)
def test_a_repr_is_undone(imported, text):
    graph = Graph()
    graph.node(repr(text))
    assert texts(imported(graph).find_nodes()) == [text]


@pytest.mark.parametrize("value", ["'tis the boys'", "'a' and 'b'", "[not a list]", "<Layer object at 0x7f>", "12"])
def test_bare_text_stays_as_it_is(imported, value):
    graph = Graph()
    graph.node(value)
    expected = value[1:-1] if value == "'tis the boys'" else value
    assert texts(imported(graph).find_nodes()) == [expected]


def test_equal_predictions_and_scores_become_each_questions_own(imported):
    trace = imported(with_faults()[0])
    unknown = [answer for answer in trace.answers() if answer.text == "I don't know."]
    assert len({trace.question(answer).text for answer in unknown}) == len(unknown) == 4
    verdicts = {}
    for judge in trace.find_steps(kinds=["judge"]):
        (answer,) = (node for node in trace.inputs(judge) if node.kind == "answer")
        assert texts(trace.inputs(judge), "query") == [trace.question(answer).text]
        verdicts[texts(trace.inputs(judge), "expected")[0]] = judge.attributes
    assert verdicts["a course"]["correct"] is True
    assert verdicts["oboe"]["correct"] is False
    assert texts(trace.nodes(verdicts["oboe"]["evidence"])) == ["The instrument I play is the oboe."]


def test_a_search_reads_the_memories_that_the_file_has_it_write(imported):
    graph, truth = with_faults()
    trace = imported(graph)
    search = trace.step(truth["Which instrument does Noor play?"][1])
    query, hit = trace.inputs(search)
    assert (search.kind, query.kind, hit.text) == ("retrieve", "query", "Noor's brother moved to Bergen")
    assert trace.producer(hit.id).kind == "add"
    assert search.attributes["top_k"] == 2
    assert search.attributes["candidates"] == [{"key": "D1:8", "score": 0.9, "cut": None}]


def test_a_search_that_found_nothing_still_leads_to_its_answer(imported):
    graph = Graph()
    steps = graph.ask("q1", "Who?", {}, "Nobody.", "Noor")
    trace = imported(graph)
    search = trace.step(steps["search"])
    assert (search.status, texts(trace.inputs(search))) == ("empty", ["Who?"])
    assert [step.kind for step in trace.consumers(search.outputs[0])] == ["assemble"]


def test_the_prompt_is_put_together_so_that_it_can_be_replayed(imported):
    graph, truth = with_faults()
    trace = imported(graph)
    generate = trace.step(truth["Where did Noor's brother move to?"][1])
    prompt = "Question: Where did Noor's brother move to?\nMemories:\nNoor's brother moved to Bergen"
    assert texts(trace.inputs(generate)) == [prompt]
    assert generate.attributes["request"]["messages"] == [{"role": "user", "content": prompt}]


def test_a_delete_marker_retires_its_memory(imported):
    graph, truth = with_faults()
    trace = imported(graph)
    (memory,) = (node for node in trace.find_nodes(kinds=["memory"]) if "walnuts" in node.text)
    assert trace.ended_by(memory).id == truth["What is Pavel allergic to?"][1]


def test_raw_turns_inside_a_unit_are_not_a_stored_copy(imported):
    graph = Graph("EverMemOS")
    said = "My ferret is called Clementine."
    message = graph.message("D1:1", "Noor", said)
    unit = {"event_id": "e1", "original_data": [{"content": said}], "subject": None, "episode": None}
    raw = graph.node(json.dumps(unit), "memory_entry", "memory-unit-e1")
    graph.link(graph.op("memory_system.finalize_memory_unit", "initialization"), [message], [raw])
    extract, unit = (
        graph.op("memory_system.extract_memory", "extraction"),
        unit | {"subject": "Pets", "episode": "A chat"},
    )
    for version in (unit, {name: value for name, value in unit.items() if name != "original_data"}):
        graph.link(extract, [raw], [raw := graph.node(json.dumps(version), "memory_entry", "memory-unit-e1")])
    trace = imported(graph)
    assert texts(trace.find_nodes(kinds=["memory"])) == ["Pets: A chat"]
    assert texts(trace.inputs(trace.step(extract))) == [said]


def test_operations_that_read_from_each_other_are_cut_apart(imported):
    graph = Graph()
    first, second, third, fourth = (graph.node(repr(text)) for text in "abcd")
    outer, inner = graph.op("outer", "operation"), graph.op("inner", "operation")
    graph.link(outer, [first], [second])
    graph.link(inner, [second], [third])
    graph.link(outer, [third], [fourth])
    trace = imported(graph)
    steps = [(step.id, texts(trace.inputs(step)), texts(trace.outputs(step))) for step in trace.find_steps()]
    assert steps == [(outer, ["a"], ["b"]), (inner, ["b"], ["c"]), (f"{outer}/2", ["c"], ["d"])]


def test_a_later_stages_file_adds_only_what_is_new(cli, tmp_path):
    graph = Graph()
    _, memory = graph.store(graph.extract("D1:1", "Noor", "I live in Bergen.", ["In Bergen"])[1], "home", "In Bergen")
    built = graph.save(tmp_path / "graph_construction.json")
    graph.ask("q1", "Where?", {memory: "In Bergen"}, "Bergen", "Bergen")
    judged = graph.save(tmp_path / "graph_evaluation.json")
    assert [row["operations"] for row in cli("import", built, judged, judged, "--json").rows] == [2, 4, 0]


def test_graphs_with_the_same_node_ids_share_a_store(cli, read_trace, tmp_path, monkeypatch):
    cli("import", with_faults()[0].save(tmp_path / "a.json"))
    monkeypatch.setenv("MEMTRACE_EXPERIMENT", "tuned")
    cli("import", with_faults(name="graph-2")[0].save(tmp_path / "b.json"))
    assert sorted(answer.experiment for answer in read_trace().answers()) == ["Mem0"] * 7 + ["tuned"] * 7


def test_annotations_become_labels(cli, tmp_path):
    graph, truth = with_faults(annotated=True)
    cli("import", graph.save(tmp_path / "graph.json"))
    labels = [row for row in cli("export").rows if row["type"] == "label"]
    assert [(label["error_type"], label["operation"]) for label in labels] == list(truth.values())


@pytest.mark.parametrize(
    "save",
    [
        lambda whole: json.dumps(whole, separators=(",", ":")).encode(),
        lambda whole: json.dumps(whole, indent="\t", sort_keys=True).replace("\n", "\r\n").encode("utf-8-sig"),
        lambda whole: json.dumps(whole | {"metadata": whole["metadata"] | {"loss": float("nan")}}).encode(),
    ],
    ids=["compact", "sorted, with a BOM and CRLF", "NaN"],
)
def test_the_same_graph_saved_another_way_is_nothing_new(cli, tmp_path, save):
    graph, _ = with_faults()
    cli("import", graph.save(tmp_path / "graph.json"))
    (tmp_path / "other.json").write_bytes(save(graph.whole()))
    assert "nothing new" in cli("import", "other.json").out
