"""Set this checkout up and run it. Needs only Python and git.

python dev.py demo            run the demo
python dev.py test [ARGS...]  run the tests; --quick leaves out the slow ones, and the rest goes to pytest
python dev.py lint            run ruff, mypy and import-linter
python dev.py reference       write docs/commands.md from --help
python dev.py pin             pin requirements/dev.in and pyproject.toml into requirements/dev.txt
"""

import hashlib
import os
import shutil
import subprocess
import sys
import venv
from pathlib import Path

ROOT = Path(__file__).resolve().parent
ENVIRONMENT = ROOT / ".venv"
SCRIPTS = ENVIRONMENT / ("Scripts" if os.name == "nt" else "bin")
PYTHON = SCRIPTS / ("python.exe" if os.name == "nt" else "python")
PINS = ROOT / "requirements" / "dev.txt"


def run(program: str, *arguments: object, folder: Path = ROOT) -> int:
    """Run one of the environment's programs."""
    return subprocess.call([shutil.which(program, path=SCRIPTS) or SCRIPTS / program, *map(str, arguments)], cwd=folder)


def must(program: str, *arguments: object) -> None:
    if code := run(program, *arguments):
        sys.exit(code)


def set_up(*, for_tests: bool) -> None:
    """Install into .venv, unless it was done for these very files."""
    digest = hashlib.sha256(PINS.read_bytes() + (ROOT / "pyproject.toml").read_bytes()).hexdigest()
    stamp = ENVIRONMENT / ("set-up-for-tests" if for_tests else "set-up-for-demo")
    if stamp.exists() and stamp.read_text(encoding="utf-8") == digest:
        return
    print(f"Installing into {ENVIRONMENT} ...", flush=True)
    if not PYTHON.exists():
        venv.create(ENVIRONMENT, with_pip=True)
    if not shutil.which("uv", path=SCRIPTS):
        must("python", "-m", "pip", "install", "--quiet", "--disable-pip-version-check", "--constraint", PINS, "uv")
    wanted = (
        ["--requirement", PINS, "--editable", "."] if for_tests else ["--constraint", PINS, "--editable", ".[demo]"]
    )
    must("uv", "pip", "install", "--quiet", "--compile-bytecode", "--python", PYTHON, *wanted)
    stamp.write_text(digest, encoding="utf-8")


def demo(arguments: list[str]) -> int:
    set_up(for_tests=False)
    code = run("memtrace", "demo", *arguments, folder=Path.cwd())
    activate = SCRIPTS / "activate"
    print(f"\nFor those commands, first run: {activate if os.name == 'nt' else f'source {activate}'}")
    return code


def test(arguments: list[str]) -> int:
    set_up(for_tests=True)
    quick = ["-m", "not slow"] if "--quick" in arguments else []
    rest = [argument for argument in arguments if argument != "--quick"]
    return run("pytest", "-n", "auto", "--maxprocesses", "4", "--dist", "loadfile", *quick, *rest)


def lint(arguments: list[str]) -> int:
    set_up(for_tests=True)
    return max(run("ruff", "check", "."), run("ruff", "format", "--check", "."), run("mypy"), run("lint-imports"))


def reference(arguments: list[str]) -> int:
    set_up(for_tests=True)
    return run("python", "-m", "tests.reference")


def pin(arguments: list[str]) -> int:
    set_up(for_tests=False)
    options = ["--all-extras", "--universal", "--python-version", "3.11", "--no-header", "--no-annotate", "--quiet"]
    return run("uv", "pip", "compile", "pyproject.toml", "requirements/dev.in", *options, "-o", PINS, *arguments)


if __name__ == "__main__":
    commands = {command.__name__: command for command in (demo, test, lint, reference, pin)}
    if sys.version_info < (3, 11):  # noqa: UP036
        sys.exit("MemTrace needs Python 3.11 or later.")
    if len(sys.argv) < 2 or sys.argv[1] not in commands:
        sys.exit(__doc__)
    sys.exit(commands[sys.argv[1]](sys.argv[2:]))
