"""Runs, messages and spans, sent while the app runs."""

import os
import socket
import threading
import time

import pytest
from opentelemetry import trace as otel
from starlette.responses import HTMLResponse

import memtrace_plugin as memtrace
from memtrace_plugin.recording import activation
from memtrace_studio import relay, runs
from memtrace_studio.client import Run, Studio
from tests.studio import app
from tests.studio.stand_in import serving

pytestmark = pytest.mark.usefixtures("patient")


@pytest.fixture
def backend(stand_in, monkeypatch):
    monkeypatch.setenv("MEMTRACE_OTEL", "1")
    monkeypatch.setenv("OTEL_EXPORTER_OTLP_ENDPOINT", stand_in.url)
    return stand_in


def spoken(studio, run):
    return [(reply["replyName"], reply["replyRole"], reply["messages"][0]["content"]) for reply in studio.chat(run)]


def test_each_session_is_a_run_with_its_chat(studio, play, tmp_path):
    play(app.ada)
    assert spoken(studio, "march") == [
        ("ada", "user", "Which city do I live in?"),
        ("Friday", "assistant", "You live in Paris."),
        ("ada", "user", "Which food am I allergic to?"),
        ("Friday", "assistant", "None that I know of."),
    ]
    assert [status for run, status in studio.registrations if run == "march"] == ["running", "done"]
    assert set(studio.runs) == {"january", "february", "march"}
    assert (studio.runs["march"]["name"], studio.runs["march"]["project"]) == ("ada · march", tmp_path.name)


def test_messages_arrive_before_the_app_ends(studio):
    activation.enable()
    app.ada()
    deadline = time.monotonic() + 60
    while len(studio.chat("march")) < 4 and time.monotonic() < deadline:
        time.sleep(0.05)
    assert len(studio.chat("march")) == 4
    assert (studio.runs["march"]["status"], studio.runs["march"]["pid"]) == ("running", os.getpid())


def test_memory_spans_follow_the_conventions_and_link_to_their_sources(studio, play):
    play(app.ada)
    search, write, update = (studio.span(name) for name in ("search-food", "add-thai", "update-tram"))
    assert [each["name"] for each in (search, write, update)] == ["search_memory", "create_memory", "update_memory"]
    assert search["attributes"]["gen_ai"]["memory"] == {
        "record": {"count": 2},
        "query": {"text": "Which food am I allergic to?"},
        "records": [
            {"id": "thai", "content": app.MEMORIES["thai"], "score": 0.8},
            {"id": "pasta", "content": app.MEMORIES["pasta"], "score": pytest.approx(0.7)},
        ],
    }
    assert (search["conversationId"], search["parentSpanId"]) == ("march", studio.span("turn-food")["spanId"])
    assert {"traceId": write["traceId"], "spanId": write["spanId"]} in search["links"]
    dialog = update["attributes"]["agentscope"]["function"]
    assert {"memory": app.MEMORIES["home"], "key": "home"} in dialog["input"]["inputs"]
    assert dialog["output"]["outputs"] == [{"memory": "Ada takes the tram to work", "key": "home"}]
    assert isinstance(otel.get_tracer_provider(), otel.ProxyTracerProvider)


def test_a_failed_operation_says_so_in_its_row(studio, play):
    play(app.mallory)
    failed = studio.span("extract-failed")
    assert failed["status"]["code"] == 2
    assert failed["attributes"]["agentscope"]["function"]["name"].startswith("✕ failed")


def test_secrets_and_odd_values_do_not_reach_studio(studio, play, caplog):
    key = "sk-abcdefghijklmnop0123456789"

    def story():
        with app.turn("odd", f"My key is {key} \ud800\0", scope="ada", session="odd", time="2026-01-05") as said:
            app.remember("odd", said, f"Ada's key is {key}")
            with memtrace.operation("retrieve", name=7, inputs=[said], attributes={"candidates": 3}) as search:
                search.fail(f"401 for {key}")

    play(story)
    assert (len(studio.spans_of("odd")), len(studio.chat("odd")), caplog.messages) == (4, 1, [])
    assert key not in str((studio.spans, studio.messages))


def test_a_run_that_the_app_reports_is_joined_and_never_registered(studio, play):
    Studio(studio.url).register(Run("theirs", "their project", "their name", "2026-03-09 18:00:00"), "running")
    play(app.ada, studio_run="theirs")
    assert [each for each in studio.registrations if each[0] in ("theirs", "march")] == [("theirs", "running")]
    assert studio.chat("theirs") == []
    assert studio.span("search-food")["conversationId"] == "theirs"


def test_a_uuid_is_shortened_in_the_runs_name_only():
    run = runs.run_for(None, "ada", "c601cf9d437c4cc7953ec91a2b3c4d5e")
    assert (run.id, run.name) == ("c601cf9d437c4cc7953ec91a2b3c4d5e", "ada · c601cf9d")


