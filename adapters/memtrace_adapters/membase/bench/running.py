"""Diagnose one graph's annotated failures. The graph gets a store of its own, which the annotations never enter."""

import shutil
import tempfile
import time
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, Literal

from pydantic import BaseModel

from memtrace_adapters.smartcomment import format as graph_format
from memtrace_adapters.smartcomment.annotations import Annotation, annotations_of
from memtrace_adapters.smartcomment.translation import original_operation
from memtrace_plugin.attribution.diagnosis import Case, Diagnosis, Tokens
from memtrace_plugin.attribution.follow import LONGEST_EXPECTED, Diagnoser
from memtrace_plugin.attribution.model.options import ModelOptions
from memtrace_plugin.errors import InputError
from memtrace_plugin.store.importing import import_records
from memtrace_plugin.store.opening import Store, open_store
from memtrace_plugin.store.trace import Trace

Setting = Literal["paper", "evidence"]
# The paper scores only these labels, and its agent can give no other.
SCORED = ("extraction", "update", "deletion", "retrieval", "response")


class Guess(BaseModel, frozen=True):
    """What a diagnosis said, with the operation under the file's own id."""

    error_type: str | None = None
    operation: str | None = None
    reason: str = ""
    tokens: Tokens = Tokens()


class Outcome(BaseModel, frozen=True):
    """One annotated failure, diagnosed in one setting."""

    system: str
    graph: str
    setting: Setting
    annotation: dict[str, Any]
    label: str
    faulty: str | None
    faulty_step: str | None
    """The faulty operation's name, if it is one of the question's own, which a guess could name without reading."""
    guess: Guess
    seconds: float

    @property
    def right_type(self) -> bool:
        return self.guess.error_type == self.label

    @property
    def right_operation(self) -> bool:
        return self.guess.error_type is not None and self.guess.operation == self.faulty


class GraphResult(BaseModel, frozen=True):
    """A case that could not be diagnosed is both a problem and a wrong outcome."""

    outcomes: list[Outcome] = []
    problems: list[str] = []


def run_graph(options: ModelOptions, settings: Sequence[Setting], file: Path) -> GraphResult:
    """Import a graph and diagnose each of its annotations in each setting."""
    result = GraphResult()
    with tempfile.TemporaryDirectory() as folder, open_store(Path(folder, "trace.db"), create=True) as store:
        try:
            system, annotations = _import(store, file)
        except InputError as error:
            return GraphResult(problems=[str(error)])
        except OSError as error:
            return GraphResult(problems=[f"{file} cannot be read ({error.strerror}): check that it is there."])
        for setting in settings if annotations else ():
            # Each setting pays for its own index and embeddings.
            shutil.rmtree(store.cache_folder)
            for each, guess, seconds in _diagnose(store, options, setting, annotations):
                if guess.error_type is None:
                    result.problems.append(f"{each.place} was not diagnosed: {guess.reason}")
                steps = {operation: name for name, operation in each.own_operations.items()}
                result.outcomes.append(
                    Outcome(
                        system=system,
                        graph=str(file),
                        setting=setting,
                        annotation=dict(each.raw),
                        label=each.error_type,
                        faulty=each.operation,
                        faulty_step=steps.get(each.operation or ""),
                        guess=guess,
                        seconds=seconds,
                    )
                )
    return result


def _import(store: Store, file: Path) -> tuple[str, list[Annotation]]:
    with file.open("rb") as opened, graph_format.opened(opened, str(file)) as translation:
        import_records(store, graph_format.records_of(translation, str(file)))
        system = (translation.graph.header.get("metadata") or {}).get("memtracebench_system")
        return str(system or file.absolute().parent.name), list(annotations_of(translation, str(file)))


def _diagnose(
    store: Store, options: ModelOptions, setting: Setting, annotations: Sequence[Annotation]
) -> Iterator[tuple[Annotation, Guess, float]]:
    with Diagnoser(Trace(store), options) as diagnoser:
        for each in annotations:
            evidence = each.evidence if setting == "evidence" else ()
            case = Case(answer=each.answer, expected=each.expected[:LONGEST_EXPECTED], evidence=evidence)
            started = time.perf_counter()
            try:
                guess = _guess(diagnoser.diagnose(case), among_scored=each.error_type in SCORED)
            except InputError as error:
                guess = Guess(reason=str(error))
            yield each, guess, time.perf_counter() - started


def _guess(diagnosis: Diagnosis, *, among_scored: bool) -> Guess:
    """The main fault or, in a case that the paper scores, the likeliest one of a type that its agent may give."""
    faults = [*diagnosis.faults, *diagnosis.alternatives]
    allowed = [fault for fault in faults if fault.error_type in SCORED] if among_scored else []
    if not (fault := next(iter(allowed or faults), None)):
        return Guess(error_type=diagnosis.error_type, tokens=diagnosis.tokens)
    operation = fault.operation and original_operation(fault.operation)
    return Guess(error_type=fault.error_type, operation=operation, reason=fault.explanation, tokens=diagnosis.tokens)
