import asyncio

import pytest
from agentscope.message import TextBlock, UserMsg
from agentscope.middleware import RAGMiddleware
from agentscope.rag import Chunk, KnowledgeBase, QdrantStore
from agentscope.tool import Toolkit

from memtrace_plugin.testing.model_server import Reply
from tests.adapters.scripted import blamed, chat_model, embedding_model, errors, named, only, texts

pytestmark = pytest.mark.slow

PAGES = ("The warranty form is blue. The warranty form is long.", "The warranty lasts seven years.", "Keep it dry.")
QUESTION = "How long is the warranty?"


@pytest.fixture
def ask(server, make_agent):
    async def run(before, rerank_model, parameters):
        base = KnowledgeBase("manual", "", embedding_model(server.url), QdrantStore(location=":memory:"), "manuals")
        chunks = [
            Chunk(content=TextBlock(text=text), source="manual.txt", chunk_index=number, total_chunks=len(PAGES))
            for number, text in enumerate(PAGES)
        ]
        await base.insert_document(chunks, "doc")
        if before:
            await before(base)
        middleware = RAGMiddleware([base], RAGMiddleware.Parameters(**{"mode": "static", **parameters}), rerank_model)
        agent = make_agent(middlewares=[middleware], toolkit=Toolkit(tools=await middleware.list_tools()))
        await agent.reply(UserMsg("ada", QUESTION))

    return lambda before=None, rerank_model=None, **parameters: asyncio.run(run(before, rerank_model, parameters))


def cuts(search):
    return [(each["key"], each["cut"]) for each in search.attributes["candidates"]]


def test_a_static_search_reaches_the_prompt_and_never_the_window(recorded, ask):
    ask(score_threshold=0.2)
    trace = recorded.trace()
    insertions, search = named(trace, "knowledge.insert"), only(trace, "knowledge.search")
    (page,), (chunk,) = trace.inputs(insertions[1]), trace.outputs(insertions[1])
    assert (page.kind, page.text, page.speaker, page.attributes) == (
        "message",
        PAGES[1],
        "manual.txt",
        {"role": "document"},
    )
    assert (chunk.kind, chunk.text, chunk.key, chunk.space, chunk.scope) == (
        "memory",
        PAGES[1],
        "doc#1",
        "manuals",
        None,
    )
    assert texts(trace.inputs(search)) == [f"ada: {QUESTION}", *PAGES[:2]]
    assert search.inputs[2] == chunk.id
    assert cuts(search) == [("doc#0", None), ("doc#1", None), ("doc#2", "threshold")]
    assert (search.attributes["top_k"], search.attributes["threshold"]) == (5, 0.2)
    assert search.outputs[0] in only(trace, "agentscope.prompt").inputs
    assert "seven" not in trace.outputs(only(trace, "agentscope.context"))[0].text
    assert blamed(trace, "seven years")[:2] == ("response", "agentscope.model")
    assert errors(trace) == []


def test_a_chunk_below_top_k_is_blamed_on_the_search(recorded, ask):
    ask(top_k=1)
    assert blamed(recorded.trace(), "seven years")[:2] == ("retrieval", "knowledge.search")


def test_the_search_tool(recorded, server, ask):
    server.replies = [Reply(tool_calls=[("search_knowledge", {"query": "warranty years"})]), "Seven years."]
    ask(mode="agentic", top_k=1)
    trace = recorded.trace()
    search, tool = only(trace, "knowledge.search"), only(trace, "agentscope.tool")
    assert (search.parent, texts(trace.inputs(search))) == (tool.id, ["warranty years", PAGES[1]])
    assert {search.outputs[0], tool.outputs[0]} <= set(named(trace, "agentscope.prompt")[1].inputs)
    assert errors(trace) == []


def test_the_reranker_cuts(recorded, server, ask):
    server.replies = [Reply(tool_calls=[("generate_structured_output", {"ids": ["c1"]})])]
    ask(top_k=1, rerank_model=chat_model(server.url))
    trace = recorded.trace()
    assert cuts(only(trace, "knowledge.search")) == [("doc#0", None), ("doc#1", "rerank")]
    assert only(trace, "knowledge.rerank").attributes["request"] == server.requests[0]
    assert blamed(trace, "seven years") == ("retrieval", "knowledge.search", "rerank")


def test_a_deleted_document(recorded, ask):
    ask(lambda base: base.delete_document("doc"))
    trace = recorded.trace()
    assert texts(trace.nodes(only(trace, "knowledge.delete").retires)) == list(PAGES)
    assert blamed(trace, "seven years")[:2] == ("deletion", "knowledge.delete")


def test_a_search_of_the_apps_own_and_one_whose_error_is_swallowed(recorded, server, ask):
    async def search_then_break(base):
        await base.search(["dry"], top_k=1)
        server.embed = None

    ask(search_then_break)
    own, swallowed = named(recorded.trace(), "knowledge.search")
    assert (cuts(own), own.attributes["settings"]["top_k"]) == ([("doc#2", None)], "KnowledgeBase.search(top_k=)")
    assert swallowed.status == "failed"
