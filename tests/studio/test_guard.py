import httpx
import pytest
from starlette.responses import PlainTextResponse
from websockets.exceptions import InvalidStatus
from websockets.sync.client import connect

from memtrace_studio.guard import Guard
from tests.studio.stand_in import serving


async def inside(scope, receive, send):
    if scope["type"] == "websocket":
        await send({"type": "websocket.accept"})
        await send({"type": "websocket.send", "text": "inside"})
        await receive()
    else:
        await PlainTextResponse("inside")(scope, receive, send)


@pytest.fixture(scope="module")
def local():
    with serving(Guard(inside)) as url, httpx.Client(base_url=url, trust_env=False) as client:
        yield client


@pytest.fixture
def with_token():
    with serving(Guard(inside, "the-token")) as url, httpx.Client(base_url=url, trust_env=False) as client:
        yield client


@pytest.mark.parametrize(
    ("headers", "status"),
    [
        ({}, 200),
        ({"host": "localhost:9000"}, 200),
        ({"host": "[::1]:9000", "origin": "http://[::1]:9000"}, 200),
        ({"host": "rebound.test"}, 403),
        ({"host": "127.0.0.1.rebound.test"}, 403),
        ({"host": "[broken"}, 400),
        ({"origin": "http://other.test"}, 403),
        ({"origin": "null"}, 403),
        ({"host": "localhost:9000", "origin": "http://localhost:9001"}, 403),
        ({"sec-fetch-site": "cross-site", "sec-fetch-dest": "script"}, 403),
        ({"sec-fetch-site": "cross-site", "sec-fetch-dest": "document"}, 200),
    ],
)
def test_host_and_origin_are_checked(local, headers, status):
    reply = local.get("/", headers=headers)
    assert reply.status_code == status
    assert (reply.text == "inside") == (status == 200)
    assert "default-src 'none'" in reply.headers["content-security-policy"]


def test_a_websocket_from_another_site_is_refused(local):
    own = str(local.base_url).rstrip("/")
    with connect(own.replace("http", "ws"), origin=own, proxy=None) as accepted:
        assert accepted.recv() == "inside"
    with pytest.raises(InvalidStatus, match="403"):
        connect(own.replace("http", "ws"), origin="http://other.test", proxy=None)


def test_the_token_is_needed_then_kept_in_a_cookie_and_out_of_the_address(with_token):
    assert with_token.get("/").status_code == 401
    assert with_token.get("/?token=wröng").status_code == 401
    entry = with_token.get("/answer?id=1&token=the-token")
    assert entry.headers["location"] == "/answer?id=1"
    assert "HttpOnly" in entry.headers["set-cookie"]
    assert with_token.get("/").text == "inside"
    assert with_token.post("/", headers={"origin": "http://other.test"}).status_code == 403


def test_with_a_token_the_server_may_have_any_name(with_token):
    assert with_token.get("/", headers={"host": "box.test", "authorization": "Bearer the-token"}).text == "inside"
