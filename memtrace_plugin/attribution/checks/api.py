"""The rules, and their run over a store."""

from collections.abc import Collection, Iterator
from dataclasses import dataclass
from functools import partial

from sqlalchemy import select

from memtrace_plugin.attribution.checks import claims, deletions, failures, junk, overflow, prompts, searches
from memtrace_plugin.attribution.checks.finding import Finding, Repeat, Rule, grouped
from memtrace_plugin.attribution.checks.reading import Reading, answer_of
from memtrace_plugin.batch import map_scopes
from memtrace_plugin.errors import InputError
from memtrace_plugin.graph.kinds import OPERATION_KINDS, WRITE_KINDS
from memtrace_plugin.graph.view import EVERYTHING, Selection
from memtrace_plugin.store.opening import Store, open_store
from memtrace_plugin.store.selecting import selected
from memtrace_plugin.store.tables import operations
from memtrace_plugin.store.trace import Trace

_ANY, _SEARCH, _STORING = OPERATION_KINDS, {"retrieve"}, {"extract", "add", "update"}
_MOST_TASKS = 256

# fmt: off
RULES = {rule.name: rule for rule in (
    Rule("hidden-failure", "error", "A hidden failure", _ANY, failures.hidden_failure),
    Rule("write-never-ran", "error", "A write that never ran", WRITE_KINDS, failures.write_never_ran),
    Rule("scope-leak", "error", "Another user's memory was read", {"retrieve", "assemble"}, searches.scope_leak),
    Rule("not-in-prompt", "error", "Retrieved, and never in the prompt", _SEARCH, prompts.not_in_prompt),
    Rule("unsummarized", "error", "Messages removed that no summary covers", {"summarize"}, overflow.unsummarized),
    Rule("input-cut", "error", "Input cut by the model server", _ANY, overflow.input_cut),
    Rule("unreplaced-delete", "warning", "A delete with no replacement", WRITE_KINDS, deletions.unreplaced_delete),
    Rule("both-live", "warning", "An old and a new value are both live", _STORING, claims.both_live),
    Rule("unsupported-fact", "warning", "A fact with no support in its source", {"extract"}, junk.unsupported_fact),
    Rule("stored-again", "warning", "Recalled text was stored again", {"extract", "add"}, junk.stored_again),
    Rule("never-written", "warning", "A scope that is read and never written", _SEARCH, searches.never_written),
    Rule("planted-instruction", "warning", "An outside instruction was stored", _ANY, junk.planted_instruction),
    Rule("cut-from-prompt", "warning", "Some hits did not reach the prompt", _SEARCH, prompts.cut_from_prompt),
    Rule("late-search", "warning", "A search that the reply did not wait for", _SEARCH, prompts.late_search),
    Rule("inverted-threshold", "warning", "Distances read as similarities", _SEARCH, searches.inverted_threshold),
)}
# fmt: on


@dataclass(frozen=True)
class Place:
    """One scope of one experiment. Unlike in a `Selection`, None is the shared scope, or no experiment."""

    scope: str | None
    experiment: str | None


def check(
    trace: Trace, selection: Selection = EVERYTHING, rules: Collection[str] | None = None, scheduler: str | None = None
) -> list[Finding]:
    """What the rules find, with repeats grouped and errors first."""
    if scheduler is None:
        return grouped(occurrences(trace, selection, rules))
    found = places(trace, selection)
    shares = [found[start::_MOST_TASKS] for start in range(min(len(found), _MOST_TASKS))]
    task = partial(_on_a_worker, trace.store.location.address, selection, [rule.name for rule in named(rules)])
    return grouped(finding for part in map_scopes(task, shares, scheduler) for finding in part)


def occurrences(
    trace: Trace, selection: Selection = EVERYTHING, rules: Collection[str] | None = None
) -> Iterator[Finding]:
    """Each finding by itself, scope by scope."""
    chosen = named(rules)
    for place in places(trace, selection):
        yield from _examine(trace.store, place, selection, chosen)


def named(rules: Collection[str] | None) -> list[Rule]:
    """The rules with these names, however they were typed. None is all of them."""
    wanted = [name.strip().lower().replace("_", "-") for name in (RULES if rules is None else rules)]
    if unknown := [name for name in wanted if name not in RULES]:
        raise InputError(f"No rule is called {unknown[0]!r}: choose from {', '.join(RULES)}.")
    return [rule for rule in RULES.values() if rule.name in wanted]


def places(trace: Trace, selection: Selection = EVERYTHING) -> list[Place]:
    """Where the selection has operations."""
    statement = select(operations.c.scope, operations.c.experiment).where(*selected(operations, selection)).distinct()
    found = [Place(*row) for row in trace.store.query(statement)]
    return sorted(found, key=lambda place: (place.experiment or "", place.scope or ""))


def _on_a_worker(address: str, selection: Selection, rules: list[str], share: list[Place]) -> list[Finding]:
    with open_store(address) as store:
        return grouped(finding for place in share for finding in _examine(store, place, selection, named(rules)))


def _examine(store: Store, place: Place, selection: Selection, rules: list[Rule]) -> Iterator[Finding]:
    reading = Reading(store, place.scope, place.experiment)
    for step in reading.scan(selection):
        for rule in rules:
            if step.kind not in rule.kinds or (flaw := rule.examine(reading, step)) is None:
                continue
            reply = answer_of(reading.trace, step) if rule.severity == "error" else None
            here = Repeat(step.id, step.scope, reply.id if reply else None, step.time)
            yield Finding(
                rule=rule.name,
                severity=rule.severity,
                operation=step.id,
                message=flaw.message,
                fix=flaw.fix,
                evidence=flaw.evidence,
                name=step.name or step.kind,
                cause=flaw.cause,
                scope=step.scope,
                experiment=step.experiment,
                time=step.time,
                answer=here.answer,
                repeats=(here,),
            )
