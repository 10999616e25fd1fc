"""Environments for hosts that conflict with the main one, built from requirements/hosts/ on first use."""

import hashlib
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

from filelock import FileLock

ROOT = Path(__file__).parent.parent
UV = [sys.executable, "-m", "uv"]
# All that recording imports.
RECORDING_NEEDS = ["packaging", "wrapt"]


def interpreter(version):
    """An installed Python of this version, or else the version itself, which uv then downloads."""
    pyenv = Path(os.environ.get("PYENV_ROOT") or Path.home() / ".pyenv")
    return next(map(str, sorted(pyenv.glob(f"versions/{version}.*/bin/python"), reverse=True)), version)


def python_in(folder):
    return folder / ("Scripts/python.exe" if os.name == "nt" else "bin/python")


def host_python(name):
    """The Python of .venvs/NAME. The file lists every package to install; a `# python: 3.12` line picks the version."""
    requirements = ROOT / "requirements" / "hosts" / f"{name}.txt"
    pins = requirements.read_text(encoding="utf-8")
    folder = ROOT / ".venvs" / name
    folder.parent.mkdir(exist_ok=True)
    stamp = folder / "built-from"
    digest = hashlib.sha256(f"{ROOT}{pins}".encode()).hexdigest()
    project = hashlib.sha256((ROOT / "pyproject.toml").read_bytes()).hexdigest()
    install = [*UV, "pip", "install", "--quiet", "--python", str(python_in(folder))]
    with FileLock(f"{folder}.lock"):
        built = stamp.read_text(encoding="utf-8").split() if stamp.exists() else []
        if digest not in built:
            shutil.rmtree(folder, ignore_errors=True)
            version = re.search(r"^# python: (\S+)", pins, re.MULTILINE)
            python = interpreter(version[1]) if version else sys.executable
            subprocess.run([*UV, "venv", "--quiet", "--python", python, folder], check=True)
            subprocess.run([*install, "--no-deps", "-r", requirements], check=True)
            subprocess.run([*install, *RECORDING_NEEDS], check=True)
        if built != [digest, project]:
            subprocess.run([*install, "--no-deps", "--reinstall", "--editable", ROOT], check=True)
            stamp.write_text(f"{digest} {project}", encoding="utf-8")
    return python_in(folder)
