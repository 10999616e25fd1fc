"""Writes every folder of cases that the docs report on.

usage: python -m benchmarks.attribution.prepare LOCOMO_FAULTS LOCOMO10_JSON TARGET
"""

import shutil
import subprocess
import sys
from pathlib import Path

from benchmarks.attribution import derived
from benchmarks.attribution.everyday import write_everyday
from benchmarks.attribution.folders import read_rows, write_rows
from benchmarks.attribution.more_locomo import write_more_locomo


def prepare(faults: Path, locomo: Path, target: Path) -> None:
    given, more = target / "given", target / "more"
    given.mkdir(parents=True, exist_ok=True)
    for file in (*faults.glob("*.trace.jsonl"), faults / "cases.jsonl", faults / "truth.jsonl"):
        shutil.copyfile(file, given / file.name)
    write_more_locomo(locomo, more, target / "more-reached")
    for shape, source, folder in (
        ("rewritten", faults, "rewritten"),
        ("chunks", given, "chunks"),
        ("window", given, "window"),
        ("chunks", more, "more-chunks"),
        ("window", more, "more-window"),
    ):
        subprocess.run([sys.executable, faults / "reshape.py", shape, target / folder, source], check=True)
        _keep_evidence(source, target / folder)
    write_everyday(target / "everyday")
    derived.write_judge(given, target / "judge")
    derived.write_annotation(given, target / "annotation")
    derived.write_unknown(given, target / "unknown-start", early=True)
    derived.write_unknown(given, target / "unknown-gap", early=False)


def _keep_evidence(source: Path, folder: Path) -> None:
    """A reshaped case has the same messages as its original, but its labels no longer name them."""
    parts = {label["case"]: label["parts"] for label in read_rows(source / "truth.jsonl")}
    labels = read_rows(folder / "truth.jsonl")
    for label in labels:
        label.setdefault(
            "parts", [{"fact": part["fact"], "evidence": part["evidence"]} for part in parts[label["case"]]]
        )
    write_rows(folder / "truth.jsonl", labels)


if __name__ == "__main__":
    if len(sys.argv) != 4:
        raise SystemExit(__doc__)
    prepare(*map(Path, sys.argv[1:]))
