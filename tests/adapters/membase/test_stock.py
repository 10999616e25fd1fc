"""MemBase's own scripts, unmodified, from the checkout that MEMTRACE_TEST_MEMBASE names. The model is scripted."""

import json
import os
import threading
import time
from contextlib import ExitStack
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path

import pytest

from memtrace_plugin.attribution.checks.api import check
from memtrace_plugin.testing.model_server import ModelServer, Reply
from tests.adapters.membase import story
from tests.adapters.membase.stock import KEY, TOP_K, Stock
from tests.adapters.membase.story import ALLERGY, CITY, COURSE, DISTANCE, FERRET, INSTRUMENT

pytestmark = pytest.mark.slow

NEED_TORCH = ("A-MEM", "HippoRAG2", "MemOS")
IN_ALL = {CITY: ("response", "question-answering"), DISTANCE: ("judge", "llm-judge")}
# Each wrong answer, with its type and the operation to blame.
PLANTED = {
    "Long-Context": dict.fromkeys([FERRET, COURSE, ALLERGY, INSTRUMENT], ("update", "Long-Context.add_message")),
    "NaiveRAG": {INSTRUMENT: ("retrieval", "NaiveRAG.retrieve")},
    "Mem0": {
        FERRET: ("extraction", "mem0.extract_facts"),
        COURSE: ("update", "mem0.update"),
        ALLERGY: ("deletion", "mem0.delete"),
        INSTRUMENT: ("retrieval", "mem0.search"),
    },
    "EverMemOS": {FERRET: ("extraction", "EverMemOS.add_message"), INSTRUMENT: ("retrieval", "EverMemOS.retrieve")},
    "LangMem": {
        FERRET: ("extraction", "LangMem.add_message"),
        COURSE: ("update", "LangMem.add_message"),
        ALLERGY: ("deletion", "LangMem.add_message"),
        INSTRUMENT: ("retrieval", "LangMem.retrieve"),
    },
    "A-MEM": {INSTRUMENT: ("retrieval", "A-MEM.retrieve")},
    "HippoRAG2": {INSTRUMENT: ("retrieval", "HippoRAG2.retrieve")},
    "MemOS": {FERRET: ("extraction", "MemOS.add_message"), INSTRUMENT: ("retrieval", "MemOS.retrieve")},
}
# The layers that MemBase's own --tracing covers.
ANNOTATED = ("Long-Context", "NaiveRAG", "Mem0", "EverMemOS")
TYPED_FROM = Path.cwd()


def setting(name, what):
    if not os.environ.get(name):
        pytest.skip(f"set {name} to {what}")
    return TYPED_FROM / os.environ[name]


@pytest.fixture
def stock(host_python, tmp_path):
    checkout = setting("MEMTRACE_TEST_MEMBASE", "a checkout of github.com/zjunlp/MemBase")
    with ExitStack() as stack:

        def make(layer, respond=story.respond, folder="run", flag=True):
            if layer in NEED_TORCH:
                python = setting("MEMTRACE_TEST_MEMBASE_PYTHON", f"a Python with MemTrace and what {layer} needs")
            else:
                python = host_python("membase")
            server = stack.enter_context(ModelServer(respond, story.embed))
            return Stock(checkout, python, server.url, layer, tmp_path / folder, flag)

        yield make


def blamed(cli, trace):
    """For each failed question, its type and the blamed operation."""
    rows = cli("diagnose", "--failed", "--json").rows
    return {row["question"]: (row["error_type"], trace.step(row["operation"])) for row in rows}


@pytest.mark.parametrize("layer", PLANTED)
def test_the_three_stages_make_one_graph_in_which_each_planted_fault_is_found(
    layer, stock, cli, read_trace, store_path, monkeypatch
):
    run = stock(layer)
    said = run.all_stages(*["--tracing"] * (layer in ANNOTATED))
    assert "memtrace:" not in said
    trace = read_trace()
    found = blamed(cli, trace)
    assert {question: (kind, step.name) for question, (kind, step) in found.items()} == IN_ALL | PLANTED[layer]
    for question, (kind, step) in found.items():
        # Of the many operations of that name, it is the one that had this fact or this question in hand.
        held = story.QUESTIONS[question][0] if kind in ("extraction", "update", "deletion") else question
        assert any(held in node.text for node in trace.inputs(step))

    steps = trace.find_steps()
    assert {(step.scope, step.experiment) for step in steps} == {("locomo-1", layer), ("locomo-2", layer)}
    assert len({step.run for step in steps}) == 3
    assert [node.text for node in trace.find_nodes(kinds=["message"]) if node.scope == "locomo-1"] == [
        text for _, text, _ in story.TURNS[:-1]
    ]
    assert len(trace.answers()) == len(story.QUESTIONS)
    for judge in trace.find_steps(kinds=["judge"]):
        query, _, expected = trace.inputs(judge)
        (evidence,) = trace.nodes(judge.attributes["evidence"])
        assert (expected.text, evidence.key.partition(":")[2]) == story.QUESTIONS[query.text]
    searches = trace.find_steps(kinds=["retrieve"])
    assert all(hit.producer for search in searches for hit in trace.inputs(search)[1:])
    if layer != "Long-Context":
        limits = {(search.attributes["top_k"], search.attributes["settings"]["top_k"]) for search in searches}
        assert limits == {(TOP_K, "SearchRunnerConfig(top_k=)")}
    assert [finding for finding in check(trace) if finding.severity == "error"] == []
    assert KEY not in cli("export").out
    assert not any(KEY.encode() in file.read_bytes() for file in store_path.parent.rglob("*") if file.is_file())

    if layer in ANNOTATED:
        monkeypatch.setenv("MEMTRACE_STORE", str(store_path.with_name("imported.db")))
        cli("import", *sorted(run.folder.glob("traced_data/*/graph_*.json"), key=lambda file: file.stat().st_size))
        imported = blamed(cli, read_trace())
        assert {question: kind for question, (kind, _) in imported.items()} == {
            question: kind for question, (kind, _) in found.items()
        }


