import asyncio
import inspect

import pytest
from mem0 import AsyncMemory, Memory

from memtrace_plugin.testing.model_server import ModelServer, Reply
from tests.adapters.scripted import extract_statements, extracted, memory_config, named, only, texts

pytestmark = pytest.mark.slow

ADA = {"user_id": "ada"}


@pytest.fixture
def server():
    with ModelServer(extract_statements) as served:
        yield served


@pytest.fixture(params=[Memory, AsyncMemory])
def memory(request, recorded, server):
    """Either class, called the same way."""
    opened = request.param.from_config(memory_config(server.url, custom_instructions="Keep places."))

    class Waiting:
        def __getattr__(self, name):
            found = getattr(opened, name)
            return (lambda *a, **k: asyncio.run(found(*a, **k))) if inspect.iscoroutinefunction(found) else found

    Waiting.real = opened
    yield Waiting()
    opened.vector_store.client.close()


def add(memory, text, **options):
    return memory.add(text, **{**ADA, **options})["results"][0]["id"]


def test_every_field_of_an_add(recorded, server, memory):
    server.respond = lambda request: Reply(extracted(["Lives in Berlin", "Has a dog"]), input_tokens=9)
    results = memory.add([{"role": "user", "content": "Berlin, with my dog."}], run_id="r1", **ADA)["results"]
    trace = recorded.trace()
    extraction, *additions = trace.find_steps()
    assert (extraction.kind, extraction.name, extraction.status) == ("extract", "mem0.extract", "ok")
    owner = {"user": "ada", "session": "r1", "filter": {"user_id": "ada", "run_id": "r1"}}
    reply = extracted(["Lives in Berlin", "Has a dog"])
    call = {"model": "scripted", "request": server.requests[0], "reply": reply}
    usage = {"input_tokens": 9, "output_tokens": len(reply) // 4 + 1}
    assert extraction.attributes == {**owner, **call, "usage": usage, "shown": []}
    message, instructions, prompt = trace.inputs(extraction)
    assert (message.kind, message.text, message.scope) == ("message", "Berlin, with my dog.", "ada")
    assert (instructions.text, instructions.attributes) == (
        "Keep places.",
        {"setting": "MemoryConfig(custom_instructions=)"},
    )
    assert prompt.text == server.requests[0]["messages"][0]["content"]
    for addition, fact, result in zip(additions, trace.outputs(extraction), results, strict=True):
        (stored,) = trace.outputs(addition)
        assert (addition.kind, addition.scope, addition.inputs, addition.attributes) == (
            "add",
            "ada",
            (fact.id,),
            owner,
        )
        assert (fact.kind, fact.text) == ("fact", result["memory"])
        assert (stored.kind, stored.key, stored.text) == ("memory", result["id"], result["memory"])
        assert stored.attributes == {"system": "mem0"}


def test_an_add_without_inference_stores_the_message(recorded, memory):
    key = add(memory, "I live in Berlin.", infer=False)
    trace = recorded.trace()
    (addition,) = trace.find_steps()
    assert [(node.kind, node.text) for node in trace.inputs(addition)] == [("message", "I live in Berlin.")]
    assert [node.key for node in trace.outputs(addition)] == [key]


@pytest.mark.parametrize(
    ("reply", "status", "why"),
    [
        (extracted([]), "empty", None),
        ('{"memory": [{"text": "cut o', "failed", "not valid JSON"),
        ('{"facts": ["Lives in Berlin"]}', "failed", 'no "memory" list'),
        ("", "failed", "was empty"),
    ],
)
def test_a_reply_that_stores_nothing(recorded, server, memory, reply, status, why):
    server.respond = lambda request: reply
    assert memory.add("I live in Berlin.", **ADA)["results"] == []
    (extraction,) = recorded.trace().find_steps()
    assert (extraction.status, extraction.attributes["reply"]) == (status, reply)
    assert why in extraction.error if why else extraction.error is None


def test_a_model_error_reaches_the_app(recorded, server, memory):
    server.respond = lambda request: Reply("out of credit", status=402)
    with pytest.raises(Exception, match="out of credit"):
        memory.add("I live in Berlin.", **ADA)
    (extraction,) = recorded.trace().find_steps()
    assert (extraction.status, extraction.attributes["request"]) == ("failed", server.requests[0])


def test_an_insert_that_fails_for_one_fact(recorded, server, memory, monkeypatch):
    insert = memory.vector_store.insert

    def refusing(vectors, payloads, ids):
        if any("dog" in payload["data"] for payload in payloads):
            raise OSError("row too big")
        return insert(vectors=vectors, payloads=payloads, ids=ids)

    monkeypatch.setattr(memory.vector_store, "insert", refusing)
    server.respond = lambda request: extracted(["Lives in Berlin", "Has a dog"])
    memory.add("Berlin, with my dog.", **ADA)
    stored, lost = named(recorded.trace(), "mem0.add")
    assert (stored.status, lost.status, lost.outputs) == ("ok", "failed", ())
    assert "row too big" in lost.error


def test_a_duplicate_reads_the_memory_that_has_it(recorded, memory):
    for _ in range(2):
        memory.add("I live in Berlin.", **ADA)
    first, second = named(recorded.trace(), "mem0.add")
    assert (second.status, second.attributes["duplicate"], second.inputs[1:]) == ("empty", True, first.outputs)


def test_update_and_delete(recorded, memory):
    key = add(memory, "I live in Paris.")
    memory.update(key, "I live in Berlin.")
    memory.delete(key)
    trace = recorded.trace()
    addition, update, removal = (only(trace, f"mem0.{kind}") for kind in ("add", "update", "delete"))
    assert (update.kind, update.scope, update.inputs) == ("update", "ada", addition.outputs)
    assert [(node.key, node.text) for node in trace.outputs(update)] == [(key, "I live in Berlin.")]
    assert (removal.kind, removal.scope, removal.retires) == ("delete", "ada", update.outputs)


@pytest.mark.parametrize("empty", [lambda memory: memory.delete_all(**ADA), lambda memory: memory.reset()])
def test_emptying_the_store_retires_each_memory(recorded, memory, empty):
    add(memory, "I live in Paris.")
    add(memory, "I have a dog.")
    empty(memory)
    trace = recorded.trace()
    assert [trace.ended_by(node).kind for node in trace.find_nodes(kinds=["memory"]) if node.producer] == ["delete"] * 2


def test_a_search_says_why_each_candidate_was_cut(recorded, memory):
    best, second = add(memory, "green tea"), add(memory, "green tea with milk")
    weak, expired = add(memory, "bicycles"), add(memory, "green tea leaves", expiration_date="2001-01-01")
    (result,) = memory.search("green tea", filters=ADA, top_k=1, threshold=0.2)["results"]
    trace = recorded.trace()
    search = only(trace, "mem0.search")
    attributes = dict(search.attributes)
    candidates = {each["key"]: (round(each["score"], 2), each["cut"]) for each in attributes.pop("candidates")}
    assert candidates == {best: (1, None), second: (0.71, "rank"), weak: (0, "threshold"), expired: (0.82, "expired")}
    settings = {"top_k": "Memory.search(top_k=)", "threshold": "Memory.search(threshold=)"}
    assert attributes == {"user": "ada", "filter": ADA, "top_k": 1, "threshold": 0.2, "settings": settings}
    query, hit = trace.inputs(search)
    assert (query.kind, query.text, hit.key) == ("query", "green tea", result["id"])
    assert hit.producer == named(trace, "mem0.add")[0].id
    assert texts(trace.outputs(search)) == ["green tea"]


def test_a_reranker_cuts_or_fails(recorded, memory):
    class Reranker:
        def rerank(self, query, documents, top_k):
            if "broken" in query:
                raise OSError("reranker down")
            return documents[1:]

    best, second = add(memory, "green tea"), add(memory, "green tea with milk")
    memory.real.reranker = Reranker()
    memory.search("green tea", filters=ADA, rerank=True)
    memory.search("broken green tea", filters=ADA, rerank=True)
    trace = recorded.trace()
    cut, whole = named(trace, "mem0.search")
    assert [(each["key"], each["cut"]) for each in cut.attributes["candidates"]] == [(second, None), (best, "rerank")]
    assert (only(trace, "mem0.rerank").error, only(trace, "mem0.rerank").parent) == ("OSError: reranker down", whole.id)


def test_a_refused_search_has_failed(recorded, memory):
    with pytest.raises(ValueError, match="user_id"):
        memory.search("tea", **ADA)
    search = only(recorded.trace(), "mem0.search")
    assert (search.status, search.scope) == ("failed", "ada")


def test_a_listing_is_a_retrieval(recorded, memory):
    add(memory, "I live in Paris.")
    memory.get_all(filters=ADA)
    trace = recorded.trace()
    assert only(trace, "mem0.get_all").inputs == only(trace, "mem0.add").outputs
