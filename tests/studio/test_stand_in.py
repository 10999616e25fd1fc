"""Replays the real Studio's recorded exchanges against the stand-in."""

import base64
import json
import os
from pathlib import Path

import httpx
import pytest
import socketio

from tests.studio.stand_in import StandIn, serving

RECORDING = os.environ.get("STUDIO_EXCHANGES")
# Calls that MemTrace never makes, so the stand-in lacks them.
UNUSED = {"batch_of_two", "get_projects", "otlp_json_snake_case_inside", "get_trace_after_snake_case_json"}

pytestmark = pytest.mark.skipif(not RECORDING, reason="STUDIO_EXCHANGES does not name a recording of the real Studio")


@pytest.fixture(scope="module")
def replayed():
    recording = json.loads(Path(RECORDING).read_text(encoding="utf-8"))
    with serving(StandIn()) as url, httpx.Client(base_url=url, trust_env=False) as client:
        replies = []
        for exchange in recording["http"]:
            if exchange["name"] not in UNUSED:
                sent = exchange["request"]
                body = json.dumps(sent["json"]) if "json" in sent else base64.b64decode(sent.get("body_base64", ""))
                reply = client.request(
                    sent["method"], sent["path"], params=sent.get("query"), headers=sent["headers"], content=body
                )
                replies.append((exchange, reply))
        yield url, replies, recording["socket_io"]


def within(ours, real):
    """Whether all that the stand-in says is also said by Studio, which says more."""
    if isinstance(ours, dict):
        return all(name in real and within(value, real[name]) for name, value in ours.items())
    if isinstance(ours, list):
        return len(ours) == len(real) and all(map(within, ours, real))
    return ours == real


def test_http_replies_are_studios(replayed):
    _, replies, _ = replayed
    assert len(replies) > 25
    for exchange, reply in replies:
        assert reply.status_code == exchange["response"]["status"], exchange["name"]
        assert within(reply.json(), exchange["response"]["json"]), exchange["name"]


def test_a_runs_room_sends_what_studios_does(replayed):
    url, _, (joined, unknown) = replayed
    with socketio.SimpleClient() as client:
        client.connect(url, namespace="/client", transports=["websocket"])
        assert client.call(*unknown["emit"]) == unknown["received"]["ack"]
        client.emit(*joined["emit"])
        received = dict(client.receive(60) for _ in range(4))
    assert received["pushRunData"] == joined["received"]["pushRunData"]
    for reply in received["pushMessages"]:
        for message in reply["messages"]:
            if message["metadata"] is None:
                del message["metadata"]
    assert within(received["pushMessages"], joined["received"]["pushMessages"])
    assert any(within(received["pushSpans"][0], span) for span in joined["received"]["pushSpans"])
