from contextlib import ExitStack

import pytest

from memtrace_plugin.attribution.model.client import ModelClient
from memtrace_plugin.attribution.model.endpoint import Endpoint
from memtrace_plugin.testing.model_server import ModelServer
from tests.attribution.model.agent import Agent


@pytest.fixture
def agent(recorded):
    return Agent()


@pytest.fixture
def serve(monkeypatch):
    """`serve(respond)` starts a scripted model and sets MEMTRACE_MODEL to it. A list is replied in turn."""
    with ExitStack() as stack:

        def start(respond):
            replies = iter(respond) if isinstance(respond, list) else None
            server = stack.enter_context(ModelServer((lambda _: next(replies)) if replies else respond))
            monkeypatch.setenv("MEMTRACE_MODEL", "tiny")
            monkeypatch.setenv("MEMTRACE_BASE_URL", server.url)
            server.client = lambda cache=None, **limits: ModelClient(Endpoint("tiny", server.url, **limits), cache)
            return server

        yield start
