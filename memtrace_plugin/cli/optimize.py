"""`memtrace optimize`."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import asdict
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from memtrace_plugin.cli import evaluate, options
from memtrace_plugin.errors import InputError, require

if TYPE_CHECKING:
    from memtrace_plugin.repair.optimization.optimizing import Outcome

# Without --budget: enough to run this many candidates over the validation cases.
_CANDIDATES = 8


def optimize(
    data: evaluate.Data,
    function: evaluate.Function = None,
    command: evaluate.Command = None,
    out: Annotated[Path, typer.Option(metavar="FILE", help="Where the patch goes.")] = Path("memtrace-patch.toml"),
    judge: evaluate.Judge = evaluate.JudgeName.local,
    budget: Annotated[
        int | None,
        typer.Option(min=1, metavar="N", help="Answers to spend on candidates. Default: 8 times the validation cases."),
    ] = None,
    train: Annotated[str | None, typer.Option(metavar="ID,...", help="Conversations to diagnose.")] = None,
    validation: Annotated[str | None, typer.Option(metavar="ID,...", help="Those that decide what is kept.")] = None,
    test: Annotated[str | None, typer.Option(metavar="ID,...", help="Those that measure the gain.")] = None,
    sample: Annotated[int | None, typer.Option(min=1, metavar="N", help="N training and N validation cases.")] = None,
    test_sample: Annotated[int | None, typer.Option(min=1, metavar="N", help="N test cases.")] = None,
    rivals: Annotated[
        bool, typer.Option("--rivals", help="Also measure doubled top-k, and the same budget without attribution.")
    ] = False,
    experiment: evaluate.Name = None,
    patch: evaluate.PatchFile = None,
    seed: evaluate.Seed = 0,
    timeout: evaluate.Timeout = 300,
    json: options.Json = False,
) -> None:
    """Change the settings and prompts that the diagnoses blame, keep what wins, and write it as a patch."""
    from memtrace_plugin.attribution.model.client import ModelClient
    from memtrace_plugin.cli import output
    from memtrace_plugin.repair.evaluation.conversations import cases_of
    from memtrace_plugin.repair.evaluation.dataset import read_dataset
    from memtrace_plugin.repair.evaluation.running import prepare
    from memtrace_plugin.repair.optimization.optimizing import Optimizer
    from memtrace_plugin.repair.optimization.split import split
    from memtrace_plugin.store.opening import open_store

    app, base = evaluate.app_of(function, command, timeout), evaluate.patch_of(patch)
    if not out.parent.is_dir() or out.is_dir():
        raise InputError(f"{out} cannot be written: name a file in a folder that exists.")
    names = {"train": train, "validation": validation, "test": test}
    chosen = {part: evaluate.listed(ids) for part, ids in names.items()}
    parts = split(read_dataset(data), chosen, sample=sample, test_sample=test_sample, seed=seed)
    with open_store(create=True) as store:
        if client := ModelClient.from_settings(store.cache_folder):
            require("optimize", "gepa")
        optimizer = Optimizer(
            store,
            prepare(store, app, evaluate.name_of(experiment, patch), judge.value, base),
            parts,
            partial(evaluate.with_progress, scheduler=None),
            client,
            seed,
            output.note,
        )
        for part, conversations in vars(parts).items():
            ids = output.one_line(", ".join(conversation.id for conversation in conversations), 80)
            output.note(f"{part}: {output.counted(len(cases_of(conversations)), 'question')} from {ids}")
        budget = budget or _CANDIDATES * len(cases_of(parts.validation))
        found = optimizer.guided(budget)
        if found.held_out:
            _write(out, found)
        outcomes = [found, *(optimizer.rivals(budget) if rivals else ())]
    if json:
        for outcome in outcomes:
            file = str(out) if outcome is found and found.held_out else None
            output.emit({**asdict(outcome), "patch": [asdict(each) for each in outcome.patch.changes], "file": file})
    else:
        _show(outcomes, out, optimizer.baseline.experiment)


def _write(out: Path, found: Outcome) -> None:
    from memtrace_plugin.files import replacing
    from memtrace_plugin.repair.patch_text import as_toml

    assert found.held_out
    notes = [f"Validation, {attempt.change}: {attempt.gain}" for attempt in found.attempts if attempt.kept]
    with replacing(out) as file:
        file.write(as_toml(found.patch, [*notes, f"Test: {found.held_out.gain}"]))


def _show(outcomes: Sequence[Outcome], out: Path, baseline: str) -> None:
    from memtrace_plugin.cli import output
    from memtrace_plugin.repair.patch_text import in_short, permanent_line

    for outcome in outcomes:
        measured = outcome.held_out
        changes = ", ".join(map(in_short, outcome.patch.changes)) if measured else "No gain"
        heading = changes if outcome is outcomes[0] else f"Rival, {outcome.method}: {changes}"
        lines = [heading + (f" (spent {output.counted(outcome.spent, 'answer')})" if outcome.spent else "")]
        if measured is None:
            lines.append("  No change won on the validation cases, so none is kept.")
        else:
            lines += [f"  Test cases before: {measured.before}", f"  Test cases after:  {measured.after}"]
            lines.append(f"  Gain:              {measured.gain}")
            if measured.answer_tokens is not None:
                lines.append(f"  Prompt tokens:     {measured.answer_tokens:+,.0f} an answer")
            lines += [f"  {name}: about {added:+,} tokens a call" for name, added in outcome.prompt_tokens.items()]
            if measured.gain.high < 0:
                lines.append("  It does harm on the test cases: do not apply it.")
            elif measured.gain.low <= 0:
                lines.append("  The 95% interval includes no gain: more test cases would tell.")
        print(output.plain("\n" + "\n".join(lines)))
    if found := outcomes[0].held_out:
        lines = [f"\nApply it with MEMTRACE_PATCH={out}, or make it permanent:"]
        lines += [f"  {permanent_line(change)}" for change in outcomes[0].patch.changes]
        print(output.plain("\n".join(lines)))
        output.note(f"\nNext: memtrace compare {baseline} {found.experiment}")
