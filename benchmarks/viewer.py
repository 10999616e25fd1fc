"""How long the viewer's pages take to open in Chromium, over a small store and a large one.

Every turn is five operations: search, assemble, generate, extract and add. One user has a tenth of all turns, and the
case is theirs. The other users have 100 turns each, and every prompt reads one shared template.

    python -m benchmarks.viewer [--operations 1000000] [--keep FOLDER]
"""

import argparse
import os
import random
import re
import statistics
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from playwright.sync_api import Browser
from sqlalchemy import func, select

import memtrace_plugin as memtrace
from memtrace_plugin.recording import activation
from memtrace_plugin.store.opening import open_store
from memtrace_plugin.store.tables import operations as operation_table
from tests.studio.browser import chromium

SMALL = 10_000
REPEATS = 5
WORDS = [
    "garden",
    "piano",
    "tennis",
    "coffee",
    "novel",
    "harbour",
    "bicycle",
    "museum",
    "winter",
    "recipe",
    "camera",
    "river",
    "concert",
    "puzzle",
]
FACT = "I am allergic to peanuts."
# Each with a text that the page must show. The case comes first, so that the first visit is the server's first too.
PAGES = {
    "A diagnosed case": ("answer?id=case", "Not retrieved"),
    "An answer with no diagnosis": ("answer?id=ordinary", "What it was built from"),
    "The list of answers": ("", "Page 1"),
    "One user's answers": ("?scope=ada", "Page 1"),
    "The graph of the case": ("graph?id=case", "peanuts"),
    "A template that every prompt reads": ("variable?id=template", "Page 1"),
}


def turn(user: str, text: str, recent: list[tuple[str, str]], template: object, answer_id: str | None = None) -> None:
    with memtrace.context(scope=user):
        said = memtrace.variable("message", text, attributes={"role": "user"})
        with memtrace.operation("retrieve", inputs=[memtrace.variable("query", text)], attributes={"top_k": 3}) as op:
            hits = [op.read(key, memory).text for key, memory in recent[-3:]]
            context = op.output("context", "\n".join(hits))
        with memtrace.operation("assemble", inputs=[template, context, said]) as op:
            prompt = op.output("prompt", f"{context.text}\n{text}")
        with memtrace.operation("generate", inputs=[prompt]) as op:
            op.output("answer", "I do not know.", id=answer_id)
        with memtrace.operation("extract", inputs=[said]) as op:
            fact = op.output("fact", text)
        with memtrace.operation("add", inputs=[fact]) as op:
            recent.append((said.id, op.output("memory", text, key=said.id).text))


def build(store: Path, operations: int) -> None:
    generator, turns = random.Random(0), operations // 5
    memtrace.enable(store)
    template = memtrace.variable("template", "Answer from these memories.", id="template")
    own: list[tuple[str, str]] = []
    others: list[tuple[str, str]] = []
    turn("ada", FACT, own, template)
    for number in range(turns - 3):
        text = f"Note {number}: I like {' and '.join(generator.sample(WORDS, 3))}."
        others = others if number % 111 else []
        turn(*(("ada", text, own) if number % 10 == 0 else (f"user-{number // 111}", text, others)), template)
        if number % 500 == 0:
            memtrace.flush()
    turn("ada", "What do I like?", own, template, "ordinary")
    turn("ada", "What am I allergic to?", own, template, "case")
    activation.disable()
    command(store, "diagnose", "case", "--expected", "peanuts").communicate()


def command(store: Path, *arguments: str) -> subprocess.Popen[str]:
    environment = {name: value for name, value in os.environ.items() if not name.startswith("MEMTRACE")}
    line = [sys.executable, "-m", "memtrace_plugin", *arguments]
    return subprocess.Popen(line, env=environment | {"MEMTRACE_STORE": str(store)}, stdout=subprocess.PIPE, text=True)


@contextmanager
def viewer(store: Path) -> Iterator[str]:
    with command(store, "ui", "--port", "0") as server:
        try:
            yield re.search(r"http://\S+", server.stdout.readline())[0]
        finally:
            server.terminate()


def open_page(browser: Browser, address: str, text: str) -> float:
    """Milliseconds from the start of navigation to the end of the load event, with an empty browser cache."""
    with browser.new_context() as context:
        page = context.new_page()
        page.goto(address, timeout=120_000)
        if text not in page.inner_text("main"):
            sys.exit(f"{address} does not show {text!r}.")
        return page.evaluate("performance.getEntriesByType('navigation')[0].duration")


def measure(browser: Browser, store: Path, operations: int) -> dict[str, list[float]]:
    if not store.exists():
        build(store, operations)
    with open_store(store) as opened:
        if (stored := opened.query(select(func.count()).select_from(operation_table))[0][0]) != operations:
            sys.exit(f"{store} holds {stored:,} operations, not {operations:,}.")
    with viewer(store) as address:
        # Waits for the server to start, and touches neither the store nor a template.
        with browser.new_context() as context:
            context.new_page().goto(f"{address}static/icon.svg")
        return {
            name: [open_page(browser, address + path, text) for _ in range(1 + REPEATS)]
            for name, (path, text) in PAGES.items()
        }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("--operations", type=int, default=1_000_000, help="a multiple of 5")
    parser.add_argument("--keep", type=Path, help="a folder that keeps the stores for the next run")
    given = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch, chromium() as browser:
        folder = given.keep or Path(scratch)
        small, large = (measure(browser, folder / str(size) / "trace.db", size) for size in (SMALL, given.operations))
    print(f"| Page | {SMALL:,} operations | {given.operations:,} | Ratio | First visit |\n|---|---|---|---|---|")
    for name in PAGES:
        few, many = (statistics.median(times[name][1:]) for times in (small, large))
        print(f"| {name} | {few:.0f} ms | {many:.0f} ms | {many / few:.1f} | {large[name][0]:.0f} ms |")


if __name__ == "__main__":
    main()
