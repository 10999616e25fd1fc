import json
import re

import pytest

from memtrace_adapters import chat
from memtrace_plugin.testing.model_server import ModelServer
from tests.adapters import scripted

DUNNO = "I do not know."


def answer_from_the_prompt(request):
    """Asked where the user lives, the scripted model gives the first city that its prompt has for that."""
    prompt = chat.render(request["messages"])
    if "Where do I live?" not in prompt:
        return "Noted."
    city = re.search(r"lives? in ([A-Z]\w+)", prompt)
    return f"You live in {city[1]}." if city else DUNNO


@pytest.fixture
def model():
    """Extracts statements for Mem0 2.x and answers from the prompt, unless `model.quirk` replies first."""

    def respond(request):
        return served.quirk(request) or scripted.extract_statements(request) or answer_from_the_prompt(request)

    with ModelServer(respond) as served:
        served.quirk = lambda request: None
        yield served


@pytest.fixture
def found(cli):
    """What `memtrace check` finds, as the rule and the operation's name. The exit code must agree."""

    def check():
        result = cli("check", "--json", code=None)
        assert result.code == any(row["severity"] == "error" for row in result.rows), result
        check.evidence = json.dumps([row["evidence"] for row in result.rows])
        return [(row["rule"], row["name"]) for row in result.rows]

    return check


@pytest.fixture
def blamed(read_trace):
    return lambda expected="Berlin": scripted.blamed(read_trace(), expected)
