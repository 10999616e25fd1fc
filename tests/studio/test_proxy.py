from contextlib import contextmanager

import httpx
import pytest
import socketio
from starlette.responses import PlainTextResponse, RedirectResponse
from websockets.exceptions import InvalidStatus
from websockets.sync.client import connect

from memtrace_studio.client import Run, Studio
from memtrace_studio.guard import Guard
from memtrace_studio.panel.proxy import create_proxy
from tests.studio.stand_in import StandIn, serving

RUN = Run("run-1", "project", "first", "2026-01-05 10:00:00")


@contextmanager
def panel(studio, token=None):
    app = Guard(create_proxy(studio, PlainTextResponse("viewer")), token)
    with serving(app, lifespan="on") as url, httpx.Client(base_url=url, trust_env=False) as client:
        yield url, client


def test_studios_page_gets_the_dock_and_a_policy(stand_in):
    with panel(stand_in.url) as (_, client):
        page = client.get("/projects/a%20b/runs/1")
        assert page.text.count("/memtrace/static/dock.js") == 1
        assert "default-src 'self'" in page.headers["content-security-policy"]
        assert client.get("/assets/page.js").text == httpx.get(f"{stand_in.url}/assets/page.js", trust_env=False).text
        assert client.get("/memtrace", follow_redirects=True).text == "viewer"


@pytest.mark.parametrize("transport", ["polling", "websocket"])
def test_calls_and_the_socket_are_relayed(stand_in, transport):
    with panel(stand_in.url) as (url, _), socketio.SimpleClient() as browser:
        Studio(url).register(RUN, "done")
        browser.connect(url, namespace="/client", transports=[transport])
        browser.emit("joinRunRoom", RUN.id)
        assert browser.receive(60) == ["pushRunData", stand_in.runs[RUN.id]]


def test_no_request_can_choose_another_server(stand_in):
    other = StandIn()
    with serving(other) as elsewhere, panel(stand_in.url) as (url, client):
        host = elsewhere.removeprefix("http://")
        for path in (f"//{host}/x", f"/@{host}/x", f"/{elsewhere}/x"):
            assert client.get(url + path, headers={"x-forwarded-host": host}).status_code == 200
        with httpx.Client(proxy=url, trust_env=False) as through:
            through.get(f"{elsewhere}/x")
    assert other.requests == []


def test_redirects_are_not_followed(stand_in):
    async def redirect(scope, receive, send):
        scheme = "ws" if scope["type"] == "websocket" else "http"
        await RedirectResponse(stand_in.url.replace("http", scheme))(scope, receive, send)

    with serving(redirect) as studio, panel(studio) as (url, client):
        assert "location" not in client.get("/").headers
        with pytest.raises(InvalidStatus):
            connect(url.replace("http", "ws"), proxy=None)
    assert stand_in.requests == []


def test_our_token_never_reaches_studio(stand_in):
    with panel(stand_in.url, "the-token") as (_, client):
        client.get("/?token=the-token", follow_redirects=True)
        assert client.get("/", headers={"authorization": "Bearer the-token"}).status_code == 200
    assert len(stand_in.requests) == 2
    assert "the-token" not in str(stand_in.requests)


def test_when_studio_is_down_the_page_says_so_and_the_viewer_works(down):
    with panel(down) as (_, client):
        assert client.get("/").status_code == 502
        assert down in client.get("/").text
        assert client.get("/memtrace/").text == "viewer"
