import json
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from memtrace_plugin.errors import InputError
from memtrace_plugin.repair.applied import applications
from memtrace_plugin.repair.patch import Patch, Prompt, Setting, read_patch, version
from memtrace_plugin.repair.patch_text import as_toml, permanent_line
from memtrace_plugin.testing.model_server import ModelServer
from tests.adapters import scripted
from tests.adapters.conformance.hosted_service import hosted_service

ROOT = Path(__file__).parents[2]
HOSTS = """
import asyncio, json, sys
from agentscope.agent import Agent
from agentscope.message import UserMsg
from agentscope.middleware import Mem0Middleware, RAGMiddleware
from mem0 import AsyncMemory
from openai import OpenAI
from tests.adapters import scripted

async def main(url):
    memory = AsyncMemory.from_config(scripted.memory_config(url))
    await memory.add([{"role": "user", "content": f"I own hat {n}."} for n in "abcd"], user_id="ada")
    middleware = Mem0Middleware(user_id="ada", client=memory, mode="static_control", top_k=1)
    agent = Agent("Friday", "Be brief.", scripted.chat_model(url), middlewares=[middleware])
    await agent.reply(UserMsg("ada", "Which hat do I own?"))
    messages = [{"role": "system", "content": "Be kind."}, {"role": "user", "content": "Hello?"}]
    OpenAI(base_url=url, api_key="unused").chat.completions.create(model="scripted", messages=messages)
    rag = next(value for value in vars(RAGMiddleware([])).values() if isinstance(value, RAGMiddleware.Parameters))
    print(json.dumps([agent.context_config.trigger_ratio, rag.top_k, messages[0]["content"]]))

asyncio.run(main(sys.argv[1]))
"""


def written(*changes):
    Path("patch.toml").write_text(as_toml(Patch(changes)), encoding="utf-8", newline="")
    return str(Path("patch.toml").absolute())


@pytest.fixture
def run_hosts(run_app):
    def run(*changes, flag):
        with ModelServer(lambda request: scripted.extract_statements(request) or "Noted.") as server:
            result = run_app(
                HOSTS, server.url, flag=flag, env={"MEMTRACE_PATCH": written(*changes), "PYTHONPATH": ROOT}
            )
        return result, [json.dumps(request["messages"]) for request in server.requests]

    return run


@pytest.mark.slow
def test_real_hosts_take_a_patch_and_the_trace_records_it(run_hosts, read_trace):
    changes = (
        Setting("Mem0Middleware(top_k=)", 3),
        Setting("ContextConfig(trigger_ratio=)", 0.9),
        Setting("RAGMiddleware.Parameters(top_k=)", 11),
        Prompt("MemoryConfig(custom_instructions=)", "Keep every hat.", version("")),
        Prompt("Agent(system_prompt=)", "Be thorough.", version("Be brief.")),
        Prompt("system message", "Be stern.", version("Be kind.")),
    )
    result, (extraction, reply, _, plain) = run_hosts(*changes, flag=True)
    assert "Keep every hat." in extraction
    assert "Be thorough." in reply and "Be brief." not in reply and reply.count("I own hat") == 3
    assert "Be stern." in plain
    assert result.rows == [[0.9, 11, "Be kind."]]
    trace = read_trace()
    assert {step.attributes["patch"]["name"] for step in applications(trace)} == {change.name for change in changes}
    assert scripted.only(trace, "mem0.search").attributes["top_k"] == 3


@pytest.mark.slow
def test_with_tracing_off_and_a_prompt_of_another_version(run_hosts, store_path):
    changes = (
        Setting("Memory.search(top_k=)", 2),
        Setting("Mem0Middleware(topk=)", 4),
        Prompt("Agent(system_prompt=)", "Be thorough.", version("Be quick.")),
        Prompt("system message", "Be stern.", version("Be nice.")),
    )
    result, (_, reply, _, plain) = run_hosts(*changes, flag=False)
    assert "Be brief." in reply and reply.count("I own hat") == 2 and "Be kind." in plain
    assert result.rows[0][0] == 0.8
    for name in ("Agent(system_prompt=)", "system message"):
        assert result.err.count(f"{name} is left as it is: the patch was made for version") == 1
    assert "Mem0Middleware(topk=) is not applied" in result.err
    assert not store_path.exists()


def test_a_broken_patch_costs_the_app_one_warning(run_app):
    Path("patch.toml").write_text("[[setting", encoding="utf-8")
    result = run_app("import openai; print('ran')", flag=False, env={"MEMTRACE_PATCH": "patch.toml"})
    assert result.out.strip() == "ran" and result.err.count("no patch is applied") == 1


@given(st.text(), st.text(alphabet="\"\\\n\r\t '#a"))
def test_any_prompt_survives_the_file(first, second):
    changes = (Setting("a(b=)", 0.25, 1), Prompt("one", first, "v"), Prompt("two", second, "v"))
    assert read_patch(Path(written(*changes))).changes == changes


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("format = 2", "newer format"),
        ("", "changes nothing"),
        ('[[setting]]\nname = "a"', "give each"),
        ('[[setting]]\nname = "a"\nvalue = "10"', "a number"),
        ('[setting]\nname = "a"\nvalue = 1', "give each"),
        ('[[prompt]]\nname = "a"\ntext = "b"', "`replaces`"),
        ('[[settings]]\nname = "a"', "'settings'"),
    ],
)
def test_a_bad_patch(text, message):
    Path("patch.toml").write_text(text, encoding="utf-8")
    with pytest.raises(InputError, match=message):
        read_patch(Path("patch.toml"))


