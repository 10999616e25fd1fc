"""The story through each adapter but AgentScope 2.x's, on the real package. Only the language model is scripted."""

import shutil
import socket
import subprocess
from pathlib import Path

import pytest

from memtrace_adapters.conformance import Subject, play, verify
from memtrace_adapters.conformance.story import BERLIN, DOG, PARIS
from tests.adapters.conformance import models
from tests.adapters.conformance.hosted_service import hosted_service
from tests.adapters.views import View

pytestmark = pytest.mark.slow

APPS = Path(__file__).parent / "apps"
MEM0_V1 = {
    "omit": ("extraction", "mem0.extract_facts"),
    "fail": ("extraction", "mem0.extract_facts"),
    "lose": ("deletion", "mem0.delete"),
}
STORED_HISTORY = {"lose": ("deletion", "agentscope.delete"), "miss": ("retrieval", "agentscope.prompt")}
FAKE_REDIS = """
import sys, fakeredis
server = fakeredis.TcpFakeServer(("127.0.0.1", int(sys.argv[1])))
print("Ready to accept connections", flush=True)
server.serve_forever()
"""


@pytest.fixture
def conforms(host_python, tmp_path):
    def check(app, blames, environment="version-one", **options):
        python = {"python": host_python(environment)} if environment else {}
        played = play(Subject(APPS / app, blames, **python, **options), tmp_path)
        verify(played)
        return played

    return check


@pytest.fixture
def redis_port(host_python):
    """Redis itself where it is installed, else fakeredis behind a socket."""
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = str(probe.getsockname()[1])
    command = ["redis-server", "--bind", "127.0.0.1", "--port", port, "--save", ""]
    if not shutil.which("redis-server"):
        command = [host_python("version-one"), "-c", FAKE_REDIS, port]
    with subprocess.Popen(command, stdout=subprocess.PIPE, encoding="utf-8") as server:
        try:
            assert any("Ready to accept connections" in line for line in server.stdout)
            yield port
        finally:
            server.terminate()


def test_plain_openai_client(conforms):
    conforms("plain_chat.py", {"lose": ("update", "openai.history")}, None, fails="chat")


def test_mem0_v1(conforms):
    conforms("mem0_v1.py", {**MEM0_V1, "miss": ("retrieval", "mem0.search")}, model=models.mem0_v1)


def test_hosted_mem0_client(conforms):
    blames = {
        "omit": ("extraction", "mem0.platform.extract"),
        "fail": ("extraction", "mem0.platform.extract"),
        "lose": ("deletion", "mem0.platform.delete"),
        "miss": ("retrieval", "mem0.platform.search"),
    }
    with hosted_service() as url:
        conforms("mem0_hosted.py", blames, env={"MEM0_HOST": url})


def test_agentscope_v1_in_memory_with_compression(conforms):
    blames = {"omit": ("update", "agentscope.compress"), "lose": ("deletion", "agentscope.clear")}
    conforms("agentscope_v1.py", blames, model=models.agentscope_summary, fails="chat", env={"MEMORY": "memory"})


def test_agentscope_v1_sql(conforms):
    conforms("agentscope_v1.py", STORED_HISTORY, fails="chat", env={"MEMORY": "sql"})


def test_agentscope_v1_redis(conforms, redis_port):
    conforms("agentscope_v1.py", STORED_HISTORY, fails="chat", env={"MEMORY": "redis", "REDIS_PORT": redis_port})


def test_agentscope_v1_with_mem0(conforms):
    conforms("agentscope_v1.py", MEM0_V1, model=models.mem0_v1, env={"MEMORY": "mem0"})


def test_trace(conforms):
    blames = {"fail": ("extraction", "trace.index_message"), "miss": ("retrieval", "trace.search_messages")}
    conforms("trace_tree.py", blames, model=models.trace_tree, fails="embedding")


def test_everos(conforms):
    blames = {
        "omit": ("extraction", "everos.extract_episode"),
        "fail": ("extraction", "everos.boundary"),
        "miss": ("retrieval", "everos.search"),
    }
    played = conforms("everos_client.py", blames, "everos", model=models.everos)

    # The server is slow to start, so this one playing also shows the stages that the story does not follow.
    with played.trace() as trace:
        view = View(trace)

        def steps(name, user):
            return [step for step in view.steps(name) if step.scope == user]

        facts = steps("everos.extract_facts", "ada")
        assert sorted(text for step in facts for text in view.wrote(step)) == sorted(
            [PARIS.said, DOG.said, BERLIN.said]
        )
        assert all("atomic_fact" in step.attributes["reply"] and trace.inputs(step)[0].producer for step in facts)
        (dead,) = steps("everos.extract_facts", "dee")
        assert (dead.status, dead.attributes["attempts"], dead.attributes["reply"]) == ("failed", 3, "No JSON today.")
        assert "No JSON object" in dead.error
        profiles = steps("everos.profile", "ada")
        assert PARIS.said in view.wrote(profiles[0])[0]
        assert [step.kind for step in profiles] == ["extract", *["update"] * (len(profiles) - 1)]
        assert all(node.producer for step in profiles for node in trace.inputs(step))
        (missed,) = steps("everos.search", "gus")
        assert [(each["key"][:7], each["cut"]) for each in missed.attributes["candidates"]] == [
            ("gus_ep_", "threshold")
        ]
        assert missed.run != trace.producer(trace.answer("last").id).run