def test_membases_own_files_are_the_same_with_the_flag_off(stock):
    def files(flag):
        run = stock("Long-Context", folder=f"flag-{flag}", flag=flag)
        run.run(*run.construction())
        # One worker, or the rows come in whichever order the trajectories finish.
        run.run(*run.search("--num-workers", 1))
        run.run(*run.evaluation())
        return {file.relative_to(run.saved): file.read_bytes() for file in run.saved.rglob("*.json")}

    traced = files(flag=True)
    assert len(traced) == 6
    assert traced == files(flag=False)


@pytest.mark.parametrize("layer", ["Mem0", "EverMemOS"])
def test_an_error_that_the_layer_only_prints_is_a_failed_operation(layer, stock, read_trace):
    def respond(request):
        if "Clementine" in json.dumps(request) and "boundary detection" not in json.dumps(request):
            return Reply("The quota is spent.", status=400)
        return story.respond(request)

    run = stock(layer, respond)
    assert "Error in add_message" in run.run(*run.construction("--end-idx", 1))
    trace = read_trace()
    failed = [step for step in trace.find_steps() if step.status == "failed"]
    assert "The quota is spent." in failed[0].error
    (extraction,) = (step for step in failed if step.kind == "extract")
    assert "Clementine" in trace.inputs(extraction)[0].text


class Reranker(BaseHTTPRequestHandler):
    """vLLM's rerank route, which thinks little of oboes."""

    def do_POST(self):
        documents = json.loads(self.rfile.read(int(self.headers["Content-Length"])))["documents"]
        results = [{"index": at, "relevance_score": float("oboe" not in text)} for at, text in enumerate(documents)]
        self.send_response(200)
        self.send_header("Content-Type", "application/json")
        self.end_headers()
        self.wfile.write(json.dumps({"results": results}).encode())


def test_a_memory_that_evermemos_found_in_its_second_round_and_reranked_away(stock, cli, read_trace):
    def respond(request):
        prompt = json.dumps(request)
        if "retrieval evaluation" in prompt and INSTRUMENT in prompt:
            return '{"is_sufficient": false}'
        if "query reformulation" in prompt:
            return '{"queries": ["oboe rehearsal"]}'
        if ("Please answer" in prompt and CITY in prompt) or ("Generated answer" in prompt and story.WORK in prompt):
            return Reply("The quota is spent.", status=400)
        return story.respond(request)

    run = stock("EverMemOS", respond)
    with HTTPServer(("127.0.0.1", 0), Reranker) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        url = f"http://127.0.0.1:{server.server_port}/v1/rerank"
        run.configure(retrieval_config={"use_reranker": True, "reranker_model": "scripted", "reranker_base_url": url})
        try:
            run.all_stages()
        finally:
            server.shutdown()
    faults = {row["question"]: row["faults"][0] for row in cli("diagnose", "--failed", "--json").rows}
    assert (faults[INSTRUMENT]["error_type"], faults[INSTRUMENT]["mechanism"]) == ("retrieval", "rerank")

    # MemBase counts a model's error as a wrong answer, and says nothing of it in its results.
    assert (faults[CITY]["error_type"], faults[CITY]["mechanism"]) == ("response", "hidden error")
    assert faults[story.WORK]["error_type"] == "judge"
    failed = [step for step in read_trace().find_steps() if step.status == "failed"]
    assert [step.id for step in failed] == [faults[question]["operation"] for question in (CITY, story.WORK)]


def test_a_killed_stage_keeps_what_it_did_apart_from_the_build_that_follows(stock, read_trace, store_path):
    reached, killed = threading.Event(), threading.Event()

    def respond(request):
        if "oboe" in json.dumps(request):
            reached.set()
            killed.wait()
        return story.respond(request)

    run = stock("LangMem", respond)
    with run.start(*run.construction("--end-idx", 1)) as process:
        try:
            assert reached.wait(300)
            deadline = time.monotonic() + 60
            while len(read_trace().find_steps()) < 3 and time.monotonic() < deadline:
                time.sleep(0.2)
        finally:
            process.kill()
            killed.set()
    memories = [node.text for node in read_trace().find_nodes(kinds=["memory"])]
    assert memories == ["Pavel signed up for a fencing course", "Pavel is allergic to walnuts"]

    assert "this build's experiment is LangMem-2" in run.run(*run.construction("--end-idx", 1))
    experiments = [step.experiment for step in read_trace().find_steps()]
    assert (experiments.count("LangMem"), experiments.count("LangMem-2")) == (3, 10)


def test_the_runner_classes_with_a_layer_of_ones_own_and_with_questions_in_mid_conversation(stock, cli, read_trace):
    def respond(request):
        prompt = json.dumps(request)
        if "reference answer" in prompt:
            return '{"score": 0}'
        return "To Lisbon." if "personal AI assistant" in prompt else story.respond(request)

    run = stock("Long-Context", respond)
    run.run(Path(__file__).with_name("runners_app.py"), "My brother Idris moved to Bergen.", CITY, "Bergen")
    rows = cli("diagnose", "--failed", "--json").rows
    assert {(row["experiment"], row["scope"], row["error_type"]) for row in rows} == {
        ("Forgetful", "locomo-2", "unknown"),
        ("Long-Context", "realmem-Noor", "response"),
    }
    assert "memtrace_memories" in cli("doctor", code=None).out
