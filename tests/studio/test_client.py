import socket

import pytest
from starlette.responses import HTMLResponse, RedirectResponse

from memtrace_plugin.errors import InputError
from memtrace_studio.client import (
    NOTE_PREFIX,
    Message,
    RefusedError,
    Reply,
    Run,
    Studio,
    StudioError,
    Transcript,
    origin,
)
from tests.studio.stand_in import serving

RUN = Run("run-1", "Ada's / 项目", "first", "2026-01-05 10:00:00")


@pytest.mark.parametrize(
    "typed", ["http://localhost:3000", "localhost:3000", " HTTP://localhost:3000/ ", "http://localhost:3000/home?x=1"]
)
def test_an_address_is_taken_as_typed_or_copied(typed):
    assert origin(typed) == "http://localhost:3000"


@pytest.mark.parametrize(
    "typed", ["", "file:///x", "http://", "localhost:port", "http://a:b@localhost", "a b", "1", "true"]
)
def test_what_is_no_address_names_the_setting(typed):
    with pytest.raises(InputError, match="MEMTRACE_STUDIO"):
        origin(typed)


def test_a_run_is_read_back_without_our_own_notes(stand_in):
    studio = Studio(stand_in.url)
    assert studio.version() == "1.0.9"
    assert studio.transcript(RUN.id) is None
    studio.register(RUN, "running")
    studio.push(RUN.id, Message("m", "reply", "Friday", "assistant", "Paris \x1e", "2026-01-05 10:00:01"))
    studio.push(RUN.id, Message(f"{NOTE_PREFIX}n", "reply", "Friday", "assistant", "Note", "2026-01-05 10:00:02"))
    assert studio.transcript(RUN.id) == Transcript(RUN, {"reply": Reply(("m",), "2026-01-05 10:00:01")})
    assert studio.page(RUN) == f"{stand_in.url}/projects/Ada%27s%20%2F%20%E9%A1%B9%E7%9B%AE/runs/run-1"


def test_a_refused_call_says_which(stand_in):
    with pytest.raises(RefusedError, match="400 to /trpc/pushMessage"):
        Studio(stand_in.url).push("no such run", Message("m", "r", "a", "user", "hi", "now"))


def test_a_server_that_says_200_to_everything_is_not_studio():
    with serving(HTMLResponse("<p>Welcome</p>")) as url, pytest.raises(StudioError, match="is not AgentScope Studio"):
        Studio(url).version()


def test_neither_a_redirect_nor_a_proxy_setting_is_followed(stand_in, monkeypatch):
    monkeypatch.setenv("http_proxy", stand_in.url)
    monkeypatch.setenv("no_proxy", "")
    with serving(RedirectResponse(f"{stand_in.url}/trpc/getCurrentVersion")) as url, pytest.raises(StudioError):
        Studio(url).version()
    assert stand_in.requests == []


def test_a_server_that_never_answers_is_given_up_on():
    with socket.create_server(("127.0.0.1", 0)) as silent, pytest.raises(StudioError, match="did not answer"):
        Studio(f"127.0.0.1:{silent.getsockname()[1]}", timeout=0.05).version()
