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


def test_permanent_lines_are_python():
    assert eval(permanent_line(Setting("dict(top_k=)", 7))) == {"top_k": 7}
    assert eval(permanent_line(Prompt("dict(prompt=)", 'It\'s\n"so".', "v"))) == {"prompt": 'It\'s\n"so".'}
    assert eval(permanent_line(Prompt("system message", "Hi.", "v"))) == {"role": "system", "content": "Hi."}
