"""`memtrace bench`: score the diagnosis on MemTraceBench."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import asdict
from functools import partial
from json import dump
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from memtrace_plugin.cli import options
from memtrace_plugin.errors import InputError

if TYPE_CHECKING:
    from memtrace_adapters.membase.bench.running import GraphResult, Setting
    from memtrace_adapters.membase.bench.scores import Score
    from memtrace_plugin.attribution.model.options import ModelOptions

_SOME_NOT_DIAGNOSED = 3
_SETTINGS: dict[str, Sequence[Setting]] = {
    "both": ("paper", "evidence"),
    "paper": ("paper",),
    "evidence": ("evidence",),
}
_TITLES = {"paper": "In the paper's setting", "evidence": "With the evidence given"}
_LEGEND = (
    "type, operation: the paper's ETA and OIA. floor: always the system's commonest label, or step of the question.\n"
    "tokens, seconds: per case. all: the five labels that the paper scores."
)


def _option(metavar: str, text: str) -> Any:
    return typer.Option(metavar=metavar, help=text)


def bench(
    folder: Annotated[
        Path | None, typer.Argument(metavar="[FOLDER]", help="The dataset, a split or a graph. Default: download it.")
    ] = None,
    split: Annotated[list[str] | None, _option("NAME", "long_context, rag, mem0 or evermemos. Repeatable.")] = None,
    setting: Annotated[str, _option("NAME", "paper, evidence (the labelled evidence is given) or both.")] = "both",
    method: Annotated[str, _option("NAME", "follow; with a model, also explore or search.")] = "follow",
    probe: Annotated[str, _option("NAME", "Who reads the shortlist: model (if one is set) or local.")] = "model",
    budget: Annotated[int | None, _option("TOKENS", "The most that one case may take.")] = None,
    system: Annotated[str, _option("TEXT", "A description of the memory system, for exploring or searching.")] = "",
    out: Annotated[Path | None, _option("FOLDER", "Write each split's results here, in the paper's format.")] = None,
    again: Annotated[bool, typer.Option("--again", help="Do not go on from an earlier run.")] = False,
    scheduler: options.Scheduler = None,
    json: options.Json = False,
) -> None:
    """Score the diagnosis on MemTraceBench, beside a constant guess."""
    from memtrace_adapters.membase.bench import dataset, scores
    from memtrace_plugin.attribution.model.options import ModelOptions
    from memtrace_plugin.cli import output
    from memtrace_plugin.files import replacing

    typed: dict[str, Any] = {"method": method.lower(), "probe": probe.lower()}
    wanted = ModelOptions(**typed, budget=budget, system=system)
    # A method that lacks its model is refused before 6 GB are fetched.
    wanted.client(None)
    splits = dataset.chosen_splits(split or ())
    if setting.lower() not in _SETTINGS:
        raise InputError(f"There is no setting {setting!r}: use paper, evidence or both.")
    if out:
        out.mkdir(parents=True, exist_ok=True)
    if folder is None:
        output.note(f"Fetching {dataset.DATASET} from the Hugging Face Hub. All four splits take about 6 GB.")
    files = dataset.graph_files(folder or dataset.download(splits), splits)

    results = _run([file.absolute() for file in files], wanted, _SETTINGS[setting.lower()], scheduler, again)
    outcomes = [outcome for result in results for outcome in result.outcomes]
    problems = list(dict.fromkeys(problem for result in results for problem in result.problems))
    if not outcomes:
        raise InputError("\n".join(problems) or "No graph has `data.annotations`: give MemTraceBench's own files.")
    _show(list(scores.scores(outcomes)), json)
    if out:
        for name, content in scores.paper_files(outcomes):
            with replacing(out / name) as file:
                dump(content, file, indent=4)
            output.note(f"Wrote {out / name}")
    for problem in problems:
        output.note(problem)
    if problems:
        raise typer.Exit(_SOME_NOT_DIAGNOSED)


def _run(
    files: Sequence[Path], wanted: ModelOptions, settings: Sequence[Setting], scheduler: str | None, again: bool
) -> list[GraphResult]:
    from rich.progress import track

    from memtrace_adapters.membase.bench.resuming import Kept
    from memtrace_adapters.membase.bench.running import run_graph
    from memtrace_plugin.batch import map_scopes
    from memtrace_plugin.cli import output
    from memtrace_plugin.store.opening import open_store

    with open_store(create=True) as store:
        kept = Kept(store.cache_folder, wanted, settings)
    results = {} if again else {file: result for file in files if (result := kept.get(file))}
    if results:
        output.note(f"{len(results)} of {len(files)} graphs are done from an earlier run. --again starts over.")
    waiting, console = [file for file in files if file not in results], output.console(stderr=True)
    coming = zip(map_scopes(partial(run_graph, wanted, settings), waiting, scheduler), waiting, strict=True)
    bar = track(coming, "Graphs", len(waiting), console=console, transient=True, disable=not console.is_terminal)
    for result, file in bar:
        kept.put(file, result)
        results[file] = result
        if not console.is_terminal:
            output.note(f"Graph {len(results)} of {len(files)}: {file.parent.name}/{file.name}")
    return [results[file] for file in files]


def _show(scores: Sequence[Score], json: bool) -> None:
    from memtrace_plugin.cli import output

    if json:
        for score in scores:
            output.emit(asdict(score))
        return
    console = output.console()
    for setting in dict.fromkeys(score.setting for score in scores):
        columns = ("system", "label", "cases", "type", "floor", "operation", "floor", "tokens", "seconds")
        table = output.table(columns, (_cells(score) for score in scores if score.setting == setting))
        for column in table.columns[2:]:
            column.justify = "right"
        console.print(_TITLES[setting], style="bold")
        console.print(table, "")
    output.note(_LEGEND)


def _cells(score: Score) -> list[object]:
    shares = (score.type_accuracy, score.type_floor, score.operation_accuracy, score.operation_floor)
    percentages = ("" if share is None else f"{share:.1%}" for share in shares)
    cost = (f"{score.input_tokens + score.output_tokens:,.0f}", f"{score.seconds:.2f}")
    return [score.system, score.label, score.cases, *percentages, *cost]
