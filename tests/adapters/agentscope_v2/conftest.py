import pytest

from memtrace_plugin.testing.model_server import ModelServer
from tests.adapters import scripted


@pytest.fixture
def server(recorded):
    """Extracts statements for Mem0, and otherwise gives `server.replies` in turn, then "Noted."."""

    def respond(request):
        reply = scripted.extract_statements(request) or (served.replies.pop(0) if served.replies else "Noted.")
        return reply(request) if callable(reply) else reply

    with ModelServer(respond) as served:
        served.replies = []
        yield served


@pytest.fixture
def make_agent(server):
    from agentscope.agent import Agent

    def make(name="Friday", model=None, **options):
        return Agent(name, "Be brief.", model or scripted.chat_model(server.url), **options)

    return make


@pytest.fixture
def memory(server):
    from mem0 import AsyncMemory

    opened = AsyncMemory.from_config(scripted.memory_config(server.url))
    yield opened
    opened.vector_store.client.close()
