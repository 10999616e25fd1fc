"""Accuracy, confusion, calibration, tokens and time on folders of cases, beside two baselines. One JSON line a folder.

A folder holds `*.trace.jsonl`, `cases.jsonl` and `truth.jsonl`. If MEMTRACE_MODEL is set, that model reads too.
"""

import argparse
import json
import time
from collections.abc import Iterator, Mapping
from itertools import groupby
from pathlib import Path

from benchmarks.attribution.baselines import WordOverlap, commonest_type
from benchmarks.attribution.examples import variable_of
from benchmarks.attribution.folders import Row, group_of, labelled_cases, store_of
from benchmarks.attribution.scores import Outcome, accuracy, breakdown, percent
from memtrace_plugin.attribution.follow import Diagnoser
from memtrace_plugin.attribution.inquiry import Inquiry
from memtrace_plugin.attribution.local.weighing import Weights
from memtrace_plugin.attribution.model.options import ModelOptions
from memtrace_plugin.attribution.text.embedding import model_for
from memtrace_plugin.store.trace import Trace


def measure(folder: Path, held_out: Mapping[str, Weights]) -> Row:
    labelled = sorted(labelled_cases(folder), key=lambda pair: group_of(pair[1]["case"]))
    outcomes, shortlisted, tokens, seconds = [], [], 0, 0.0
    with store_of(folder) as store:
        for group, pairs in groupby(labelled, key=lambda pair: group_of(pair[1]["case"])):
            with Diagnoser(Trace(store), ModelOptions(), held_out.get(group)) as diagnoser:
                for case, label in pairs:
                    started = time.process_time()
                    inquiry = diagnoser.inquire(case)
                    diagnosis = diagnoser.decide(inquiry, case)
                    seconds += time.process_time() - started
                    tokens += diagnosis.tokens.total
                    outcomes.append(Outcome(label, diagnosis.error_type, diagnosis.operation, diagnosis.confidence))
                    shortlisted += _shortlisted(inquiry, label)
        overlap, guess = WordOverlap(Trace(store)), commonest_type([label for _, label in labelled])
        by_overlap = [Outcome(label, **overlap.diagnose(case)) for case, label in labelled]
    return {
        "folder": folder.name,
        "cases": len(outcomes),
        **accuracy(outcomes),
        "constant guess": {"type": accuracy([Outcome(label, **guess) for _, label in labelled])["type"]},
        "word overlap": accuracy(by_overlap),
        **breakdown(outcomes),
        "shortlist": {
            what: percent(held for name, held in shortlisted if name == what) for what in ("evidence", "carrier")
        },
        "tokens a case": round(tokens / len(outcomes)),
        "CPU seconds a case": round(seconds / len(outcomes), 3),
    }


def _shortlisted(inquiry: Inquiry, label: Row) -> Iterator[tuple[str, bool]]:
    """For each labelled fact, whether the shortlist holds a message that said it, and a stored text that gave it."""
    held = {variable_of(passage.id) for passage in inquiry.shortlist.passages}
    held |= {copy.variable for copy in inquiry.copies}
    blamed = {copy.loss.operation for copy in inquiry.copies}
    for part in label.get("parts", ()):
        if part["evidence"]:
            yield "evidence", bool(held & set(part["evidence"]))
        # Where the labels name no carrier, a memory that was updated or deleted is one.
        ended = {
            fault["operation"] for fault in part.get("lost_at", ()) if fault["error_type"] in ("update", "deletion")
        }
        if part.get("carriers") or ended:
            yield "carrier", bool(held & set(part.get("carriers", ())) or blamed & ended)


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.attribution.measure", description=__doc__)
    parser.add_argument("folders", nargs="+", type=Path)
    parser.add_argument("--held-out", type=Path, help="From `fit`: each conversation gets weights fitted without it.")
    arguments = parser.parse_args()
    probe = "local" if model_for("") else "words"
    held_out = json.loads(arguments.held_out.read_text(encoding="utf-8"))[probe] if arguments.held_out else {}
    for folder in arguments.folders:
        print(json.dumps(measure(folder, held_out)), flush=True)


if __name__ == "__main__":
    main()
