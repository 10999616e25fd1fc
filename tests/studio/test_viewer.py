"""The viewer's pages, without a browser."""

import html
import json
import os
import re
import socket
import time

import pytest
from starlette.testclient import TestClient

import memtrace_plugin as memtrace
from memtrace_plugin.graph.schema import StoredDiagnosis
from memtrace_plugin.store import notes
from memtrace_studio.viewer import visit
from memtrace_studio.viewer.app import create_viewer
from tests.studio import app


@pytest.fixture
def viewer(store_path, monkeypatch):
    monkeypatch.setattr(visit, "_PATIENCE", 120)
    with TestClient(create_viewer(str(store_path))) as client:
        yield client


def words(reply, status=200):
    assert reply.status_code == status, reply.text
    main = re.sub(r"</?(b|ins|del)>", "", reply.text.partition("<main>")[2].partition("</main>")[0])
    return " ".join(html.unescape(re.sub(r"<[^>]*>", " ", main)).split())


def listed(reply):
    return re.findall(r'data-item href="answer\?id=([\w-]+)"', reply.text)


def test_before_there_is_a_trace_it_says_how_to_get_one_and_makes_no_store(viewer, store_path, play):
    assert "memtrace run -- python app.py" in words(viewer.get("/"))
    assert "There is no trace" in words(viewer.get("/findings"), 400)
    before = viewer.get("/pulse").json()
    assert not store_path.exists()
    play()
    assert viewer.get("/pulse").json() != before


@pytest.mark.parametrize(
    ("query", "answers"),
    [
        ("", ["name", "food", "city"]),
        ("scope=ada", ["food", "city"]),
        ("scope=+ada+&until=9 March 2026", ["food", "city"]),
        ("since=2026-03-10", ["name"]),
        ("verdict=retrieval", ["food"]),
        ("verdict=diagnosed&scope=ada", ["food", "city"]),
        ("verdict=labelled", []),
        ("q=paris", ["city"]),
        ("q=allergic", ["food"]),
        ("q=allergic&verdict=update", []),
        ('q="%25_*(', ["name", "food", "city"]),
        ('q=paris"+OR+(', []),
    ],
)
def test_answers_are_filtered_and_searched(viewer, diagnosed, query, answers):
    reply = viewer.get(f"/?{query}")
    assert listed(reply) == [f"answer-{name}" for name in answers]
    assert ("No answer fits" in words(reply)) == (not answers)


@pytest.mark.parametrize(
    ("address", "status", "message"),
    [
        ("/answer?id=nothing", 400, "No answer has the id"),
        ("/answer", 400, "id: Field required"),
        ("/answer?id=answer-city&step=nothing", 400, "no operation 'nothing'"),
        ("/?since=someday", 400, "Since:"),
        ("/?page=0", 400, "page:"),
        ("/?verdict=odd", 400, "no verdict 'odd'"),
        ("/search?q=a&kind=odd", 400, "no kind 'odd'"),
        ("/history?id=said-city", 400, "Only a memory has versions"),
        ("/graph", 400, "around one node"),
        ("/docs", 404, "no such page"),
    ],
)
def test_a_bad_address_gets_a_sentence(viewer, diagnosed, address, status, message):
    assert message in words(viewer.get(address), status)


def test_a_retrieval_shows_its_cut_off_and_the_one_that_was_missed(viewer, diagnosed):
    thai, pasta, allergy = (app.MEMORIES[key] for key in ("thai", "pasta", "allergy"))
    table = f"1 0.800 {thai} 2 0.700 {pasta} Cut-off: top 2 3 0.600 {allergy}"
    assert f"{table} missed rank" in words(viewer.get("/answer?id=answer-food"))
    assert f"{table} rank" in words(viewer.get("/step?id=search-food"))


def test_a_cut_candidate_of_another_user_keeps_its_text_to_itself(viewer, play):
    def story():
        app.ada()
        with app.turn("bob", "Any allergies?", scope="bob", session="bob", time="2026-04-01") as said:
            app.answer("bob", said, "No.", {}, ["allergy"])

    play(story)
    shown = words(viewer.get("/step?id=search-bob"))
    assert "Nothing was returned" in shown
    assert "peanuts" not in shown


def test_a_memorys_versions_its_impact_search_and_findings(viewer, diagnosed):
    versions = viewer.get("/history?id=memory-home")
    assert re.findall(r"<h2>(\w+)</h2>", versions.text)[:2] == ["Updated", "Added"]
    assert "<del>lives in Berlin and cycles </del>" in versions.text
    impact = viewer.get("/impact?id=said-thai")
    assert listed(impact) == ["answer-food"]
    assert "To: Which food am I allergic to?" in words(impact)
    assert "It influenced nothing" in words(viewer.get("/impact?id=answer-city"))
    assert "Ada lives in Berlin" in words(viewer.get("/search?q=berlin&kind=memory&live=2026-01-20"))
    assert "Nothing has these words" in words(viewer.get("/search?q=berlin&kind=memory&live=2026-03-01"))
    assert 'href="step?id=extract-failed"' in viewer.get("/findings").text
    assert "extract-failed" not in viewer.get("/findings?scope=ada").text


