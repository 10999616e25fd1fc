"""What a language model adds to diagnoses with known faults, and what it costs.

    python -m benchmarks.language_model FOLDER --cases 20 [--replay] [--method explore] [--stand-in]

FOLDER holds `*.trace.jsonl`, `cases.jsonl` and `truth.jsonl`. The model is MEMTRACE_MODEL. Every case is also diagnosed
with no model, for comparison.
"""

import argparse
import json
import os
import random
import re
import statistics
import sys
import tempfile
from collections import Counter
from collections.abc import Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import Any

from benchmarks.attribution.folders import Row, read_rows
from memtrace_plugin.attribution.diagnosis import Case, Diagnosis
from memtrace_plugin.attribution.follow import Diagnoser
from memtrace_plugin.attribution.model.options import ModelOptions
from memtrace_plugin.attribution.text.words import terms
from memtrace_plugin.graph import tracefile
from memtrace_plugin.store.importing import import_records
from memtrace_plugin.store.opening import open_store
from memtrace_plugin.store.trace import Trace
from memtrace_plugin.testing.model_server import ModelServer


def stand_in(request: dict[str, Any]) -> str:
    """For counting tokens only: it quotes each text with a fact's words, and explores until its budget is spent."""
    page = request["messages"][1]["content"]
    if "\nFacts:\n" not in page:
        return json.dumps(
            {"note": "Nothing so far, so look further.", "action": "view", "ids": ["v1"], "page": len(page)}
        )
    texts, facts = (
        [json.loads(line) for line in re.findall(r"^\d+\. (.*)$", part, re.MULTILINE)]
        for part in page.split("\nFacts:\n")
    )
    found = [
        {"fact": fact_number, "text": text_number, "quote": text["text"][:120].rpartition(" ")[0] or text["text"]}
        for text_number, text in enumerate(texts, 1)
        for fact_number, fact in enumerate(facts, 1)
        if 2 * len(set(terms(fact)) & set(terms(text["text"]))) > len(set(terms(fact)))
    ]
    return json.dumps({"found": found[:18]})


def is_right(diagnosis: Diagnosis, truth: Row) -> bool:
    return diagnosis.operation in {fault["operation"] for fault in truth["faults"]}


def summary(rows: Sequence[tuple[Row, Diagnosis, Diagnosis]]) -> Row:
    tokens = [assisted.tokens.total for _, _, assisted in rows]
    first_replays = [
        ("right verdict" if is_right(local, truth) else "wrong verdict", assisted.replays[0])
        for truth, local, assisted in rows
        if assisted.replays
    ]
    return {
        "cases": len(rows),
        "right operation, no model": sum(is_right(local, truth) for truth, local, _ in rows),
        "right operation, with the model": sum(is_right(assisted, truth) for truth, _, assisted in rows),
        "read by": Counter(assisted.probe for _, _, assisted in rows),
        "tokens": {"mean": round(statistics.mean(tokens)), "most": max(tokens)},
        "calls": sum(assisted.tokens.calls for _, _, assisted in rows),
        "replays": Counter(f"{which}, {replay.verdict}" for which, replay in first_replays),
        "masked faults": sum(replay.uncovered is not None for _, replay in first_replays),
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--cases", type=int, help="How many, drawn with a fixed seed. Default: all.")
    parser.add_argument("--replay", action="store_true", help="Replay the local verdict, without the model probe.")
    parser.add_argument("--samples", type=int, default=3)
    parser.add_argument("--method", choices=["follow", "explore", "search"], default="follow")
    parser.add_argument("--budget", type=int)
    parser.add_argument("--stand-in", action="store_true", help="A scripted model, for counting tokens.")
    parser.add_argument("--keep", type=Path, help="A folder for the store, the cached replies and the diagnoses.")
    given = parser.parse_args()
    if not (given.stand_in or os.environ.get("MEMTRACE_MODEL")):
        parser.error("Set MEMTRACE_MODEL, or give --stand-in.")
    options = ModelOptions(
        given.method, "local" if given.replay else "model", given.replay, given.samples, given.budget
    )
    cases = [Case(**row) for row in read_rows(given.folder / "cases.jsonl")]
    random.Random(1).shuffle(cases)
    truth = {row["case"]: row for row in read_rows(given.folder / "truth.jsonl")}

    with ExitStack() as stack:
        if given.stand_in:
            server = stack.enter_context(ModelServer(stand_in))
            os.environ.update(MEMTRACE_MODEL="stand-in", MEMTRACE_BASE_URL=server.url)
        folder = given.keep or Path(stack.enter_context(tempfile.TemporaryDirectory()))
        store = stack.enter_context(open_store(folder / "trace.db", create=True))
        for file in sorted(given.folder.glob("*.trace.jsonl")):
            with file.open("rb") as lines:
                import_records(store, tracefile.read(lines, file.name))
        local, assisted = (stack.enter_context(Diagnoser(Trace(store), each)) for each in (None, options))
        log = stack.enter_context((folder / "diagnoses.jsonl").open("w", encoding="utf-8", buffering=1))
        rows = []
        for case in cases[: given.cases]:
            rows.append((truth[case.case], local.diagnose(case), diagnosis := assisted.diagnose(case)))
            print(diagnosis.model_dump_json(), file=log)
            print(len(rows), case.case, diagnosis.error_type, diagnosis.tokens.total, file=sys.stderr)
    print(json.dumps(summary(rows), indent=2))


if __name__ == "__main__":
    main()
