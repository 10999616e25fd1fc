"""How well `impact` and `follow` trace reworded text, on a folder of LoCoMo cases.

usage: python -m benchmarks.checks.provenance FOLDER LOCOMO_JSON [--show]

`impact` is scored against the turn that LoCoMo cites for each observation. `follow` is given each needed fact as its
topic, and scored against `truth.jsonl`.
"""

import argparse
import json
import tempfile
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from benchmarks.attribution.folders import read_rows
from memtrace_plugin.attribution.provenance.follow import follow
from memtrace_plugin.attribution.provenance.spread import spread, whole
from memtrace_plugin.graph import tracefile
from memtrace_plugin.graph.view import Selection
from memtrace_plugin.store.importing import import_records
from memtrace_plugin.store.opening import open_store
from memtrace_plugin.store.trace import Trace

FATES = {"extraction": "never stored", "update": "overwritten", "deletion": "deleted"}


@contextmanager
def imported(folder: Path) -> Iterator[Trace]:
    with tempfile.TemporaryDirectory() as scratch, open_store(Path(scratch, "trace.db"), create=True) as store:
        for file in sorted(folder.glob("*.trace.jsonl")):
            with file.open("rb") as opened:
                import_records(store, tracefile.read(opened, file.name))
        yield Trace(store)


def cited_turns(locomo: Path) -> dict[str, set[str]]:
    cited = {}
    for sample in json.loads(locomo.read_text(encoding="utf-8")):
        for session in sample["observation"].values():
            for text, turns in (pair for pairs in session.values() for pair in pairs):
                listed = turns if isinstance(turns, list) else turns.split(",")
                cited[text] = {f"{sample['sample_id']}/{turn.strip()}" for turn in listed}
    return cited


def score_impact(trace: Trace, cited: dict[str, set[str]], show: bool) -> None:
    facts = trace.find_nodes(kinds=["fact"])
    truth = {(turn, fact.id) for fact in facts for turn in cited.get(fact.text.partition(" (noted")[0], ())}
    sure, listed, by_edges = set(), set(), set()
    for message in trace.find_nodes(kinds=["message"]):
        by_edges |= {(message.id, name) for step in trace.consumers(message.id) for name in step.outputs}
        for carrier in spread(trace, [whole(message)]).carriers.values():
            if carrier.node.kind == "fact":
                listed.add((message.id, carrier.node.id))
                sure |= {(message.id, carrier.node.id)} if carrier.sure else set()
    print(f"impact: {len(truth)} pairs of a message and a fact made from it")
    for name, found in (("sure", sure), ("sure or possible", listed), ("edges alone", by_edges)):
        right = len(found & truth)
        print(f"  {name:18} precision {right / len(found):.0%}  recall {right / len(truth):.0%}")
    if show:
        for label, pairs in (("extra", sure - truth), ("missed", truth - listed)):
            for pair in sorted(pairs)[::7][:15]:
                print(label, *(node.text for node in trace.nodes(pair)), sep="\n    ")


def score_follow(trace: Trace, folder: Path, show: bool) -> None:
    parts = {part["fact"]: part for row in read_rows(folder / "truth.jsonl") for part in row["parts"]}
    outcomes: Counter[tuple[str, str]] = Counter()
    for fact, part in parts.items():
        lost = next((FATES[each["error_type"]] for each in part["lost_at"] if each["error_type"] in FATES), "live")
        fates = follow(trace, fact, Selection(part["evidence"][0].partition("/")[0]))
        found = [fate for fate in fates if fate.said.id in part["evidence"]]
        given = next((fate for fate in found if fate.fate == "live"), found[0] if found else None)
        outcomes[lost, given.fate if given else "not found"] += 1
        if show and given and given.fate != lost:
            print(f"{fact}: {lost}, not {given.fate}", given.words, sep="\n    ")
            print(*(f"    > {node.text}\n" for node in [*given.memories[-1:], given.replacement] if node), end="")
    found_count = sum(count for (_, given), count in outcomes.items() if given != "not found")
    right = sum(count for (lost, given), count in outcomes.items() if lost == given)
    print(f"follow: {len(parts)} facts; the message is listed for {found_count}, with the right fate for {right}")
    for (truth, verdict), count in sorted(outcomes.items()):
        print(f"  {truth:13} → {verdict:13} {count}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("locomo", type=Path)
    parser.add_argument("--show", action="store_true", help="print some of the mistakes")
    parser.add_argument("--only", choices=["impact", "follow"])
    given = parser.parse_args()
    with imported(given.folder) as trace:
        if given.only != "follow":
            score_impact(trace, cited_turns(given.locomo), given.show)
        if given.only != "impact":
            score_follow(trace, given.folder, given.show)


if __name__ == "__main__":
    main()
