"""`memtrace forget` and `memtrace prune`."""

from typing import Annotated

import typer

from memtrace_plugin.cli import options
from memtrace_plugin.errors import InputError


def forget(
    scope: Annotated[str, typer.Option(metavar="USER", help="The user to remove.")],
    experiment: options.Experiment = None,
    json: options.Json = False,
) -> None:
    """Remove one user from the trace for good, with caches, spools, diagnoses and the file's free pages."""
    from memtrace_plugin.cli import output
    from memtrace_plugin.store import forgetting, removal
    from memtrace_plugin.store.opening import open_store

    with open_store() as store:
        removed = forgetting.forget(store, scope, experiment)
        # Even if nothing was found: an earlier run may have been stopped before this.
        if not removal.scrub(store):
            raise InputError(
                "The records are removed, but their text stays in the store's log while another program is reading "
                "it: close that program and run this again."
            )
    if not (removed.variables or removed.operations or removed.notes):
        raise InputError(
            f"The trace holds nothing of {scope!r}, and its files are cleared: `memtrace scopes` lists the users."
        )
    if json:
        output.emit({"scope": scope, **removed._asdict()})
    else:
        print(output.plain(f"Removed {scope} from {store.location}: {_counts(*removed[:3])}."))
    if removed.readers:
        names = ", ".join(reader or "(shared)" for reader in removed.readers)
        output.note(f"Other scopes had read this user's text: {names}. Exact copies there are cut; rewordings remain.")
    output.note("The app's own memory is untouched, as are exports, reports and Studio: delete the user there too.")


def prune(
    until: Annotated[str, typer.Option(metavar="TIME", help="Drop records up to then: a date, or '30 days ago'.")],
    scope: options.Scope = None,
    experiment: options.Experiment = None,
    since: options.Since = None,
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Only count what would go.")] = False,
    json: options.Json = False,
) -> None:
    """Drop old records. The lineage of live memories stays, and the gap is recorded."""
    from memtrace_plugin.cli import output
    from memtrace_plugin.store import pruning, removal
    from memtrace_plugin.store.opening import open_store

    selection = options.selection(scope, experiment, since, until)
    with open_store() as store:
        pruned = pruning.prune(store, selection, dry_run=dry_run)
        if not dry_run:
            removal.scrub(store)
    if json:
        output.emit({**pruned._asdict(), "dry_run": dry_run})
    else:
        print(
            f"{'Would remove' if dry_run else 'Removed'} {_counts(pruned.variables, pruned.operations, pruned.notes)}."
        )
        print(f"Kept as the lineage of live memories: {output.counted(pruned.kept, 'old operation')}.")


def _counts(variables: int, operations: int, notes: int) -> str:
    from memtrace_plugin.cli.output import counted

    remarks = counted(notes, "diagnosis, label or gap", "diagnoses, labels or gaps")
    return f"{counted(operations, 'operation')}, {counted(variables, 'variable')} and {remarks}"
