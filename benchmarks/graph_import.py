"""Import a big smartcomment graph, beside smartcomment's own load of it.

Two shapes are generated, as MemBase indents them. `chain` has as many records as the size allows: each operation
reads a new text and the last output, of 200 characters each. `window` is Long-Context's: a few thousand turns, each
followed by a whole copy of the window. Each side runs in a fresh process, and what it loaded is counted.

    python -m benchmarks.graph_import [--megabytes 500] [--shape chain|window]
"""

import argparse
import json
import os
import random
import string
import subprocess
import sys
import tempfile
import time
from collections import deque
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path

from tests.adapters.smartcomment.graphs import Graph
from tests.environments import host_python

THEIR_LOAD = """
import json, sys
from smartcomment.runtime import ExecNetwork
with open(sys.argv[1], encoding="utf-8") as file:
    graph = ExecNetwork.import_graph(json.load(file))
print(json.dumps({"operations": len(list(graph._driver.all_operations()))}))
"""
WINDOW_TURNS = 500
_random = random.Random(0)
_WORDS = ["".join(_random.choices(string.ascii_lowercase, k=_random.randint(2, 9))) for _ in range(5000)]


def text() -> str:
    return " ".join(_random.choices(_WORDS, k=60))[:200]


def chain(operations: int) -> Graph:
    graph = Graph("chain")
    last = graph.node(repr(text()))
    for _ in range(operations):
        op, sources = graph.op("step", "operation"), [graph.node(repr(text())), last]
        last = graph.node(repr(text()))
        graph.link(op, sources, [last])
    return graph


def window(operations: int) -> Graph:
    graph, turns = Graph("Long-Context"), deque(maxlen=WINDOW_TURNS)
    last = graph.node("", "memory_entry", "memory-unit")
    for number in range(operations):
        turns.append(f"Speaker Noor (role: user) says: {text()}\nTimestamp: 2024-03-01T09:15:00")
        sources = [graph.message(f"D1:{number}", "Noor", turns[-1]), last]
        op = graph.op("memory_system.memory_update", "update", context_window=32_000)
        last = graph.node("\n".join(turns), "memory_entry", "memory-unit")
        graph.link(op, sources, [last])
    return graph


def generate(shape: str, megabytes: int, path: Path) -> int:
    """Write a graph of at least this size, and give the number of its operations."""
    make = {"chain": chain, "window": window}[shape]
    small, large = (make(count).save(path).stat().st_size for count in (WINDOW_TURNS, WINDOW_TURNS + 100))
    operations = WINDOW_TURNS + 1 + max(0, (megabytes * 10**6 - small) * 100 // (large - small))
    make(operations).save(path)
    return operations


def measure(command: list[object], operations: int, store: Path) -> tuple[float, float, float]:
    """Wall seconds, CPU seconds and peak megabytes."""
    start = time.perf_counter()
    process = subprocess.Popen(command, stdout=subprocess.PIPE, env={**os.environ, "MEMTRACE_STORE": str(store)})
    said = process.stdout.read()
    _, status, usage = os.wait4(process.pid, 0)
    if status or json.loads(said)["operations"] != operations:
        sys.exit(f"{command[0]} failed or lost records: {said!r}")
    peak = usage.ru_maxrss * (1 if sys.platform == "darwin" else 1024)
    return time.perf_counter() - start, usage.ru_utime + usage.ru_stime, peak / 10**6


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--megabytes", type=int, default=500)
    parser.add_argument("--shape", choices=["chain", "window"])
    given = parser.parse_args()
    if not hasattr(os, "wait4"):
        sys.exit("This benchmark reads peak memory in a way that needs Linux or macOS.")
    for shape in [given.shape] if given.shape else ["chain", "window"]:
        with tempfile.TemporaryDirectory() as folder:
            file, store = Path(folder, "graph.json"), Path(folder, "trace.db")
            # In a process of its own, since a child's peak memory starts from its parent's.
            with ProcessPoolExecutor(1, get_context("spawn")) as pool:
                operations = pool.submit(generate, shape, given.megabytes, file).result()
            print(f"{shape}: {file.stat().st_size / 10**6:.0f} MB, {operations:,} operations", flush=True)
            for name, command in {
                "memtrace import": [sys.executable, "-m", "memtrace_plugin", "import", "--json", file],
                "smartcomment's load": [host_python("smartcomment"), "-c", THEIR_LOAD, file],
            }.items():
                wall, cpu, peak = measure(command, operations, store)
                print(f"  {name:<20} {wall:6.1f} s {cpu:6.1f} s of CPU {peak:7,.0f} MB at peak", flush=True)
            print(f"  The store takes {store.stat().st_size / 10**6:,.0f} MB.")


if __name__ == "__main__":
    main()
