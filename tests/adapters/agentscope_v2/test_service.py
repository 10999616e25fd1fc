import time

import pytest
from agentscope.app import create_app
from agentscope.app.message_bus import InMemoryMessageBus
from agentscope.app.storage import AsyncSQLAlchemyStorage
from agentscope.app.workspace_manager import LocalWorkspaceManager
from agentscope.message import UserMsg
from fastapi.testclient import TestClient

from memtrace_adapters import window
from memtrace_plugin.graph.case import ancestry
from tests.adapters.scripted import blamed, errors, texts

pytestmark = pytest.mark.slow


def open_chat(app, client, url, user):
    def post(path, **body):
        response = client.post(path, json=body, headers={"X-User-ID": user})
        assert response.is_success, response.text
        return response.json()

    credential = post("/credential/", data={"type": "openai_credential", "api_key": "unused", "base_url": url})
    model = {"type": "openai_credential", "credential_id": credential["credential_id"], "model": "m", "parameters": {}}
    agent = post("/agent/", name="Friday")["agent_id"]
    session = post("/sessions/", agent_id=agent, chat_model_config=model)["session_id"]

    def say(text):
        post("/chat/", agent_id=agent, session_id=session, input=UserMsg(user, text).model_dump(mode="json"))
        while (running := app.state.chat_run_registry.get(session)) and not running.done():
            time.sleep(0.02)

    return say


def test_each_request_is_recorded_under_its_user(recorded, server, tmp_path):
    storage = AsyncSQLAlchemyStorage(f"sqlite+aiosqlite:///{tmp_path / 'service.db'}")
    app = create_app(storage, InMemoryMessageBus(), LocalWorkspaceManager(str(tmp_path / "workspaces")))
    with TestClient(app) as client:
        ada, ben = (open_chat(app, client, server.url, user) for user in ("ada", "ben"))
        ada("My dog is called Biscuit.")
        ben("My dog is called Rex.")
        # As when the next request goes to another worker.
        window._windows.clear()
        ada("What is my dog called?")

    trace = recorded.trace()
    assert [answer.scope for answer in trace.answers()] == ["ada", "ben", "ada"]
    assert {step.scope for step in trace.find_steps()} == {"ada", "ben"}
    said = [node for node in ancestry(trace, [trace.answer("last")]) if node.kind == "message"]
    assert sorted(texts(said)) == ["My dog is called Biscuit.", "What is my dog called?"]
    assert blamed(trace, "Biscuit")[:2] == ("response", "agentscope.model")
    assert errors(trace) == []
