"""Mem0 2.x's client against a stand-in service. The conformance suite plays 1.x's."""

import asyncio

import pytest
from openai import OpenAI

from memtrace_plugin.testing.model_server import ModelServer
from tests.adapters.conformance.hosted_service import hosted_service
from tests.adapters.scripted import chat_model
from tests.adapters.views import View

pytestmark = pytest.mark.slow

PARIS, DOG = "I live in Paris.", "My dog is called Biscuit."


@pytest.fixture
def url(recorded):
    with hosted_service() as served:
        yield served


@pytest.fixture
def client(url):
    from mem0 import MemoryClient

    return MemoryClient(api_key="m0-unused", host=url)


def test_a_queued_write_is_a_gap_and_not_an_empty_extraction(recorded, client):
    assert client.add(PARIS, user_id="ada")["status"] == "PENDING"
    view = View(recorded.trace())
    write = view.only("mem0.platform.extract")
    assert (write.status, write.scope, view.read(write)) == ("ok", "ada", [PARIS])
    assert write.attributes["response"]["event_id"] == "event-1"
    assert "queued a write" in view.trace.gaps("ada")[0].reason
    assert view.trace.gaps("ben") == []
    assert view.errors() == []


def answer(client, question):
    found = client.search(question, filters={"user_id": "ada"})["results"]
    notes = "\n".join(row["memory"] for row in found)
    with ModelServer(lambda request: "I do not know.") as model, OpenAI(base_url=model.url, api_key="unused") as chat:
        asked = [{"role": "system", "content": f"You know:\n{notes}"}, {"role": "user", "content": question}]
        chat.chat.completions.create(model="m", messages=asked)


def test_after_a_queued_write_only_what_was_seen_is_blamed(recorded, client):
    for said in (DOG, "I am allergic to peanuts."):
        client.add(said, user_id="ada")
    answer(client, "What is my dog called?")
    assert View(recorded.trace()).blamed("Biscuit") == ("response", "openai.chat")
    answer(client, "What am I allergic to?")
    assert View(recorded.trace()).blamed("peanuts") == ("unknown", None)


def test_under_agentscopes_middleware_each_event_is_recorded_once(recorded, url):
    from agentscope.agent import Agent
    from agentscope.message import UserMsg
    from agentscope.middleware import Mem0Middleware
    from mem0 import AsyncMemoryClient

    async def talk(model):
        async with AsyncMemoryClient(api_key="m0-unused", host=url) as client:
            for text in (DOG, "What is my dog called?"):
                memory = Mem0Middleware(user_id="ada", client=client, mode="static_control")
                await Agent("Friday", "Be brief.", chat_model(model.url), middlewares=[memory]).reply(
                    UserMsg("ada", text)
                )

    with ModelServer(lambda request: "I do not know.") as model:
        asyncio.run(talk(model))
    view = View(recorded.trace())
    assert view.texts("message") == [DOG, "What is my dog called?"]
    assert [view.read(step)[0] for step in view.steps("mem0.platform.extract")] == view.texts("message")
    assert view.read(view.steps("mem0.platform.search")[1], "memory") == [DOG]
    assert view.blamed("Biscuit") == ("response", "agentscope.model")


def test_the_async_client_with_options_objects(recorded, url):
    from mem0 import AsyncMemoryClient
    from mem0.client.types import SearchMemoryOptions, UpdateMemoryOptions

    async def use():
        async with AsyncMemoryClient(api_key="m0-unused", host=url) as client:
            (added,) = (await client.add(PARIS, filters={"user_id": "ada"}, user_id="ada", async_mode=False))["results"]
            await client.update(added["id"], UpdateMemoryOptions(text="I live in Lyon."))
            await client.search("Where do I live?", SearchMemoryOptions(filters={"user_id": "ada"}, top_k=2))

    asyncio.run(use())
    view = View(recorded.trace())
    search, update = view.only("mem0.platform.search"), view.only("mem0.platform.update")
    assert (update.scope, view.read(update), view.live()) == ("ada", [PARIS], ["I live in Lyon."])
    assert (search.scope, search.attributes["top_k"]) == ("ada", 2)
    assert [(hit.text, hit.producer) for hit in view.trace.inputs(search)[1:]] == [("I live in Lyon.", update.id)]


def test_deleting_all_retires_only_that_owners_memories(recorded, client):
    client.add(PARIS, user_id="ada", async_mode=False)
    client.add(DOG, user_id="ben", async_mode=False)
    client.delete_all(user_id="ada")
    assert View(recorded.trace()).live() == [DOG]


def test_a_refused_edit_is_failed_and_the_app_gets_the_error(recorded, client):
    from mem0.exceptions import MemoryNotFoundError

    with pytest.raises(MemoryNotFoundError):
        client.delete("no-such-id")
    view = View(recorded.trace())
    assert (view.only("mem0.platform.delete").status, view.trace.gaps(None)) == ("failed", [])


@pytest.mark.parametrize(
    ("filters", "scope"),
    [
        ({"AND": [{"user_id": "ada"}, {"categories": {"in": ["food"]}}]}, "ada"),
        ({"OR": [{"user_id": "ada"}]}, "ada"),
        ({"OR": [{"user_id": "ada"}, {"agent_id": "guide"}]}, "ada"),
        ({"OR": [{"user_id": "ada"}, {"user_id": "ben"}]}, None),
        ({"user_id": "*"}, None),
    ],
)
def test_a_filter_names_its_person_only_if_it_has_one(recorded, client, monkeypatch, filters, scope):
    monkeypatch.setattr("tests.adapters.conformance.hosted_service._owned", lambda rows, body: [])
    client.search("Anything?", filters=filters)
    assert View(recorded.trace()).only("mem0.platform.search").scope == scope
