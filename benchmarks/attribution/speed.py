"""How long a diagnosis takes. One JSON line a figure.

cold FOLDER   the command on a folder's cases, with empty caches and the model already downloaded
scale         one warm diagnosis among 10,000 and 1,000,000 operations, and in one scope of 100,000
"""

import argparse
import json
import os
import random
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

import psutil

from benchmarks.attribution.everyday import facts
from benchmarks.attribution.folders import Row, Script
from memtrace_plugin.attribution.diagnosis import Case
from memtrace_plugin.attribution.follow import Diagnoser
from memtrace_plugin.store.opening import Store, open_store
from memtrace_plugin.store.rows import Rows
from memtrace_plugin.store.trace import Trace

_SCOPE = 1000
"""Operations of each user, where there are many users."""
_REPEATS = 5


def cold(folder: Path) -> Row:
    command = [sys.executable, "-m", "memtrace_plugin"]
    with tempfile.TemporaryDirectory() as scratch:
        env = os.environ | {"MEMTRACE_STORE": str(Path(scratch, "trace.db")), "MEMTRACE_MODEL": ""}
        subprocess.run([*command, "import", *folder.glob("*.trace.jsonl")], env=env, check=True, capture_output=True)
        started, peak, cpu = time.perf_counter(), 0, 0.0
        diagnose = [*command, "diagnose", "--cases", str(folder / "cases.jsonl"), "--json"]
        process = psutil.Popen(diagnose, env=env, stdout=subprocess.DEVNULL)
        while process.poll() is None:
            with suppress(psutil.Error):
                peak, cpu = max(peak, process.memory_info().rss), sum(process.cpu_times()[:2])
            time.sleep(0.1)
        if process.returncode:
            raise SystemExit(process.returncode)
    return {"seconds": round(time.perf_counter() - started, 1), "CPU seconds": round(cpu, 1), "peak MB": peak >> 20}


def scale(most: int, one_scope: int) -> Iterator[Row]:
    with tempfile.TemporaryDirectory() as scratch:
        with (
            open_store(Path(scratch, "few", "trace.db"), create=True) as few,
            open_store(Path(scratch, "many", "trace.db"), create=True) as many,
        ):
            for store, operations in ((few, 10_000), (many, most)):
                cases = [_user(store, f"user-{number}", _SCOPE) for number in range(operations // _SCOPE)]
            small, large = _warm(few, cases[5]), _warm(many, cases[5])
            yield {"operations": 10_000, **small}
            yield {"operations": most, **large, "ratio": round(large["seconds"] / small["seconds"], 2)}
        with open_store(Path(scratch, "one", "trace.db"), create=True) as store:
            yield {"operations in one scope": one_scope, **_warm(store, _user(store, "user", one_scope))}


def _user(store: Store, scope: str, operations: int) -> Case:
    """Everyday facts, each with a value of its own, of which one in the middle is overwritten."""
    script, chance = Script(scope, "2025-05-12T09:00:00"), random.Random(scope)
    known = [fact for fact in facts() if not fact.chinese]
    for turn in range(operations // 2 - 2):
        planted = turn == operations // 4
        fact = known[0] if planted else chance.choice(known)
        value = fact.true if planted else f"{fact.wrong} {chance.randrange(10**5)}"
        message = script.variable("message", fact.said.format(value), speaker="user")
        extracted = script.variable("fact", fact.memory.format(value))
        script.operation("extract", [message], [extracted])
        memory = script.variable("memory", extracted["text"], key=f"{scope}/m{turn}")
        script.operation("add", [extracted], [memory])
        if planted:
            blurred = script.variable("memory", fact.vague, key=memory["key"])
            script.operation("update", [memory], [blurred])
    answer = script.ask(known[0].question, [blurred], "I don't know.")[2]
    rows = Rows()
    for row in script.rows:
        rows.add(row)
    with store.database.writing():
        rows.write(store.database)
    return Case(answer=answer, expected=known[0].true)


def _warm(store: Store, case: Case) -> Row:
    """Each run starts with nothing loaded from the trace. The first also builds the index and loads the model."""
    walls, cpus = [], []
    for _ in range(_REPEATS + 1):
        wall, cpu = time.perf_counter(), time.process_time()
        with Diagnoser(Trace(store)) as diagnoser:
            diagnosis = diagnoser.diagnose(case)
        walls.append(time.perf_counter() - wall)
        cpus.append(time.process_time() - cpu)
    return {
        "seconds": round(statistics.median(walls[1:]), 3),
        "CPU seconds": round(statistics.median(cpus[1:]), 3),
        "CPU seconds of the first": round(cpus[0], 1),
        "right": diagnosis.error_type == "update",
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    commands = parser.add_subparsers(dest="command", required=True)
    commands.add_parser("cold").add_argument("folder", type=Path)
    sizes = commands.add_parser("scale")
    sizes.add_argument("--most", type=int, default=1_000_000)
    sizes.add_argument("--one-scope", type=int, default=100_000)
    asked = parser.parse_args()
    for row in [cold(asked.folder)] if asked.command == "cold" else scale(asked.most, asked.one_scope):
        print(json.dumps(row), flush=True)


if __name__ == "__main__":
    main()
