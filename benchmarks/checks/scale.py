"""The time and memory of `check` and `search` as a store grows, by more users and by longer histories.

usage: python -m benchmarks.checks.scale [--users 50] [--turns 40] [--times 10]
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
from pathlib import Path

import psutil

RECORD = """
import sys, memtrace_plugin as memtrace
memtrace.enable()
for user in range(int(sys.argv[1])):
    with memtrace.context(scope=f"user{user}"):
        memories = []
        for turn in range(int(sys.argv[2])):
            said = memtrace.variable("message", f"I bought plant number {turn} for room {user} of the house.")
            with memtrace.operation("retrieve", inputs=[memtrace.variable("query", said.text)]) as step:
                hits = [step.read(memory.key, memory.text) for memory in memories[-5:]]
                context = step.output("context", "\\n".join(hit.text for hit in hits))
            with memtrace.operation("assemble", inputs=[said, context]) as step:
                prompt = step.output("prompt", f"{context.text}\\n{said.text}")
            with memtrace.operation("generate", inputs=[prompt]) as step:
                step.output("answer", "Noted.")
            with memtrace.operation("extract", inputs=[said]) as step:
                fact = step.output("fact", f"Bought plant {turn} for room {user}")
            with memtrace.operation("add", inputs=[fact]) as step:
                memories.append(step.output("memory", fact.text, key=f"{user}/{turn}"))
    assert memtrace.flush()
"""


def measure(store: Path, *arguments: str) -> tuple[float, float]:
    """A command's CPU seconds and peak megabytes."""
    command = [sys.executable, "-m", "memtrace_plugin", *arguments]
    process = psutil.Popen(command, env=_settings(store), stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
    seconds = peak = 0.0
    while process.status() != psutil.STATUS_ZOMBIE:
        try:
            seconds, peak = sum(process.cpu_times()[:2]), max(peak, process.memory_info().rss)
            process.wait(0.05)
            break
        except psutil.TimeoutExpired:
            continue
    if code := process.wait():
        raise SystemExit(f"memtrace {' '.join(arguments)} exited with {code}")
    return round(seconds, 1), round(peak / 1e6)


def _settings(store: Path) -> dict[str, str]:
    return {**os.environ, "MEMTRACE_STORE": str(store)}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--users", type=int, default=50)
    parser.add_argument("--turns", type=int, default=40)
    parser.add_argument("--times", type=int, default=10)
    given = parser.parse_args()
    users, turns, times = given.users, given.turns, given.times
    commands = {
        "check": ["check"],
        "check one user": ["check", "--scope", "user0"],
        "first search": ["search", "plant", "7"],
        "later search": ["search", "plant", "8"],
    }
    for shape in ((users, turns), (users * times, turns), (1, users * turns * times)):
        with tempfile.TemporaryDirectory() as scratch:
            store = Path(scratch, "trace.db")
            subprocess.run([sys.executable, "-c", RECORD, *map(str, shape)], env=_settings(store), check=True)
            row = {"users": shape[0], "operations": 5 * shape[0] * shape[1]}
            chosen = {name: each for name, each in commands.items() if shape[0] > 1 or "one user" not in name}
            print(
                json.dumps(row | {f"{name} (s, MB)": measure(store, *each) for name, each in chosen.items()}),
                flush=True,
            )


if __name__ == "__main__":
    main()
