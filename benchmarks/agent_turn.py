"""What the flag costs an AgentScope and Mem0 app whose model answers at once.

    python benchmarks/agent_turn.py time    a turn with the flag on, against one with it off
    python benchmarks/agent_turn.py disk    the store after 2,000 turns of one chat, against 200

The model is scripted and runs in this process. The app runs in children, so its CPU time is its own.
"""

import argparse
import asyncio
import json
import os
import random
import re
import sqlite3
import statistics
import subprocess
import sys
import time
from collections import deque
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from itertools import count
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, cast

SESSION_TURNS = 20
NOUNS = [
    "garden",
    "piano",
    "sister",
    "harbour",
    "novel",
    "bicycle",
    "recipe",
    "museum",
    "project",
    "neighbour",
    "holiday",
    "camera",
]
Turns = Callable[[int], dict[str, float]]


def message(number: int) -> str:
    first, second, third = random.Random(number).sample(NOUNS, 3)
    return f"On day {number} my {first} came up while we talked about the {second}, and I decided on the {third}."


def respond(request: dict[str, Any]) -> Any:
    from memtrace_plugin.testing.model_server import Reply, text_of

    if tools := request.get("tools"):
        function = tools[0]["function"]
        return Reply(
            tool_calls=[(function["name"], dict.fromkeys(function["parameters"]["properties"], "A long chat."))]
        )
    if said := re.search(r"## New Messages\nuser: (.*)", text_of(request["messages"][-1])):
        return json.dumps({"memory": [{"text": said[1].replace(" my ", " the user's ")}]})
    return f"Thank you. I will keep that in mind, with the {len(request['messages'])} things that came before it."


async def app(url: str, session_turns: int) -> None:
    """Take as many turns as each line of input says, and print what they cost."""
    from agentscope.agent import Agent
    from agentscope.credential import OpenAICredential
    from agentscope.message import UserMsg
    from agentscope.middleware import Mem0Middleware
    from agentscope.model import OpenAIChatModel
    from mem0 import AsyncMemory

    served = {"model": "scripted", "api_key": "unused", "openai_base_url": url}
    memory = AsyncMemory.from_config(
        {
            "llm": {"provider": "openai", "config": served},
            "embedder": {"provider": "openai", "config": {**served, "embedding_dims": 256}},
            "vector_store": {"provider": "qdrant", "config": {"path": "qdrant", "embedding_model_dims": 256}},
            "history_db_path": "history.db",
        }
    )
    model, numbers = OpenAIChatModel(OpenAICredential(api_key="unused", base_url=url), "scripted"), count()
    middleware = Mem0Middleware(user_id="ada", client=memory, mode="static_control")
    for line in sys.stdin:
        wall, cpu = time.perf_counter(), time.process_time()
        for _ in range(int(line)):
            if (number := next(numbers)) % session_turns == 0:
                agent = Agent("Friday", "You are a personal assistant.", model, middlewares=[middleware])
            await agent.reply(UserMsg("ada", message(number)))
        wall = time.perf_counter() - wall
        # The background writer's CPU counts too, until all is on disk.
        if recorder := sys.modules.get("memtrace_plugin.recording.recorder"):
            recorder.flush()
        print(json.dumps({"wall": wall, "cpu": time.process_time() - cpu}), flush=True)
    memory.vector_store.client.close()


