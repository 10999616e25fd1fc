import asyncio

import openai
import pytest
from pydantic import BaseModel

import memtrace_plugin as memtrace
from memtrace_plugin.testing.model_server import ModelServer, Reply
from tests.adapters.views import View


@pytest.fixture
def server(recorded):
    with ModelServer(lambda request: served.replies.pop(0) if served.replies else "Noted.") as served:
        served.replies = []
        yield served


@pytest.fixture
def client(server):
    with openai.OpenAI(base_url=server.url, api_key="sk-abcdefghijklmnop0123456789", max_retries=0) as opened:
        yield opened


def user(text):
    return {"role": "user", "content": text}


def converse(client, history, text, keep=1000, **options):
    history.append(user(text))
    reply = client.chat.completions.create(model="m", messages=history[-keep:], **options).choices[0].message
    history.append(reply)


HELLO = {"model": "m", "messages": [user("Hello.")]}


def whole(client):
    return client.chat.completions.create(**HELLO).choices[0].message.content


def streamed(client):
    chunks = client.chat.completions.create(**HELLO, stream=True, stream_options={"include_usage": True})
    return "".join(chunk.choices[0].delta.content or "" for chunk in chunks if chunk.choices)


def through_the_stream_helper(client):
    with client.chat.completions.stream(**HELLO) as stream:
        return stream.get_final_completion().choices[0].message.content


def raw(client):
    return client.chat.completions.with_raw_response.create(**HELLO).parse().choices[0].message.content


def awaited(client):
    async def ask():
        async with openai.AsyncOpenAI(base_url=client.base_url, api_key="unused") as waiting:
            chunks = await waiting.chat.completions.create(**HELLO, stream=True)
            return "".join([chunk.choices[0].delta.content or "" async for chunk in chunks if chunk.choices])

    return asyncio.run(ask())


@pytest.mark.parametrize("ask", [whole, streamed, through_the_stream_helper, raw, awaited])
def test_each_way_of_asking_gives_one_answer(recorded, server, client, ask):
    server.replies.append(said := "A reply that is long enough to come in several chunks.")
    assert ask(client) == said
    view = View(recorded.trace())
    call = view.only("openai.chat")
    assert (call.status, view.read(call), view.texts("answer")) == ("ok", ["user: Hello."], [said])
    assert (call.attributes["request"], call.attributes["reply"]) == (server.requests[0], said)


def test_a_long_chat_lists_each_message_once(recorded, client):
    history = []
    for number in range(30):
        converse(client, history, f"Remark {number}.", user="ada")
    view = View(recorded.trace())
    assert len(view.texts("message")) == len(view.texts("answer")) == 30
    assert max(len(step.inputs) for step in view.trace.find_steps()) <= 3
    assert len(view.live()) == 1
    assert view.errors() == []


def test_a_sliding_window_is_blamed_for_what_it_pushed_out(recorded, server, client):
    history, server.replies = [], [*["Noted."] * 3, "I do not know."]
    for text in ("I am allergic to peanuts.", "Good morning.", "Lovely weather.", "What am I allergic to?"):
        converse(client, history, text, keep=5)
    assert View(recorded.trace()).blamed("peanuts") == ("update", "openai.history")


def test_two_chats_of_one_person_are_two_windows(recorded, client):
    work, home = [], []
    for history, text in (
        (work, "Fix the build."),
        (home, "Plan dinner."),
        (work, "Now ship it."),
        (home, "Add soup."),
    ):
        converse(client, history, text)
    assert View(recorded.trace()).live() == [
        "user: Fix the build.\nassistant: Noted.\nuser: Now ship it.",
        "user: Plan dinner.\nassistant: Noted.\nuser: Add soup.",
    ]


def test_a_tool_call_is_no_answer_and_its_result_is_a_message(recorded, server, client):
    history, server.replies = [], [Reply(tool_calls=[("weather", {"city": "Oslo"})]), "Take an umbrella."]
    converse(client, history, "What should I pack?")
    history.append({"role": "tool", "tool_call_id": history[-1].tool_calls[0].id, "content": "Rain."})
    client.chat.completions.create(model="m", messages=history)
    view = View(recorded.trace())
    assert view.texts("answer") == ["Take an umbrella."]
    assert view.texts("message") == ["What should I pack?", "Rain."]
    assert view.trace.question(view.trace.answer("last")).text == "What should I pack?"


def test_a_lone_request_for_json_is_no_answer(recorded, server, client):
    class Mood(BaseModel):
        mood: str

    server.replies.append('{"mood": "glad"}')
    assert client.chat.completions.parse(**HELLO, response_format=Mood).choices[0].message.parsed.mood == "glad"
    assert View(recorded.trace()).texts("answer") == []


def test_a_call_inside_the_apps_own_operation_belongs_to_it(recorded, server, client):
    server.replies += [Reply("overloaded", status=400), "first", "second"]
    with memtrace.operation("extract", name="mine") as operation:
        with pytest.raises(openai.BadRequestError):
            whole(client)
        operation.output("fact", whole(client))
        whole(client)
    view = View(recorded.trace())
    mine = view.only("mine")
    assert (mine.status, mine.attributes["reply"], mine.attributes["request"]) == ("ok", "first", HELLO)
    children = [(step.status, step.attributes.get("reply")) for step in view.trace.children(mine.id)]
    assert children == [("failed", None), ("ok", "second")]
    assert view.texts("answer") == view.texts("prompt") == []


def test_a_stream_that_is_closed_early_gives_what_was_read(recorded, server, client):
    server.replies.append("The first twenty-four...and then the rest of it.")
    with client.chat.completions.create(**HELLO, stream=True) as stream:
        next(stream), next(stream)
    view = View(recorded.trace())
    assert (view.only("openai.chat").status, view.texts("answer")) == ("skipped", ["The first twenty-four..."])


def test_embeddings_are_left_alone(recorded, client):
    client.embeddings.create(model="m", input="Hello.")
    assert recorded.trace().find_steps() == []


def test_responses_continue_the_conversation_that_the_server_keeps(recorded):
    import httpx2

    def serve(request):
        number = len(served)
        served.append(request)
        said = {
            "type": "message",
            "role": "assistant",
            "content": [{"type": "output_text", "text": f"Reply {number}."}],
        }
        usage = {"input_tokens": 7, "output_tokens": 2}
        return httpx2.Response(200, json={"id": f"resp_{number}", "output": [said], "usage": usage})

    served, transport = [], httpx2.MockTransport(serve)
    client = openai.OpenAI(
        base_url="http://127.0.0.1/v1", api_key="unused", http_client=httpx2.Client(transport=transport)
    )
    first = client.responses.create(model="m", instructions="Be brief.", input="I live in Berlin.")
    client.responses.create(model="m", input=[user("Where do I live?")], previous_response_id=first.id)
    view = View(recorded.trace())
    assert view.texts("prompt") == [
        "system: Be brief.\nuser: I live in Berlin.",
        "user: I live in Berlin.\nassistant: Reply 0.\nuser: Where do I live?",
    ]
    assert view.trace.answer("resp_1").text == "Reply 1."
    assert view.steps("openai.chat")[1].attributes["usage"] == {"input_tokens": 7, "output_tokens": 2}
