"""A chat with no framework, on the real `openai` client and a scripted server that has a short context."""

import pytest

from memtrace_adapters import chat
from memtrace_plugin.testing.model_server import Reply
from tests.field_failures.conftest import DUNNO, answer_from_the_prompt

pytestmark = pytest.mark.slow

CONTEXT_TOKENS = 512


def keep_the_end(request):
    """As local servers do by default: no error, and a count of only what was kept."""
    prompt = chat.render(request["messages"])
    kept = prompt[-4 * CONTEXT_TOKENS :]
    return Reply(answer_from_the_prompt({"messages": [{"role": "user", "content": kept}]}), input_tokens=len(kept) // 4)


def converse(url, *said):
    from openai import OpenAI

    client, history = OpenAI(base_url=url, api_key="unused"), []
    for text in said:
        history.append({"role": "user", "content": text})
        reply = client.chat.completions.create(model="scripted", messages=history, user="ada").choices[0].message
        history.append({"role": "assistant", "content": reply.content})
    return reply.content


def test_a_chat_that_fits_has_no_finding(recorded, model, found):
    model.quirk = keep_the_end
    assert converse(model.url, "I live in Berlin.", "It rained all day. " * 90, "Where do I live?") != DUNNO
    assert found() == []


def test_the_model_server_cuts_long_input(recorded, model, found, blamed):
    model.quirk = keep_the_end
    assert converse(model.url, "I live in Berlin.", "It rained all day. " * 300, "Where do I live?") == DUNNO
    assert found() == [("input-cut", "openai.chat")]
    assert blamed() == ("response", "openai.chat", "input cut")
