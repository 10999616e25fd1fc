"""How often each rule of `check` fires on folders of traces, and how many planted false facts it finds.

usage: python -m benchmarks.checks.noise FOLDER...
"""

import argparse
import random
import re
import tempfile
from collections import Counter
from pathlib import Path

from benchmarks.attribution.folders import read_rows, write_rows
from benchmarks.checks.provenance import imported
from memtrace_plugin.attribution.checks.api import RULES, occurrences

_NAMED_PLACE = re.compile(r"(?<=\b(?:in|to|at) )(?!\w+ \d)[A-Z][a-z]+\b(?!['’])")


def count(folder: Path) -> None:
    with imported(folder) as trace:
        kinds = Counter[str](step.kind for step in trace.find_steps())
        found = list(occurrences(trace))
    print(f"{folder.name}: {kinds.total():,} operations")
    for rule in RULES.values():
        own = [finding for finding in found if finding.rule == rule.name]
        print(f"  {rule.name:20} {len(own):3} of {sum(kinds[kind] for kind in rule.kinds):5,}")
        for finding in own:
            print(f"      {finding.operation}: {finding.message}", [each.text for each in finding.evidence])


def plant(folder: Path, how: str) -> None:
    """Falsifies one fact of each extraction: another conversation's fact, or another place."""
    chance = random.Random(0)
    traces = {file.name: read_rows(file) for file in sorted(folder.glob("*.trace.jsonl"))}
    facts = {name: [row["text"] for row in rows if row["kind"] == "fact"] for name, rows in traces.items()}
    planted = set()
    with tempfile.TemporaryDirectory() as scratch:
        for name, rows in traces.items():
            variables = {row["id"]: row for row in rows if row["type"] == "variable"}
            foreign = [text for other, texts in facts.items() if other != name for text in texts]
            for extraction in (row for row in rows if row["kind"] == "extract"):
                written = [variables[each] for each in extraction["outputs"]]
                if how == "foreign fact":
                    fact = chance.choice(written)
                    speaker = variables[extraction["inputs"][0]]["speaker"]
                    fact["text"] = f"{speaker} {chance.choice(foreign).partition(' ')[2]}"
                elif placed := [fact for fact in written if _NAMED_PLACE.search(fact["text"])]:
                    fact = chance.choice(placed)
                    fact["text"] = _NAMED_PLACE.sub("Lisbon", fact["text"], count=1)
                else:
                    continue
                planted.add(fact["id"])
            write_rows(Path(scratch, name), rows)
        with imported(Path(scratch)) as trace:
            flagged = {finding.evidence[0].variable for finding in occurrences(trace, rules=["unsupported-fact"])}
    if planted:
        print(f"  planted {how}: {len(flagged & planted)} of {len(planted)} found")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folders", type=Path, nargs="+")
    folders = parser.parse_args().folders
    for folder in folders:
        count(folder)
    for how in ("foreign fact", "place name"):
        plant(folders[0], how)


if __name__ == "__main__":
    main()
