"""The decisive set, against brute force."""

from itertools import combinations

import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from memtrace_plugin.attribution.cut import Copy, Loss, Stage, decisive_set, sample_worlds
from memtrace_plugin.attribution.probe import Passage, Reading, Shortlist
from memtrace_plugin.attribution.verdict import weigh

RESPONSE = Loss("response", "generate")
LOSSES = [Loss("update", f"op{number}") for number in range(6)]


def subsets(items):
    return (set(chosen) for size in range(len(items) + 1) for chosen in combinations(items, size))


@given(st.lists(st.lists(st.sampled_from(LOSSES), min_size=1, max_size=3), max_size=6))
def test_no_smaller_set_restores_every_fact(options):
    def restores(chosen):
        return all(chosen & set(choices) for choices in options)

    found = decisive_set(options)
    assert restores(set(found))
    assert len(found) == min(len(chosen) for chosen in subsets(LOSSES) if restores(chosen))


@st.composite
def graphs(draw):
    """Up to three facts, each said up to three times. A saying runs down a chain of operations until one drops it."""
    chains = []
    for fact in range(draw(st.integers(1, 3))):
        for _ in range(draw(st.integers(1, 3))):
            steps = [f"extract{draw(st.integers(0, 2))}", f"update{draw(st.integers(0, 2))}", "retrieve"]
            chains.append((fact, steps, draw(st.integers(0, 3))))
    return chains


@given(graphs())
def test_the_verdict_is_a_minimal_cut_of_a_small_graph(chains):
    stages, types = (Stage.READ, Stage.STORED, Stage.LIVE, Stage.PROMPTED), ("extraction", "update", "retrieval")
    facts = sorted({fact for fact, _, _ in chains})
    passages, copies, readings = [], [], {}
    for number, (fact, steps, passed) in enumerate(chains):
        losses = [*map(Loss, types, steps), RESPONSE]
        for depth, (stage, loss) in enumerate(zip(stages, losses, strict=True)):
            name = f"{number}.{depth}"
            passages.append(Passage(name, "memory", name))
            copies.append(Copy(name, frozenset([name]), stage, loss, frozenset([f"{number}.{depth + 1}"])))
            readings |= {(each, name): Reading(float(each == fact and depth <= passed)) for each in facts}
    readings |= {(fact, "answer"): Reading(0.0) for fact in facts}
    shortlist = Shortlist("", "", tuple(map(str, facts)), (*passages, Passage("answer", "answer", "")))

    def restores(corrected):
        """Each fact reaches the prompt, or the operation that stopped one of its furthest copies is corrected."""
        furthest = {fact: max(passed for each, _, passed in chains if each == fact) for fact in facts}
        mended = {
            fact
            for fact, steps, passed in chains
            if passed == 3 or (passed == furthest[fact] and steps[passed] in corrected)
        }
        return mended == set(facts)

    found = {loss.operation for loss in weigh(shortlist, copies, readings, RESPONSE).decisive}
    operations = sorted({step for _, steps, _ in chains for step in steps})
    fewest = min(len(chosen) for chosen in subsets(operations) if restores(chosen))
    assert found == {"generate"} if fewest == 0 else restores(found) and len(found) == fewest


def test_probabilities_pass_through_a_rewrite():
    passages = [Passage("old", "memory", ""), Passage("new", "memory", "", inputs=("old",))]
    gives = sample_worlds(passages, {"old": Reading(0.8), "new": Reading(0.0, kept={"old": 0.5})})
    assert np.allclose(gives.mean(axis=0), [0.8, 0.4], atol=0.04)
    assert not (gives[:, 1] & ~gives[:, 0]).any()