def test_slow_work_gets_a_waiting_page_and_then_its_result(viewer, diagnosed, monkeypatch):
    monkeypatch.setattr(visit, "_PATIENCE", 0)
    waiting = viewer.get("/findings")
    assert "Checking the trace" in words(waiting, 202)
    job = html.unescape(re.search(r'data-job="([^"]+)"', waiting.text)[1])
    while viewer.get(f"/{job}").json()["running"]:
        time.sleep(0.05)
    assert "1 error" in words(viewer.get("/findings"))


def test_a_forgotten_user_leaves_the_viewers_kept_results(viewer, diagnosed, cli):
    assert "peanuts" in words(viewer.get("/search?q=allergic"))
    cli("forget", "--scope", "ada")
    assert "peanuts" not in words(viewer.get("/search?q=allergic"))


def test_labels_are_exported_as_cases_that_diagnose_reads(viewer, diagnosed, cli, tmp_path):
    assert "No labels yet" in words(viewer.get("/labels"))
    accepted = {"error_type": "update", "operation": "update-tram"}
    assert "Accepted" in words(viewer.post("/label?id=answer-city", data=accepted))
    viewer.post("/label?id=answer-food", data=accepted)
    corrected = {"error_type": "response", "operation": "generate-food", "note": "Süß"}
    assert "Corrected to response" in words(viewer.post("/label?id=answer-food", data=corrected))
    for refused in ({"error_type": "odd"}, {"error_type": "update", "operation": "nothing"}, {"note": "x" * 200_000}):
        assert viewer.post("/label?id=answer-food", data=refused).status_code == 400
    assert listed(viewer.get("/labels")) == ["answer-food", "answer-city"]

    exported = viewer.get("/cases.jsonl")
    city, food = map(json.loads, exported.text.splitlines())
    assert (city["question"], city["expected"]) == ("Which city do I live in?", "Berlin")
    assert {name: food[name] for name in corrected} == corrected
    (tmp_path / "cases.jsonl").write_bytes(exported.content)
    assert [row["operation"] for row in cli("diagnose", "--cases", "cases.jsonl", "--json").rows] == [
        "update-tram",
        "search-food",
    ]


def test_a_recorded_verdict_marks_the_answer_and_fills_in_what_was_expected(viewer, play):
    def story():
        app.ada()
        memtrace.expect("Berlin", "answer-city", correct=False)

    play(story)
    assert "Which city do I live in? judged wrong" in words(viewer.get("/"))
    assert 'name="expected" value="Berlin"' in viewer.get("/answer?id=answer-city").text
    assert "Type what" in words(viewer.post("/diagnose?id=answer-city", data={"expected": " "}), 400)


def test_the_viewers_own_queries_run_on_either_store(any_store, play, cli):
    play(app.ada)
    cli("diagnose", "answer-city", "--expected", "Berlin")
    with TestClient(create_viewer(os.environ["MEMTRACE_STORE"])) as viewer:
        before = viewer.get("/pulse").json()
        viewer.post("/label?id=answer-city", data={"error_type": "update"})
        assert viewer.get("/pulse").json() != before
        for view in ("/?verdict=update&scope=ada&since=2026-01-01", "/labels"):
            assert listed(viewer.get(view)) == ["answer-city"]


def test_a_diagnosis_in_another_tools_form_is_left_out(viewer, play, read_trace):
    play(app.ada)
    notes.save(read_trace().store, [StoredDiagnosis(id="d", case="c", answer="answer-city", verdict="odd")])
    assert "Is this answer wrong?" in words(viewer.get("/answer?id=answer-city"))


def test_lists_are_paged_and_the_graph_comes_a_few_neighbours_at_a_time(viewer, play):
    def story():
        template = memtrace.variable("template", "Be brief.", id="template")
        for number in range(60):
            with memtrace.operation("generate", inputs=[template]) as generation:
                generation.output("answer", "Yes.", id=f"answer-{number}")

    play(story)
    pages = [listed(viewer.get(f"/?page={number}")) for number in (1, 2, 3)]
    assert [len(page) for page in pages] == [25, 25, 10]
    assert len({name for page in pages for name in page}) == 60
    first = json.loads(html.unescape(re.search(r'data-graph="([^"]+)"', viewer.get("/graph?id=template").text)[1]))
    assert len(first["nodes"]) <= 24
    seen, address = set(), "neighbours?id=template"
    while address:
        found = viewer.get(f"/{address}").json()
        assert len(found["nodes"]) <= 13
        seen |= {node["data"]["id"] for node in found["nodes"]}
        address = found["next"]
    assert len(seen) == 61


@pytest.mark.parametrize("command", [["ui"], ["studio", "down"]])
def test_listening_beyond_loopback_needs_a_good_token(cli, monkeypatch, down, command):
    command = [down if part == "down" else part for part in command]
    monkeypatch.setattr(socket, "create_server", lambda *_, **__: pytest.fail("It began to listen."))
    assert "needs MEMTRACE_UI_TOKEN" in cli(*command, "--host", "0.0.0.0", code=2).err
    monkeypatch.setenv("MEMTRACE_UI_TOKEN", "1234")
    assert "at least 16" in cli(*command, "--host", "0.0.0.0", code=2).err


def test_a_taken_port_and_a_missing_address_are_refused(cli):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        assert "--port" in cli("ui", "--port", taken.getsockname()[1], code=2).err
    assert "MEMTRACE_STUDIO" in cli("studio", code=2).err
