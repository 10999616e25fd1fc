"""The app's side of an EverOS search through `requests`. The conformance suite plays `httpx` on the real server."""

import io
import json

import openai
import pytest
import requests

import memtrace_plugin as memtrace
from memtrace_plugin.testing.model_server import ModelServer
from tests.adapters.views import View

FOUND = {"request_id": "r1", "data": {"episodes": [{"id": "ada_ep_1", "episode": "Ada moved to Berlin."}]}}


def post(path, reply):
    class Canned(requests.adapters.BaseAdapter):
        def send(self, request, **_):
            response = requests.Response()
            response.status_code, response.raw, response.request = 200, io.BytesIO(reply.encode()), request
            return response

    session = requests.Session()
    session.mount("canned://", Canned())
    return session.post(f"canned://everos{path}", json={"user_id": "ada", "query": "Where do I live?"})


def test_the_prompt_joins_the_search_that_the_server_recorded(recorded):
    with memtrace.operation("retrieve", name="everos.search", scope="ada") as search:
        search.output("context", "Ada moved to Berlin.", key="r1")
    assert post("/api/v2/memory/search", json.dumps(FOUND)).json() == FOUND
    with ModelServer(lambda request: "Berlin") as model, openai.OpenAI(base_url=model.url, api_key="unused") as client:
        asked = [{"role": "user", "content": "Ada moved to Berlin.\nWhere do I live?"}]
        client.chat.completions.create(model="m", messages=asked)
    view = View(recorded.trace())
    prompt = view.only("openai.prompt")
    assert prompt.scope == "ada"
    assert [node.producer for node in view.trace.inputs(prompt) if node.kind == "context"] == [search.id]


@pytest.mark.parametrize(
    ("path", "reply"),
    [("/other", json.dumps(FOUND)), ("/api/v1/memory/search", "Bad gateway"), ("/api/v1/memory/search", "[1]")],
)
def test_any_other_reply_is_left_alone(recorded, path, reply):
    assert post(path, reply).text == reply
    assert recorded.trace().find_nodes() == []