@contextmanager
def started(url: str, folder: Path, session_turns: int, *, flag: bool) -> Iterator[Turns]:
    folder.mkdir()
    environment = {name: value for name, value in os.environ.items() if not name.startswith(("MEMTRACE", "OPENROUTER"))}
    environment |= {"MEM0_TELEMETRY": "False", "MEM0_DIR": str(folder), "OPENBLAS_NUM_THREADS": "1"}
    environment |= {"MEMTRACE": "1", "MEMTRACE_STORE": str(folder / "trace.db")} if flag else {}
    command = [sys.executable, str(Path(__file__).resolve()), "app", "--url", url, "--turns", str(session_turns)]
    pipe = subprocess.PIPE
    with (
        (folder / "log.txt").open("w", encoding="utf-8") as log,
        subprocess.Popen(command, cwd=folder, env=environment, stdin=pipe, stdout=pipe, stderr=log, text=True) as child,
    ):

        def take(turns: int) -> dict[str, float]:
            assert child.stdin and child.stdout
            print(turns, file=child.stdin, flush=True)
            if not (line := child.stdout.readline()):
                raise SystemExit((folder / "log.txt").read_text(encoding="utf-8"))
            return dict(json.loads(line))

        yield take


def stored(folder: Path, turns: int) -> int:
    """The store's size in bytes, once it is sure to hold every turn."""
    from memtrace_plugin.store.opening import open_store
    from memtrace_plugin.store.trace import Trace

    with open_store(str(folder / "trace.db")) as store:
        counts = [len(Trace(store).find_steps(kinds=[kind])) for kind in ("retrieve", "generate", "extract", "add")]
    if counts != [turns] * 4:
        raise SystemExit(f"{turns} turns left {counts} searches, replies, extractions and inserts.")
    with closing(sqlite3.connect(folder / "trace.db")) as database:
        return int(
            database.execute("SELECT page_count * page_size FROM pragma_page_count, pragma_page_size").fetchone()[0]
        )


def compare_time(url: str, folder: Path, turns: int) -> None:
    """The two apps take turns a session at a time, so that both meet the same state of the machine."""
    with (
        started(url, folder / "off", SESSION_TURNS, flag=False) as off,
        started(url, folder / "on", SESSION_TURNS, flag=True) as on,
    ):
        pairs = [(off(SESSION_TURNS), on(SESSION_TURNS)) for _ in range(turns // SESSION_TURNS + 1)]
    stored(folder / "on", len(pairs) * SESSION_TURNS)
    for measure in ("wall", "cpu"):
        # The first session loads libraries and makes the store.
        costs = [(without[measure], traced[measure]) for without, traced in pairs[1:]]
        without, traced = (1000 * statistics.mean(side) / SESSION_TURNS for side in zip(*costs, strict=True))
        low, middle, high = statistics.quantiles([flagged / plain - 1 for plain, flagged in costs])
        print(
            f"{measure:4}  off {without:.1f} ms  on {traced:.1f} ms a turn  {traced / without - 1:+.1%}"
            f"  (sessions: median {middle:+.1%}, quartiles {low:+.1%} to {high:+.1%})"
        )


def compare_disk(url: str, folder: Path, turns: int) -> None:
    sizes = {}
    with started(url, folder / "on", turns, flag=True) as take:
        for taken, more in ((turns // 10, turns // 10), (turns, turns - turns // 10)):
            take(more)
            sizes[taken] = stored(folder / "on", taken)
            print(f"{taken:,} turns  {sizes[taken] / 1e6:.2f} MB", flush=True)
    print(f"{sizes[turns] / sizes[turns // 10]:.1f} times the disk")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("what", choices=["time", "disk", "app"])
    parser.add_argument("--turns", type=int, help="Default: 400 for time, 2,000 for disk.")
    parser.add_argument("--url", help=argparse.SUPPRESS)
    arguments = parser.parse_args()
    if arguments.what == "app":
        asyncio.run(app(arguments.url, arguments.turns))
        return
    from memtrace_plugin.testing.model_server import ModelServer

    compare, turns = (compare_time, 400) if arguments.what == "time" else (compare_disk, 2000)
    with ModelServer(respond) as server, TemporaryDirectory() as folder:
        # Only the latest request is kept: those of a long chat would take gigabytes.
        server.requests = cast("list[Any]", deque(maxlen=1))
        compare(server.url, Path(folder), arguments.turns or turns)


if __name__ == "__main__":
    main()
