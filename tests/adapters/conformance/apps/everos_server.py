"""The real EverOS server on a free loopback port, which it prints. It stops when its input is closed."""

import logging
import os
import socket
import sys
import threading
from pathlib import Path
from types import SimpleNamespace

# EverOS's default endpoints are hosted ones.
for part in ("LLM", "EMBEDDING", "RERANK", "MULTIMODAL", "DECIDER"):
    os.environ.update({f"EVEROS_{part}__BASE_URL": sys.argv[1], f"EVEROS_{part}__API_KEY": "unused"})
os.environ.update(EVEROS_ROOT=str(Path("everos").absolute()), EVEROS_MEMORIZE__MODE="chat")
os.environ["EVEROS_EMBEDDING__DIM"] = "256"
Path("everos").mkdir(exist_ok=True)
Path("everos/ome.toml").touch()

import everalgo._tokenize  # noqa: E402
import structlog  # noqa: E402
import uvicorn  # noqa: E402
from everos.entrypoints.api.app import create_app  # noqa: E402
from everos.service.memorize import _get_engine  # noqa: E402

# The real tokenizer downloads its vocabulary.
everalgo._tokenize._tokenizer_cache = SimpleNamespace(encode=str.split)
# Drawing the tracebacks of the planted failures would take longer than the story.
structlog.configure(wrapper_class=structlog.make_filtering_bound_logger(logging.CRITICAL))
app = create_app()


@app.post("/settle")
async def settle():
    """Wait for the background work that a real app would not wait for."""
    await _get_engine().wait_idle(timeout=120)
    await app.state.lifespan_data["cascade"].sync_once()


def stop_with_the_app():
    sys.stdin.read()
    server.should_exit = True


listener = socket.create_server(("127.0.0.1", 0))
server = uvicorn.Server(uvicorn.Config(app, log_level="error"))
print(f"port {listener.getsockname()[1]}", flush=True)
os.dup2(sys.stderr.fileno(), sys.stdout.fileno())
threading.Thread(target=stop_with_the_app, daemon=True).start()
server.run([listener])
