import threading

import pytest
from pydantic import BaseModel

from memtrace_plugin.attribution.model.client import BudgetSpent, MalformedReply, ModelClient, ModelError
from memtrace_plugin.testing.model_server import Reply

HELLO = [{"role": "user", "content": "Hello"}]


class City(BaseModel):
    name: str


def test_an_openai_key_alone_sends_nothing(monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", "sk-test")
    assert ModelClient.from_settings() is None


@pytest.mark.parametrize(("url", "advice"), [("", "needs a key"), ("127.0.0.1:1/v1", "must start with http")])
def test_incomplete_settings_say_what_to_set(monkeypatch, url, advice):
    monkeypatch.setenv("MEMTRACE_MODEL", "tiny")
    monkeypatch.setenv("MEMTRACE_BASE_URL", url)
    with pytest.raises(ModelError, match=advice):
        ModelClient.from_settings()


def test_a_cached_reply_is_reused_by_a_new_client_and_each_sample_is_its_own(serve, tmp_path):
    server = serve(["one", "two"])
    assert server.client(tmp_path).chat(HELLO).text == "one"
    later = server.client(tmp_path)
    assert [later.chat(HELLO).text, later.chat(HELLO, sample=1).text] == ["one", "two"]
    assert (len(server.requests), later.meter.calls, later.meter.cached_calls) == (2, 2, 1)


def test_a_damaged_cache_file_costs_only_another_call(serve, tmp_path):
    client = serve(["one", "two"]).client(tmp_path)
    client.chat(HELLO)
    next(tmp_path.glob("replies/*")).write_text('{"te', encoding="utf-8")
    assert client.chat(HELLO).text == "two"


def test_a_rate_limit_is_waited_out(serve):
    limited = Reply("slow down", status=429, headers={"retry-after-ms": "1"})
    assert serve([limited, limited, "fine"]).client().chat(HELLO).text == "fine"


@pytest.mark.parametrize(
    ("status", "advice"), [(429, "run again later"), (401, "MEMTRACE_API_KEY"), (404, "does not serve tiny")]
)
def test_a_refusal_says_what_to_do_and_never_repeats_the_key(serve, status, advice):
    client = serve(lambda _: Reply("bad key sk-secret", status=status)).client(retries=0)
    with pytest.raises(ModelError, match=advice) as raised:
        client.chat(HELLO)
    assert "sk-secret" not in str(raised.value)


def test_a_server_that_hangs_times_out_and_is_then_left_alone(serve):
    released = threading.Event()
    client = serve(lambda _: released.wait(60) and "late").client(retries=0, timeout=0.05)
    with pytest.raises(ModelError, match="timed out"):
        client.chat(HELLO)
    released.set()
    with pytest.raises(ModelError, match="timed out") as raised:
        client.chat(HELLO)
    assert raised.value.__cause__ is None


@pytest.mark.parametrize("accepted", [{"type": "json_object"}, None])
def test_a_server_without_json_schema_is_asked_more_simply_from_then_on(serve, accepted):
    def respond(request):
        return '{"name": "Berlin"}' if request.get("response_format") == accepted else Reply("no", status=400)

    server = serve(respond)
    client = server.client()
    assert client.structured(HELLO, City).name == "Berlin"
    learning = len(server.requests)
    client.structured(HELLO, City)
    assert len(server.requests) == learning + 1


def test_a_reasoning_model_gets_the_parameters_that_it_takes(serve):
    def respond(request):
        if "max_tokens" in request:
            return Reply("Use 'max_completion_tokens' instead.", status=400)
        return Reply("'temperature' does not support 0", status=400) if "temperature" in request else "fine"

    server = serve(respond)
    assert server.client().chat(HELLO, max_tokens=7).text == "fine"
    assert server.requests[-1]["max_completion_tokens"] == 7


@pytest.mark.parametrize("text", ['```json\n{"name": "Berlin"}\n```', '<think>{"a"</think>Sure: {"name": "Berlin"}!'])
def test_json_is_found_among_other_words(serve, text):
    assert serve([text]).client().structured(HELLO, City).name == "Berlin"


def test_a_cut_off_reply_is_asked_for_again_with_more_room(serve):
    server = serve([Reply('{"name": "Ber', finish_reason="length"), '{"name": "Berlin"}'])
    assert server.client().structured(HELLO, City, max_tokens=10).name == "Berlin"
    assert [request["max_tokens"] for request in server.requests] == [10, 40]


def test_a_malformed_reply_is_explained_to_the_model_once(serve):
    server = serve(lambda _: '{"town": "Berlin"}')
    with pytest.raises(MalformedReply):
        server.client().structured(HELLO, City)
    assert len(server.requests) == 2
    assert "name: Field required" in server.requests[1]["messages"][-1]["content"]


def test_no_call_is_made_that_could_pass_the_budget(serve):
    server = serve(lambda _: Reply("ok", input_tokens=60))
    outer = server.client()
    client = outer.metered(100)
    client.chat(HELLO, max_tokens=30)
    with pytest.raises(BudgetSpent):
        client.chat(HELLO, max_tokens=30)
    assert (len(server.requests), outer.meter.input_tokens) == (1, 60)
