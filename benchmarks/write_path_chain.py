"""One side of benchmarks/write_path.py: RECORDER OPERATIONS OUT. Prints its CPU seconds and peak bytes as JSON."""

import json
import random
import resource
import sys
import time
from collections.abc import Iterator
from pathlib import Path

WORDS = (
    "I we my her moved told likes said sister friend work city Berlin Paris coffee tea hiking on in to the a last week "
    "Tuesday birthday dog allergy peanuts plan trip book read new job team school music, and but because later again."
)


def texts() -> Iterator[str]:
    """Distinct texts of 200 characters, cheap enough to make that they do not count."""
    prose = " ".join(random.Random(0).choices(WORDS.split(), k=3000))
    for number in range(sys.maxsize):
        start = number * 7 % 10_000
        yield f"{number:09} {prose[start : start + 190]}"


def with_memtrace(operations: int, out: Path) -> tuple[float, float]:
    import memtrace_plugin as memtrace

    memtrace.enable(out)
    variable, operation, text = memtrace.variable, memtrace.operation, texts()
    caller, total = time.thread_time(), time.process_time()
    last = variable("memory", next(text), scope="ada")
    for _ in range(operations):
        with operation("update", inputs=[variable("message", next(text), scope="ada"), last], scope="ada") as op:
            last = op.output("memory", next(text))
    caller = time.thread_time() - caller
    if not memtrace.flush():
        sys.exit("The flush failed.")
    return caller, time.process_time() - total


def with_smartcomment(operations: int, out: Path) -> tuple[float, float]:
    from smartcomment import comment_graph, comment_op, comment_session

    text = texts()
    caller, total = time.thread_time(), time.process_time()
    with comment_graph() as graph, comment_session():
        last = next(text)
        for _ in range(operations):
            inputs, last = [next(text), last], next(text)
            comment_op(inputs=inputs, outputs=[last], op_name="update")
    caller = time.thread_time() - caller
    out.write_text(json.dumps(graph.export_graph(), separators=(",", ":")), encoding="utf-8")
    return caller, time.process_time() - total


if __name__ == "__main__":
    record = {"memtrace": with_memtrace, "smartcomment": with_smartcomment}[sys.argv[1]]
    caller, total = record(int(sys.argv[2]), Path(sys.argv[3]))
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * (1 if sys.platform == "darwin" else 1024)
    print(json.dumps({"caller": caller, "total": total, "peak": peak}))
