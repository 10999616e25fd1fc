"""Run a command with MODEL_URL set to a scripted model on loopback, which answers by quoting its prompt.

python examples/scripted_model.py python examples/helpdesk.py
"""

import os
import re
import subprocess
import sys

from memtrace_plugin.testing.model_server import ModelServer, Reply, Request, text_of


def stems(text: str) -> set[str]:
    return {word[:4] for word in re.findall(r"\w{4,}", text.lower())} - {"what", "when", "whic", "does", "much"}


def respond(request: Request) -> Reply | str:
    messages, tools = request["messages"], {tool["function"]["name"]: tool for tool in request.get("tools", ())}
    if summarise := tools.get("generate_structured_output"):
        summary = dict.fromkeys(summarise["function"]["parameters"]["properties"], "The customer plans some rides.")
        return Reply(tool_calls=[("generate_structured_output", summary)])

    said = [text_of(each) for each in messages if each["role"] == "user" and not text_of(each).startswith("<")][-1]
    if not said.endswith("?"):
        return "Very good."
    if "dock" in said and not any(each["role"] == "tool" for each in messages):
        return Reply(tool_calls=[("list_docks", {})])
    sentences = re.findall(r"[A-Z][^.?\n<>]*\.", "\n".join(map(text_of, messages)))
    return next((each for each in sentences if stems(said) <= stems(each)), "Sorry, I cannot find that.")


if __name__ == "__main__":
    with ModelServer(respond) as server:
        sys.exit(subprocess.call(sys.argv[1:], env={**os.environ, "MODEL_URL": server.url}))
