"""Why a trace may be empty: what `memtrace doctor` looks at."""

import os
import re
import shutil
import site
import sys
from collections.abc import Iterator
from importlib.metadata import packages_distributions, version
from itertools import islice
from pathlib import Path
from typing import NamedTuple

from memtrace_plugin import plugins, settings
from memtrace_plugin.errors import InputError
from memtrace_plugin.recording.activation import checked_settings
from memtrace_plugin.store import runs, spool
from memtrace_plugin.store.location import Location, locate
from memtrace_plugin.store.opening import open_store

_FOLDERS_SEARCHED = 2000
# Not through python-dotenv: Flask starts to load .env files once that is installed.
_SETTING = re.compile(r"^\s*(?:export\s+)?(MEMTRACE\w*)\s*=", re.MULTILINE | re.IGNORECASE)
_HOOK = "memtrace_plugin.pth"


class Problem(NamedTuple):
    cause: str
    message: str
    fix: str


class Checkup(NamedTuple):
    store: str
    installed: dict[str, str]
    processes: list[runs.Process]
    problems: list[Problem]


def examine(last: int) -> Checkup:
    location, problems, processes, holds_records = locate(), [], [], False
    try:
        checked_settings()
    except InputError as error:
        problems.append(Problem("setting", "A setting stops tracing from starting.", str(error)))
    if location.postgres or Path(location.address).exists() or spool.waiting(location):
        try:
            with open_store() as store:
                processes = runs.latest(store, last)
                holds_records = bool(store.database.run("SELECT 1 FROM memtrace_variables LIMIT 1"))
        except InputError as error:
            problems.append(Problem("store", "The store cannot be read.", str(error)))
    if not (holds_records or processes or problems):
        fix = "Start the app with MEMTRACE=1 in its environment, or through `memtrace run -- python app.py`."
        problems.append(Problem("empty", f"No process has recorded into {location}.", fix))
    problems += [*_of_spool(location), *_of_processes(processes), *_of_dotenv(), *_of_environments()]
    if not holds_records:
        problems += _of_folders(location)
    if sample := settings.text("MEMTRACE_SAMPLE"):
        problems.append(Problem("sampled", f"MEMTRACE_SAMPLE is {sample}.", "Unset it to record every user."))
    return Checkup(str(location), _installed_hosts(), processes, problems)


def _installed_hosts() -> dict[str, str]:
    distributions = packages_distributions()
    names = [name for entry in plugins.registered("adapters") for name in distributions.get(entry.name, ())]
    return {name: version(name) for name in names}


def _of_spool(location: Location) -> Iterator[Problem]:
    if waiting := spool.waiting(location):
        message = f"Records that the store could not take wait in {location.spool} ({len(waiting)} batches)."
        yield Problem("spool", message, "Make the store writable: the next command then takes them in.")


def _of_processes(processes: list[runs.Process]) -> Iterator[Problem]:
    unfit = {
        (name, host.version, host.supported) for each in processes for name, host in each.hosts.items() if not host.fits
    }
    for name, found, supported in sorted(unfit):
        yield Problem("version", f"{name} {found} is not supported.", f"Install {name}{supported}.")
    if processes and not any(process.operations for process in processes):
        yield Problem(
            "idle",
            "Tracing was on, but those processes called nothing that is hooked.",
            "Check that the process which uses the memory has the flag too, or record it with `memtrace.operation`.",
        )


def _of_dotenv() -> Iterator[Problem]:
    here = Path.cwd()
    for file in (folder / ".env" for folder in (here, *here.parents)):
        try:
            names = _SETTING.findall(file.read_text(encoding="utf-8-sig", errors="replace"))
        except OSError:
            continue
        if late := [name for name in names if name not in os.environ]:
            yield Problem(
                "dotenv",
                f"{file} sets {', '.join(late)}, but an app loads that file only after Python has started: too late.",
                "Export the settings in the shell or the service's definition, or start the app through `dotenv run`.",
            )


def _has_hook(prefix: Path) -> bool:
    return any(any(prefix.glob(f"{folder}/*-packages/{_HOOK}")) for folder in ("lib*/python*", "Lib"))


def _of_environments() -> Iterator[Problem]:
    if not any(Path(folder, _HOOK).exists() for folder in (*site.getsitepackages(), site.getusersitepackages())):
        message = f"{_HOOK} is not installed in {sys.prefix}, so the flag does nothing there."
        yield Problem(
            "hook", message, "Install memtrace-plugin with pip, or call `memtrace_plugin.enable()` in the app."
        )
    likely = [Path(name) for name in (".venv", "venv", "env") if Path(name, "pyvenv.cfg").exists()]
    if python := shutil.which("python"):
        likely += [prefix for prefix in Path(python).parents[:2] if (prefix / "pyvenv.cfg").exists()]
    likely += [Path(active) for name in ("VIRTUAL_ENV", "CONDA_PREFIX") if (active := settings.text(name))]
    for prefix in dict.fromkeys(prefix.resolve() for prefix in likely):
        if prefix != Path(sys.prefix).resolve() and not _has_hook(prefix):
            yield Problem(
                "environment",
                f"The environment {prefix} does not have memtrace-plugin, so an app that runs in it is not traced.",
                "If the app runs there, install memtrace-plugin there too.",
            )


def _of_folders(location: Location) -> Iterator[Problem]:
    here = Path.cwd()
    for folder in (*here.parents, *islice(_folders_under(here), _FOLDERS_SEARCHED)):
        other = folder / settings.DEFAULT_STORE
        if os.path.isfile(other) and str(other) != location.address:  # noqa: PTH113  (no error where access is denied)
            yield Problem(
                "folder",
                f"There is a trace at {other}: the default store is in the app's working folder.",
                f"To read it, run memtrace in {folder}, or set MEMTRACE_STORE to that file.",
            )


def _folders_under(top: Path) -> Iterator[Path]:
    for folder, below, _ in os.walk(top):
        shallow = len(Path(folder).parts) - len(top.parts) < 3
        below[:] = [
            name for name in sorted(below) if shallow and name[0] != "." and name not in ("node_modules", "venv")
        ]
        yield Path(folder)
