"""Rewriting prompts with GEPA, which gets the diagnoses as its feedback and rewrites the prompt that they blame."""

import random
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from gepa.api import optimize
from gepa.core.adapter import EvaluationBatch
from pydantic import BaseModel

from memtrace_plugin.attribution.diagnosis import Diagnosis
from memtrace_plugin.attribution.model.client import MalformedReply, ModelClient, ModelError
from memtrace_plugin.repair.evaluation.conversations import cases_of
from memtrace_plugin.repair.evaluation.results import Result
from memtrace_plugin.repair.optimization.levers import PromptLever
from memtrace_plugin.repair.optimization.rewrites import must_keep, objection
from memtrace_plugin.repair.optimization.split import Split
from memtrace_plugin.repair.optimization.trials import Trials
from memtrace_plugin.repair.patch import Patch, Prompt
from memtrace_plugin.repair.prompts import request

MINIBATCH = 6
_EXCERPT_CHARACTERS = 400
# Rounds that repeat earlier work cost no budget, so they need a limit of their own.
_IDLE_ROUNDS = 10

Candidate = dict[str, str]


class _Rewrite(BaseModel):
    prompt: str


@dataclass
class _Adapter:
    """GEPA's view of the app: a data instance is a case id, and a trajectory is that case's result."""

    base: Patch
    levers: Mapping[str, PromptLever]
    diagnoses: Mapping[str, Diagnosis]
    trials: Trials
    client: ModelClient
    say: Callable[[str], None]
    failure: ModelError | None = None

    def patch(self, candidate: Candidate) -> Patch:
        changed = ((self.levers[component], text) for component, text in candidate.items())
        return self.base.plus(
            *(Prompt(lever.name, text, lever.replaces) for lever, text in changed if text != lever.text)
        )

    def evaluate(self, batch: list[str], candidate: Candidate, capture_traces: bool = False) -> Any:
        by_case = self.trials.results(self.patch(candidate), batch)
        results = [by_case[case] for case in batch]
        return EvaluationBatch(
            outputs=[result.given for result in results],
            scores=[float(result.correct) for result in results],
            trajectories=results if capture_traces else None,
        )

    def select(self, state: object, results: list[Result], *_: object, **__: object) -> list[str]:
        """The prompt that is blamed for most of this minibatch's wrong answers."""
        wrong = {result.case for result in results if not result.correct}
        blame = Counter({component: len(lever.cases & wrong) for component, lever in self.levers.items()})
        return [blame.most_common(1)[0][0]]

    def make_reflective_dataset(self, candidate: Candidate, batch: Any, components: list[str]) -> dict[str, Any]:
        return {
            component: [self._record(result, self.levers[component]) for result in batch.trajectories]
            for component in components
        }

    def propose_new_texts(self, candidate: Candidate, records: Mapping[str, Any], components: list[str]) -> Candidate:
        rewrites = {name: self._rewrite(self.levers[name], candidate[name], records[name]) for name in components}
        return {name: text for name, text in rewrites.items() if text is not None}

    def _record(self, result: Result, lever: PromptLever) -> dict[str, object]:
        record: dict[str, object] = {
            "question": result.question[:_EXCERPT_CHARACTERS],
            "expected": result.expected[0][:_EXCERPT_CHARACTERS],
            "answer": (result.error or result.given)[:_EXCERPT_CHARACTERS],
            "right": result.correct,
        }
        if not result.correct and result.case in lever.cases:
            diagnosis = self.diagnoses[result.case]
            record["diagnosis"] = " ".join(fault.explanation for fault in diagnosis.faults)
            record["said"] = [path.said.text[:_EXCERPT_CHARACTERS] for path in diagnosis.paths if path.said][:2]
        return record

    def _rewrite(self, lever: PromptLever, prompt: str, records: Sequence[object]) -> str | None:
        problem = None
        for _ in range(2):
            messages = request("rewrite", prompt=prompt, records=records, keep=must_keep(lever.text), objection=problem)
            try:
                text = self.client.structured(messages, _Rewrite, max_tokens=len(prompt) // 3 + 400).prompt
            except MalformedReply:
                problem = "it was not the JSON that was asked for"
            except ModelError as error:
                # GEPA would swallow it and try again, and the run would end in a false "no gain".
                self.failure = error
                return None
            else:
                problem = objection(lever.text, text)
                if problem is None:
                    return text
            self.say(f"Refused a rewrite of {lever.name}: {problem}.")
        return None


class _Silent:
    def log(self, message: str) -> None:
        pass


def rewrite_prompts(
    base: Patch,
    levers: Sequence[PromptLever],
    diagnoses: Mapping[str, Diagnosis],
    parts: Split,
    trials: Trials,
    client: ModelClient,
    *,
    seed: int,
    say: Callable[[str], None],
) -> list[Patch]:
    """The patches that won on a minibatch and so were scored on validation. With no diagnoses, prompts take turns."""
    by_component = {f"{lever.name} {lever.replaces}": lever for lever in levers}
    adapter = _Adapter(base, by_component, diagnoses, trials, client, say)
    train, validation = cases_of(parts.train), cases_of(parts.validation)
    if diagnoses:
        # As many cases again that blame no prompt, so that a rewrite which breaks others loses its minibatch.
        blamed = [case for case in train if any(case in lever.cases for lever in levers)]
        right = [case for case in train if case not in diagnoses]
        train = blamed + random.Random(seed).sample(right, min(len(right), len(blamed)))
    minibatch = min(MINIBATCH, len(train))
    spending: list[int] = []

    def finished(state: object) -> bool:
        if adapter.failure:
            raise adapter.failure
        spending.append(trials.spent)
        return spending.count(trials.spent) > _IDLE_ROUNDS or not trials.affords(2 * minibatch + len(validation))

    # GEPA's protocols ask for more than it uses: an adapter's optional methods, and its own names for arguments.
    untyped: Any = optimize
    found = untyped(
        seed_candidate={component: lever.text for component, lever in by_component.items()},
        trainset=train,
        valset=validation,
        adapter=adapter,
        module_selector=adapter.select if diagnoses else "round_robin",
        reflection_minibatch_size=minibatch,
        stop_callbacks=finished,
        logger=_Silent(),
        seed=seed,
    )
    return [adapter.patch(candidate) for candidate in found.candidates[1:]]
