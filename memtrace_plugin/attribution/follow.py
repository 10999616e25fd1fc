"""Follow the fact: from a wrong answer and the right one to the operation that lost it."""

from __future__ import annotations

from collections.abc import Collection, Mapping
from dataclasses import replace
from functools import cache, partial
from typing import TYPE_CHECKING, Self

from memtrace_plugin.attribution import missing
from memtrace_plugin.attribution.conclusion import conclude
from memtrace_plugin.attribution.copies import after_correction
from memtrace_plugin.attribution.diagnosis import Case, Diagnosis
from memtrace_plugin.attribution.index import WordIndex
from memtrace_plugin.attribution.inquiry import Inquiry, gather
from memtrace_plugin.attribution.local.matching import Matcher
from memtrace_plugin.attribution.local.probe import LocalProbe
from memtrace_plugin.attribution.local.weighing import Weights, chance
from memtrace_plugin.attribution.phrases import phrase
from memtrace_plugin.attribution.probe import Reading, Readings
from memtrace_plugin.attribution.text.embedding import Embedder, Model, load_embedder, model_for
from memtrace_plugin.attribution.text.parts import split_facts
from memtrace_plugin.attribution.turn import read_turn
from memtrace_plugin.attribution.verdict import confidence_measures, weigh
from memtrace_plugin.errors import InputError
from memtrace_plugin.graph.view import EVERYTHING, Selection
from memtrace_plugin.store.trace import Trace

if TYPE_CHECKING:
    from memtrace_plugin.attribution.model.options import ModelOptions

LONGEST_EXPECTED = 4000
"""Characters."""
_QUESTION_READ = 1000
"""Characters, from the end: a long message mostly closes with what it asks."""
_SUREST = 0.99


class Diagnoser:
    """Diagnoses the cases of one trace. With no `options` it uses no language model, whatever is set."""

    def __init__(self, trace: Trace, options: ModelOptions | None = None, weights: Weights | None = None) -> None:
        self._trace, self._options, self._weights = trace, options, weights
        self._client = options.client(trace.store.cache_folder) if options else None
        self._index = WordIndex(trace)
        self._embedders: dict[Model | None, Embedder | None] = {}

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        self._index.close()
        for embedder in filter(None, self._embedders.values()):
            embedder.close()
        self._embedders.clear()

    def diagnose(self, case: Case, selection: Selection = EVERYTHING) -> Diagnosis:
        return self.decide(self.inquire(case, selection), case)

    def decide(self, inquiry: Inquiry, case: Case) -> Diagnosis:
        diagnosis = self._conclude(inquiry, case)
        if self._client is None or self._options is None:
            return diagnosis
        from memtrace_plugin.attribution.model.refine import refine

        again = partial(self._again, case.model_copy(update={"answer": diagnosis.answer}))
        return refine(self._trace, diagnosis, self._client, self._options, self.accepts, again, evidence=case.evidence)

    def accepts(self, question: str, expected: str, answer: str) -> float:
        """The probability that an answer gives all that the expected one does."""
        probe = LocalProbe(Matcher(lambda _: 1.0, self._embedder(question + expected)), weights=self._weights)
        needs = probe.needs(question, expected, split_facts(expected))
        return min(probe.answers(need, expected, answer) for need in needs)

    def inquire(self, case: Case, selection: Selection = EVERYTHING, given: str | None = None) -> Inquiry:
        """The shortlist and the part of the graph that decide a case. `given` stands in for the answer's text."""
        if not any(character.isalnum() for character in case.expected):
            raise InputError("The expected answer is empty: give the words that the answer should have had.")
        if len(case.expected) > LONGEST_EXPECTED:
            raise InputError(f"The expected answer is over {LONGEST_EXPECTED:,} characters: give only its key facts.")
        answer = self._trace.answer(case.answer, selection)
        turn = read_turn(self._trace, answer)
        question = (case.question or (turn.question.text if turn.question else ""))[-_QUESTION_READ:]
        words = self._index.of(answer.scope, answer.experiment)
        matcher = Matcher(cache(words.rarity), self._embedder(question + case.expected))
        probe = LocalProbe(matcher, words.speakers, self._weights)
        asked = case.model_copy(update={"question": question})
        return gather(self._trace, self._index, turn, probe, asked, answer.text if given is None else given)

    def _again(self, case: Case, corrected: Collection[str], given: str) -> Diagnosis:
        return self._conclude(self.inquire(case, given=given), case, corrected)

    def _conclude(self, inquiry: Inquiry, case: Case, corrected: Collection[str] = ()) -> Diagnosis:
        gaps, untraced = missing.recorded_gaps(inquiry), missing.untraced(inquiry)
        local = inquiry.probe.read(
            inquiry.shortlist, "given" if case.evidence else "partial" if gaps or untraced else "whole"
        )
        by_model = Readings({}) if corrected else self._read_by_model(inquiry, local.by_passage)
        copies = [after_correction(inquiry.turn, copy, corrected) for copy in inquiry.copies]
        verdict = weigh(inquiry.shortlist, copies, {**local.by_passage, **by_model.by_passage}, inquiry.response)
        confidence = min(_SUREST, chance(inquiry.probe.weights["confidence"], confidence_measures(verdict)))
        diagnosis = conclude(inquiry, case, verdict, confidence, gaps, untraced)
        reader, how = inquiry.probe.name, [phrase("basis", inquiry.probe.name)]
        if self._client and by_model.by_passage:
            reader, how = self._client.model, [phrase("basis", "model", model=self._client.model)]
        basis = (*diagnosis.basis, *how, *by_model.notes)
        return diagnosis.model_copy(update={"probe": reader, "basis": basis, "tokens": by_model.tokens})

    def _read_by_model(self, inquiry: Inquiry, local: Mapping[tuple[int, str], Reading]) -> Readings:
        if self._client is None or self._options is None or not self._options.model_reads:
            return Readings({})
        from memtrace_plugin.attribution.model.endpoint import ModelError
        from memtrace_plugin.attribution.model.probe import ModelProbe

        priors = {pair: reading.probability for pair, reading in local.items()}
        try:
            return ModelProbe(self._client, self._options.tokens).read(replace(inquiry.shortlist, local=priors), local)
        except ModelError as error:
            return Readings({}, notes=(phrase("basis", "model_failed", model=self._client.model, error=error),))

    def _embedder(self, text: str) -> Embedder | None:
        model = model_for(text)
        if model not in self._embedders:
            self._embedders[model] = load_embedder(model, self._trace.store.cache_folder)
        return self._embedders[model]
