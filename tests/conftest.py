import json
import os
import subprocess
import sys
import tempfile
import textwrap
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path

import pytest
from hypothesis import settings as hypothesis_settings

from memtrace_plugin.cli import main
from memtrace_plugin.recording import activation, faults, recorder
from memtrace_plugin.store.opening import open_store
from memtrace_plugin.store.trace import Trace
from tests import dask_cluster, environments, postgres

hypothesis_settings.register_profile("seeded", derandomize=True, deadline=None, database=None, max_examples=50)
hypothesis_settings.load_profile("seeded")

# A developer's own settings must not send a test's text anywhere. MEMTRACE_TEST_* name what tests may use.
for name in list(os.environ):
    if name.startswith(("MEMTRACE", "OPENAI_", "OTEL_")) and not name.startswith("MEMTRACE_TEST_"):
        del os.environ[name]
# Without bytecode, compiling the hosts again is most of the time that each test app takes.
os.environ.pop("PYTHONDONTWRITEBYTECODE", None)
sys.dont_write_bytecode = False
_mem0_folder = tempfile.TemporaryDirectory()
os.environ.update(MEMTRACE_STRICT="1", MEM0_TELEMETRY="False", MEM0_DIR=_mem0_folder.name)


@pytest.fixture(autouse=True)
def store_path(tmp_path, monkeypatch):
    """Each test has a working folder and a store of its own, and leaves the environment as it found it."""
    before = dict(os.environ)
    monkeypatch.chdir(tmp_path)
    os.environ["MEMTRACE_STORE"] = str(tmp_path / ".memtrace" / "trace.db")
    faults._said.clear()
    yield Path(os.environ["MEMTRACE_STORE"])
    activation.disable()
    monkeypatch.undo()
    os.environ.clear()
    os.environ.update(before)


@pytest.fixture(scope="session")
def postgres_server():
    if not postgres.programs():
        pytest.skip("PostgreSQL's programs are not installed")
    server = postgres.Server()
    yield server
    server.remove()


@pytest.fixture(params=["sqlite", pytest.param("postgres", marks=pytest.mark.slow)])
def any_store(request, store_path):
    """Runs a test once on each kind of store. Ask for it before `recorded`."""
    if request.param == "postgres":
        os.environ["MEMTRACE_STORE"] = request.getfixturevalue("postgres_server").new_database()
    return os.environ["MEMTRACE_STORE"]


@pytest.fixture
def cluster(tmp_path_factory):
    started = dask_cluster.Cluster(tmp_path_factory.mktemp("dask"))
    yield started
    started.close()


@pytest.fixture
def read_trace():
    """`read_trace()` is a fresh view of the test's store, or of the one named."""
    with ExitStack() as stack:
        yield lambda where=None: Trace(stack.enter_context(open_store(where, create=True)))


@pytest.fixture
def recorded(read_trace):
    """Tracing is on in this process. `recorded.trace()` flushes and reads."""

    class Recorded:
        def trace(self):
            assert recorder.flush()
            return read_trace()

    activation.enable()
    return Recorded()


@dataclass
class Result:
    code: int
    out: str
    err: str

    @property
    def rows(self):
        return [json.loads(line) for line in self.out.splitlines()]


@pytest.fixture
def cli(capsys):
    """`cli("answers", "--json")` runs the real command in this process, and expects the exit code `code`."""

    def run(*arguments, code=0):
        recorder.flush()
        capsys.readouterr()
        with recorder.suppressed():
            result = Result(main.run([str(argument) for argument in arguments]), *capsys.readouterr())
        assert code is None or result.code == code, result
        return result

    return run


@pytest.fixture(scope="session")
def run_app(tmp_path_factory):
    """Run a script, given as a path or as source, in a process of its own. A None in `env` unsets a variable."""

    def run(script, *arguments, flag=True, python=sys.executable, env=None, cwd=None, code=0):
        if isinstance(script, str):
            source, script = textwrap.dedent(script), tmp_path_factory.mktemp("app") / "app.py"
            script.write_text(source, encoding="utf-8")
        variables = {**os.environ, "MEMTRACE": "1" if flag else None, **(env or {})}
        done = subprocess.run(
            [str(part) for part in (python, script, *arguments)],
            env={name: str(value) for name, value in variables.items() if value is not None},
            cwd=cwd,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            encoding="utf-8",
            timeout=500,
        )
        assert code is None or done.returncode == code, f"{done.stdout}\n{done.stderr}"
        return Result(done.returncode, done.stdout, done.stderr)

    return run


@pytest.fixture(scope="session")
def host_python():
    return environments.host_python