def test_a_rewrite_of_a_rewrite_still_fits_the_apps_own_prompt():
    first = Patch((Prompt("p", "Second.", version("First.")),))
    assert first.plus(Prompt("p", "Third.", version("Second."))).changes == (Prompt("p", "Third.", version("First.")),)


def test_permanent_lines_are_python():
    assert eval(permanent_line(Setting("dict(top_k=)", 7))) == {"top_k": 7}
    assert eval(permanent_line(Prompt("dict(prompt=)", 'It\'s\n"so".', "v"))) == {"prompt": 'It\'s\n"so".'}
    assert eval(permanent_line(Prompt("system message", "Hi.", "v"))) == {"role": "system", "content": "Hi."}


MEM0 = """
import json, sys
from mem0 import Memory, MemoryClient
from tests.adapters import scripted

url, hosted = sys.argv[1:]
memory = Memory.from_config(scripted.memory_config(url))
hats = [{"role": "user", "content": f"I own hat {n}."} for n in "abcd"]
memory.add(hats, user_id="ada", prompt="Keep little.")
ada, client = {"user_id": "ada"}, MemoryClient(api_key="unused", host=hosted)
client.add("I like tea.", user_id="ada", async_mode=False)
print(json.dumps([len(found["results"]) for found in (memory.get_all(filters=ada), memory.search("hat", filters=ada))]))
client.search("tea", filters={"AND": [ada]})
"""

VERSION_ONE = """
import asyncio, json, sys
from agentscope.message import TextBlock
from agentscope.rag import DocMetadata, Document, QdrantStore, SimpleKnowledge
from mem0 import Memory
from agentscope_v1 import agent_on, chat_model, compressing, embedding_model

url, config = sys.argv[1], json.loads(sys.argv[2])
memory = Memory.from_config({**config, "custom_fact_extraction_prompt": "Find facts."})
for n in "abc":
    memory.add(f"I own hat {n}.", user_id="ada", infer=False)
memory.add("Hello.", user_id="ada")
compression = compressing().model_copy(update={"compression_prompt": "Sum up."})
agent = agent_on(chat_model(url), compression_config=compression)
knowledge = SimpleKnowledge(QdrantStore(":memory:", "hats", 256), embedding_model(url))
texts = [TextBlock(type="text", text=f"I own hat {n}.") for n in "abc"]
asyncio.run(knowledge.add_documents([Document(DocMetadata(text, "hats", n, 3)) for n, text in enumerate(texts)]))
found = len(memory.search("hat", user_id="ada")["results"]), len(asyncio.run(knowledge.retrieve("hat", 1)))
print(json.dumps([*found, agent.sys_prompt, agent.compression_config.compression_prompt]))
"""


@pytest.mark.slow
def test_mem0s_other_calls_and_its_hosted_client(run_app, read_trace):
    patch = written(
        Setting("Memory.get_all(top_k=)", 3),
        Setting("Memory.search(threshold=)", 0.99),
        Setting("MemoryClient.search(top_k=)", 7),
        Prompt("Memory.add(prompt=)", "Keep every hat.", version("Keep little.")),
    )
    with ModelServer(scripted.extract_statements) as server, hosted_service() as hosted:
        result = run_app(MEM0, server.url, hosted, env={"MEMTRACE_PATCH": patch, "PYTHONPATH": ROOT})
    assert result.rows == [[3, 0]]
    assert "Keep every hat." in str(server.requests) and "Keep little." not in str(server.requests)
    assert scripted.only(read_trace(), "mem0.platform.search").attributes["top_k"] == 7


@pytest.mark.slow
def test_version_one_of_both_hosts(run_app, host_python):
    patch = written(
        Setting("Memory.search(limit=)", 1),
        Setting("KnowledgeBase.retrieve(limit=)", 2),
        Prompt("MemoryConfig(custom_fact_extraction_prompt=)", "Find every fact.", version("Find facts.")),
        Prompt("ReActAgent(sys_prompt=)", "Be thorough.", version("Be brief.")),
        Prompt("CompressionConfig(compression_prompt=)", "Keep names.", version("Sum up.")),
    )
    environment = {"MEMTRACE_PATCH": patch, "PYTHONPATH": ROOT / "tests" / "adapters" / "conformance" / "apps"}
    with ModelServer(lambda request: '{"facts": []}') as server:
        config = json.dumps(scripted.memory_config(server.url))
        result = run_app(
            VERSION_ONE, server.url, config, python=host_python("version-one"), flag=False, env=environment
        )
    assert result.rows == [[1, 2, "Be thorough.", "Keep names."]]
    assert server.requests[0]["messages"][0]["content"].startswith("Find every fact.")
