"""What recording costs, beside smartcomment.

The workload is a chain: each operation reads one new text and the last output, and writes one new text, of 200
characters each. Each side runs in a fresh process of one interpreter, and what it stored is counted afterwards.

    python -m benchmarks.write_path [--operations 100000] [--flat-at 1000000]
"""

import argparse
import json
import os
import sqlite3
import statistics
import subprocess
import sys
import tempfile
import time
from contextlib import closing
from pathlib import Path

from tests.environments import host_python

CHAIN = Path(__file__).with_name("write_path_chain.py")


def measure(python: Path, recorder: str, operations: int) -> dict[str, float]:
    with tempfile.TemporaryDirectory() as folder:
        out = Path(folder, "trace")
        done = subprocess.run([python, CHAIN, recorder, str(operations), out], check=True, stdout=subprocess.PIPE)
        figures = json.loads(done.stdout) | {
            "disk": sum(f.stat().st_size for f in Path(folder).rglob("*") if f.is_file())
        }
        if recorder == "memtrace":
            with closing(sqlite3.connect(out)) as store:
                tables = ("operations", "variables", "texts", "edges")
                stored = [store.execute(f"SELECT count(*) FROM memtrace_{table}").fetchone()[0] for table in tables]
            if stored != [operations, 2 * operations + 1, 2 * operations + 1, 3 * operations]:
                sys.exit(f"Records were lost: {dict(zip(tables, stored, strict=True))}")
    return figures


def median_of(runs: list[dict[str, float]]) -> dict[str, float]:
    return {name: statistics.median(run[name] for run in runs) for name in runs[0]}


def seconds(command: list[object], times: int) -> float:
    environment = {name: value for name, value in os.environ.items() if not name.startswith("MEMTRACE")}
    taken = []
    for _ in range(times):
        start = time.perf_counter()
        subprocess.run(command, check=True, stdout=subprocess.DEVNULL, env=environment)
        taken.append(time.perf_counter() - start)
    return statistics.median(taken)


def start_up() -> None:
    """Two bare environments that differ only in our .pth file, started in turn."""
    with tempfile.TemporaryDirectory() as folder:
        pythons = []
        for name in ("without", "with"):
            subprocess.run([sys.executable, "-m", "venv", "--without-pip", Path(folder, name)], check=True)
            pythons.append(Path(folder, name, "bin", "python"))
        hook = Path(__file__).parent.parent / "memtrace_plugin.pth"
        next(Path(folder, "with").glob("lib/*/site-packages")).joinpath(hook.name).write_bytes(hook.read_bytes())
        added = [seconds([pythons[1], "-c", ""], 1) - seconds([pythons[0], "-c", ""], 1) for _ in range(200)]
    print(f"Start with the flag off: {statistics.median(added) * 1000:+.2f} ms (target: under 2)")
    command = Path(sys.executable).with_name("memtrace")
    print(f"memtrace --help: {seconds([command, '--help'], 15):.2f} s (target: 0.3)")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--operations", type=int, default=100_000)
    parser.add_argument("--flat-at", type=int, default=1_000_000, help="also measure our peak memory here; 0 to skip")
    given = parser.parse_args()
    python, count = host_python("smartcomment"), given.operations
    before = measure(python, "memtrace", count)
    theirs = measure(python, "smartcomment", count)
    ours = median_of([before, *(measure(python, "memtrace", count) for _ in range(2))])
    print(f"{count:,} operations{'smartcomment':>27}{'memtrace':>10}{'ratio':>8}  target")
    for label, name, scale, target in [
        ("Caller's CPU, µs per operation", "caller", 1e6 / count, 20),
        ("Total CPU, µs per operation", "total", 1e6 / count, 5),
        ("Peak memory, MiB", "peak", 2**-20, 10),
        ("Disk, bytes per operation", "disk", 1 / count, 2.5),
    ]:
        ratio = theirs[name] / ours[name]
        print(f"{label:<33}{theirs[name] * scale:>12.1f}{ours[name] * scale:>10.1f}{ratio:>7.1f}x  {target}x")
    if given.flat_at:
        large = measure(python, "memtrace", given.flat_at)
        print(
            f"At {given.flat_at:,}: peak {large['peak'] / 2**20:.1f} MiB ({large['peak'] / ours['peak']:.2f} times), "
            f"total CPU {large['total'] * 1e6 / given.flat_at:.1f} µs per operation"
        )
    start_up()


if __name__ == "__main__":
    main()
