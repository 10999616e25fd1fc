"""The story through AgentScope 2.x with each of its memories, and through Mem0 2.x alone."""

import re
from pathlib import Path
from zlib import crc32

import pytest

from memtrace_adapters import chat
from memtrace_adapters.conformance import Subject, facts_in, play, story, verify
from memtrace_plugin.testing.model_server import Reply
from tests.adapters.scripted import extracted, new_messages, tools_in

pytestmark = pytest.mark.slow

APPS = Path(__file__).parent / "apps"
MEM0 = {
    "omit": ("extraction", "mem0.extract"),
    "fail": ("extraction", "mem0.extract"),
    "lose": ("deletion", "mem0.delete"),
    "miss": ("retrieval", "mem0.search"),
}


def mem0_model(request):
    return (said := new_messages(request)) and extracted(facts_in(said))


def first_step(request):
    """The system prompt and the user's message, unless a tool has already run."""
    messages = request["messages"]
    called = any(message["role"] == "tool" for message in messages)
    return ("", "") if called else (chat.words(messages[0]), chat.words(messages[1]))


def files_model(request):
    system, said = first_step(request)
    if tools_in(request) == ["generate_structured_output"]:
        return Reply(
            tool_calls=[("generate_structured_output", {"selected_files": sorted(re.findall(r"\d+\.md", said))})]
        )
    # Without the wait, the selection of notes races the reply.
    calls = [("wait", {})] if "Wait" in system else []
    if facts := facts_in(said):
        note = Path(re.search(r"memory system at `(.*?)`", system)[1], f"{crc32(said.encode())}.md")
        calls.append(("Write", {"file_path": str(note), "content": facts[0]}))
    return Reply(tool_calls=calls) if calls else None


def reme_model(request):
    system, said = first_step(request)
    if "automatic memory system" not in chat.words(request["messages"][0]):
        asks = "Search your notes" in system and any(said == fact.question for fact in story.FACTS)
        return Reply(tool_calls=[("memory_search", {"query": said})]) if asks else None
    if not (facts := facts_in(said)):
        return "Done."
    session = re.search(r"Session ID: (\S+)", said)[1]
    note = {"name": f"note-{crc32(facts[0].encode())}", "description": "A note.", "content": facts[0]}
    return Reply(tool_calls=[("daily_write", {**note, "session_id": session})])


def conforms(tmp_path, memory, blames, **options):
    verify(play(Subject(APPS / "agentscope_v2.py", blames, env={"MEMORY": memory}, **options), tmp_path))


def test_mem0_alone(tmp_path):
    verify(play(Subject(APPS / "mem0_v2.py", MEM0, mem0_model), tmp_path))


def test_mem0_middleware(tmp_path):
    conforms(tmp_path, "mem0", MEM0, model=mem0_model)


def test_knowledge_base(tmp_path):
    blames = {
        "fail": ("extraction", "knowledge.insert"),
        "lose": ("deletion", "knowledge.delete"),
        "miss": ("retrieval", "knowledge.search"),
    }
    conforms(tmp_path, "knowledge", blames, fails="embedding")


def test_agentic_memory(tmp_path):
    conforms(tmp_path, "files", {"miss": ("retrieval", "agentic_memory.select")}, model=files_model)


def test_reme(tmp_path):
    blames = {
        "omit": ("extraction", "reme.auto_memory"),
        "fail": ("extraction", "reme.auto_memory"),
        "miss": ("retrieval", "reme.search"),
    }
    conforms(tmp_path, "reme", blames, model=reme_model)