@pytest.mark.parametrize("session", ["1e5", "1.50", "a/b?c", "null"])
def test_a_session_id_that_studio_would_mangle_keeps_its_spans(studio, play, session):
    def story():
        with app.turn("only", "Hello.", scope="ada", session=session, time="2026-01-05"):
            pass

    play(story)
    (run,) = studio.runs
    assert len(studio.spans_of(run)) == 1
    assert "/" not in run


def test_a_benchmark_without_sessions_gets_a_run_for_each_user_in_the_experiments_project(studio, play):
    def story():
        memtrace.operation("other", name="nobody's").finish()
        for user in ("one", "two"):
            with memtrace.context(scope=user, experiment="naive/rag"):
                question = memtrace.variable("query", "Where?", attributes={"category": "single-hop"})
                with memtrace.operation("generate", inputs=[question]) as generation:
                    generation.output("answer", "Paris")

    play(story)
    assert [(run["project"], run["name"]) for run in studio.runs.values()] == [
        ("naive-rag", "one"),
        ("naive-rag", "two"),
    ]
    assert [text for *_, text in spoken(studio, next(iter(studio.runs)))] == ["Where?", "Paris"]


def test_when_studio_is_down_there_is_one_warning_and_a_whole_trace(down, play, monkeypatch, caplog, read_trace):
    monkeypatch.setenv("MEMTRACE_STUDIO", down)
    play()
    (warning,) = caplog.messages
    assert f"{down} cannot be reached" in warning
    assert len(read_trace().answers()) == 3


def test_no_text_goes_to_a_server_that_is_not_studio(play, monkeypatch, caplog):
    methods = []

    async def other(scope, receive, send):
        methods.append(scope["method"])
        await HTMLResponse("<p>Welcome</p>")(scope, receive, send)

    with serving(other) as url:
        monkeypatch.setenv("MEMTRACE_STUDIO", url)
        play()
    (warning,) = caplog.messages
    assert "is not AgentScope Studio" in warning
    assert methods == ["GET"]


def test_the_app_and_its_store_never_wait_for_a_studio_that_hangs(monkeypatch, caplog, read_trace):
    with socket.create_server(("127.0.0.1", 0)) as silent:
        monkeypatch.setenv("MEMTRACE_STUDIO", f"127.0.0.1:{silent.getsockname()[1]}")
        monkeypatch.setattr(relay, "EXIT_PATIENCE", 0.05)
        activation.enable()
        app.ada()
        with silent.accept()[0]:
            app.mallory()
            assert memtrace.flush()
            assert len(read_trace().answers()) == 3
            assert caplog.messages == []
            activation.disable()
        for thread in threading.enumerate():
            if thread.name == "memtrace-relay":
                thread.join(10)
    assert len(caplog.messages) == 1


def test_what_a_slow_server_cannot_take_is_dropped_from_a_bounded_queue(monkeypatch, caplog, recorded):
    release, sent = threading.Event(), []

    class Destination:
        send = sent.extend

        def close(self):
            pass

    monkeypatch.setattr(relay, "MAX_OPERATIONS", 3)
    listener = relay.Relay("The server", lambda: release.wait() and Destination)
    listener.hear([memtrace.operation("other") for _ in range(10)])
    release.set()
    listener.close()
    assert len(sent) == 3
    assert ["not keeping up" in message for message in caplog.messages] == [True]


def test_a_backend_gets_spans_and_headers_but_no_text(backend, play, monkeypatch):
    monkeypatch.setenv("OTEL_EXPORTER_OTLP_HEADERS", "x-team=blue")
    monkeypatch.setenv("OTEL_SERVICE_NAME", "assistant")
    play(app.ada)
    search = backend.span("search-food")
    assert search["attributes"]["gen_ai"]["memory"] == {"record": {"count": 2}}
    assert search["resource"]["attributes"]["service"]["name"] == "assistant"
    assert not any(word in str(backend.spans) for word in ("Berlin", "peanuts", "allergic", "Paris"))
    assert {(path, headers["x-team"]) for path, headers in backend.requests} == {("/v1/traces", "blue")}
    assert isinstance(otel.get_tracer_provider(), otel.ProxyTracerProvider)


def test_a_backend_gets_text_when_asked(backend, play, monkeypatch):
    monkeypatch.setenv("MEMTRACE_OTEL_TEXT", "1")
    play(app.ada)
    records = backend.span("add-home")["attributes"]["gen_ai"]["memory"]["records"]
    assert records == [{"id": "home", "content": app.MEMORIES["home"]}]


def test_a_backends_settings_do_not_reach_studio(studio, play, monkeypatch):
    monkeypatch.setenv("OTEL_EXPORTER_OTLP_HEADERS", "x-key=secret")
    monkeypatch.setenv("OTEL_EXPORTER_OTLP_COMPRESSION", "gzip")
    play(app.ada)
    assert studio.spans
    assert "secret" not in str(studio.requests)


def test_an_unknown_protocol_is_named_in_one_warning(backend, play, monkeypatch, caplog):
    monkeypatch.setenv("OTEL_EXPORTER_OTLP_PROTOCOL", "pigeon")
    play(app.ada)
    (warning,) = caplog.messages
    assert "OTEL_EXPORTER_OTLP_PROTOCOL" in warning
