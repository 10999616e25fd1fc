"""Real AgentScope 2.x and Mem0 2.x objects on a scripted model."""

import json
import re

from memtrace_adapters import chat


def memory_config(url, folder=".", **settings):
    served = {"model": "scripted", "api_key": "unused", "openai_base_url": url}
    store = {"path": f"{folder}/qdrant", "on_disk": True, "embedding_model_dims": 256}
    return {
        "llm": {"provider": "openai", "config": served},
        "embedder": {"provider": "openai", "config": {**served, "embedding_dims": 256}},
        "vector_store": {"provider": "qdrant", "config": store},
        "history_db_path": f"{folder}/history.db",
        **settings,
    }


def chat_model(url, **options):
    from agentscope.credential import OpenAICredential
    from agentscope.model import OpenAIChatModel

    credential = OpenAICredential(api_key="sk-abcdefghijklmnop0123456789", base_url=url)
    return OpenAIChatModel(credential, "scripted", max_retries=0, **options)


def embedding_model(url):
    from agentscope.credential import OpenAICredential
    from agentscope.embedding import OpenAIEmbeddingModel

    return OpenAIEmbeddingModel(OpenAICredential(api_key="unused", base_url=url), "scripted", 256, max_retries=0)


def new_messages(request):
    """What Mem0 asks its extractor to read, or None for a request of another kind."""
    found = re.search(r"## New Messages\n(.*?)\n+## Observation Date", chat.render(request["messages"][1:]), re.DOTALL)
    return found and found[1]


def extracted(facts):
    return json.dumps({"memory": [{"id": str(number), "text": text} for number, text in enumerate(facts)]})


def extract_statements(request):
    """An extractor that keeps each of the user's messages but for questions."""
    said = new_messages(request)
    return said and extracted(line for line in re.findall(r"user: (.*)", said) if not line.endswith("?"))


def tools_in(request):
    return [tool["function"]["name"] for tool in request.get("tools", ())]


def texts(nodes):
    return [node.text for node in nodes]


def named(trace, name):
    return [step for step in trace.find_steps() if step.name == name]


def only(trace, name):
    (step,) = named(trace, name)
    return step


def blamed(trace, expected, answer="last"):
    """The error type, operation and mechanism of the keyless diagnosis."""
    from memtrace_plugin.attribution.diagnosis import Case
    from memtrace_plugin.attribution.follow import Diagnoser

    with Diagnoser(trace) as diagnoser:
        found = diagnoser.diagnose(Case(answer=answer, expected=expected))
    return found.error_type, found.operation and trace.step(found.operation).name, found.faults[0].mechanism


def errors(trace):
    """The rules of `check` that find an error."""
    from memtrace_plugin.attribution.checks.api import check

    return [finding.rule for finding in check(trace) if finding.severity == "error"]
