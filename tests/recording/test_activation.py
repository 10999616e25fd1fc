"""The flag, `memtrace run` and `memtrace doctor`, on real processes."""

import os
import signal
import subprocess
import sys
from pathlib import Path

import pytest

MEMTRACE = Path(sys.executable).with_name("memtrace")
RECORD = """
import memtrace_plugin as memtrace
with memtrace.operation("generate", scope="ada") as op:
    op.output("answer", "Paris")
"""
IMPORTED = "import sys; print(*sorted({name.partition('.')[0] for name in sys.modules}))"


def memtrace(*arguments):
    return subprocess.run([MEMTRACE, *arguments], capture_output=True, encoding="utf-8")


def causes(cli):
    return [row["cause"] for row in cli("doctor", "--json").rows if row["type"] == "problem"]


def test_with_the_flag_off_nothing_of_ours_is_imported(run_app):
    assert "memtrace" not in run_app(IMPORTED, flag=False).out


@pytest.mark.parametrize("value", ["0", "False", "off"])
def test_a_flag_that_says_no(run_app, store_path, value):
    assert "memtrace" not in run_app(IMPORTED, env={"MEMTRACE": value}).out
    run_app(RECORD, env={"MEMTRACE": value})
    assert not store_path.exists()


def test_a_traced_app_imports_only_what_recording_needs(run_app):
    imported = set(run_app(f"{RECORD}memtrace.flush()\n{IMPORTED}").out.split())
    assert "memtrace_plugin" in imported
    assert not imported & {"alembic", "networkx", "numpy", "openai", "pydantic", "rich", "sqlalchemy", "typer"}


def test_a_child_in_another_folder_shares_the_store(run_app, read_trace, store_path):
    Path("elsewhere").mkdir()
    child = f"import subprocess, sys; subprocess.run([sys.executable, '-c', {RECORD!r}], cwd='elsewhere')"
    run_app(RECORD + child, env={"MEMTRACE_STORE": None})
    assert len({step.run for step in read_trace(store_path).find_steps()}) == 2


def test_a_process_that_records_nothing_leaves_no_file(run_app, store_path):
    run_app("print('hello')")
    assert not store_path.parent.exists()


def test_a_bad_setting_costs_the_app_one_warning(run_app):
    done = run_app("print('hello')", env={"MEMTRACE_SAMPLE": "most", "MEMTRACE_STRICT": None})
    assert (done.out, len(done.err.splitlines())) == ("hello\n", 1)
    assert "MEMTRACE_SAMPLE is 'most'" in done.err


@pytest.mark.parametrize("start", [[MEMTRACE], [sys.executable, "-m", "memtrace_plugin"]], ids=["script", "module"])
def test_our_own_command_is_never_traced(start):
    environment = {**os.environ, "MEMTRACE": "1", "PYTHONPROFILEIMPORTTIME": "1"}
    done = subprocess.run([*start, "--version"], env=environment, capture_output=True, encoding="utf-8", check=True)
    assert "wrapt" not in done.stderr


def test_run_exits_as_the_app_does_and_ends_with_one_line(store_path, read_trace):
    source = f"{RECORD}import sys; print(sys.argv[1:]); sys.exit(5)"
    done = memtrace("run", "--experiment", "trial", "--", sys.executable, "-c", source, "--help")
    assert (done.returncode, done.stdout) == (5, "['--help']\n")
    assert done.stderr == f"memtrace: recorded 1 operation and 1 answer in {store_path}. Next: memtrace answers\n"
    assert [answer.experiment for answer in read_trace().answers()] == ["trial"]
    assert "nothing was recorded" in memtrace("run", sys.executable, "-c", "pass").stderr


def test_run_names_a_missing_program(cli):
    assert "There is no program 'pyhton'" in cli("run", "--", "pyhton", "app.py", code=2).err


@pytest.mark.skipif(os.name != "posix", reason="needs signals")
def test_run_passes_sigterm_on_and_dies_of_it(read_trace):
    command = [MEMTRACE, "run", "--", sys.executable, "-uc", f"{RECORD}print(); import time; time.sleep(60)"]
    with subprocess.Popen(command, stdout=subprocess.PIPE) as running:
        running.stdout.readline()
        running.terminate()
        assert running.wait() == -signal.SIGTERM
    assert len(read_trace().answers()) == 1


def test_doctor_lists_the_processes_with_their_hosts(run_app, cli):
    run_app(f"import openai\n{RECORD}")
    (process,) = [row for row in cli("doctor", "--json").rows if row["type"] == "process"]
    assert (list(process["hosts"]), process["counts"]) == (["openai"], {"generate": 1, "answers": 1})
    assert any(hook.startswith("openai.") for hook in process["hooks"])
    assert all(word in cli("doctor").out for word in ("app.py", "openai", "No problem found."))


def test_doctor_says_why_a_trace_is_empty(run_app, cli, store_path):
    os.environ.pop("MEMTRACE", None)
    assert causes(cli) == ["empty"]
    assert not store_path.parent.exists()

    Path(".env").write_text("OPENAI_API_KEY=x\nexport MEMTRACE=1\n", encoding="utf-8")
    Path("venv").mkdir()
    Path("venv/pyvenv.cfg").touch()
    Path("service").mkdir()
    run_app(RECORD, env={"MEMTRACE_STORE": None}, cwd="service")
    assert causes(cli) == ["empty", "dotenv", "environment", "folder"]


def test_doctor_names_an_unsupported_host_and_an_idle_process(run_app, cli):
    run_app("from memtrace_plugin.recording.patching import host; host('notes', '9', supported='<3')")
    assert causes(cli) == ["version", "idle"]
