"""The app never fails or hangs because of us, the store always opens, and no operation is half stored."""

import os
import shutil
import signal
import sqlite3
import subprocess
import sys
import threading
from contextlib import ExitStack, closing, contextmanager
from pathlib import Path

import pytest

import memtrace_plugin as memtrace
from memtrace_plugin.recording import delivery, recorder, writer
from memtrace_plugin.store import spool
from memtrace_plugin.store.location import locate
from tests.stories import ask, remember

posix = pytest.mark.skipif(os.name != "posix", reason="needs fork and signals")

PRELUDE = """
import os, sys, time
import memtrace_plugin as memtrace

def write(count, scope="ada"):
    for _ in range(count):
        said = memtrace.variable("message", os.urandom(200).hex(), scope=scope)
        with memtrace.operation("add", inputs=[said]) as op:
            op.output("memory", os.urandom(200).hex())
"""


@contextmanager
def started(source, *arguments, before=()):
    environment = {**os.environ, "MEMTRACE": "1"}
    del environment["MEMTRACE_STRICT"]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    command = [*before, sys.executable, "-u", "-c", PRELUDE + source, *arguments]
    with subprocess.Popen(command, env=environment, encoding="utf-8", **pipes) as app:
        try:
            yield app
        finally:
            app.kill()


def whole_operations(trace):
    """Their number, once each is seen to have its texts and edges."""
    steps = trace.find_steps()
    nodes = trace.nodes(name for step in steps for name in (*step.inputs, *step.outputs))
    assert len(nodes) == 2 * len(steps)
    assert all(len(node.text) == 400 for node in nodes)
    assert trace.store.database.run("SELECT count(*) FROM memtrace_edges") == [(len(nodes),)]
    return len(steps)


@posix
def test_kill_9_during_writes(any_store, read_trace):
    flushed = 0
    for lines in (1, 2, 4):
        with started("while True: write(150); assert memtrace.flush(); print(); write(150)") as app:
            for _ in range(lines):
                app.stdout.readline()
            app.kill()
            assert app.wait() == -signal.SIGKILL
        flushed += 300 * lines - 150
        assert whole_operations(read_trace()) >= flushed


def test_eight_processes_meet_a_new_store_at_once(any_store, read_trace):
    source = "print(); input()\nfor _ in range(5): write(40, sys.argv[1]); assert memtrace.flush()"
    with ExitStack() as stack:
        apps = [stack.enter_context(started(source, f"user-{number}")) for number in range(8)]
        for app in apps:
            app.stdout.readline()
        for app in apps:
            print(file=app.stdin, flush=True)
        assert [app.wait() for app in apps] == [0] * 8
    trace = read_trace()
    assert whole_operations(trace) == 1600
    assert [summary.messages for summary in trace.scopes()] == [200] * 8


@posix
def test_fork(any_store, read_trace):
    source = """
write(10); memtrace.flush(); write(10)
if os.fork() == 0:
    write(10, "child"); memtrace.flush()
    parent_gone = sys.stdin.readline()
    write(10, "child"); print(memtrace.flush()); os._exit(0)
write(10)
"""
    with started(source) as app:
        assert app.wait() == 0
        assert app.communicate("\n") == ("True\n", "")
    trace = read_trace()
    assert whole_operations(trace) == 50
    assert [(summary.scope, summary.messages) for summary in trace.scopes()] == [("ada", 30), ("child", 20)]


@pytest.mark.parametrize("method", [pytest.param("fork", marks=posix), "spawn"])
def test_multiprocessing_children_need_no_flush(run_app, read_trace, method):
    source = """
import multiprocessing
if __name__ == "__main__":
    write(1)
    child = multiprocessing.get_context(sys.argv[1]).Process(target=write, args=[5])
    child.start(); child.join()
"""
    run_app(PRELUDE + source, method)
    assert whole_operations(read_trace()) == 6


@posix
@pytest.mark.parametrize(
    ("handler", "code"), [("", -signal.SIGTERM), ("signal.signal(signal.SIGTERM, lambda *_: sys.exit(7))", 7)]
)
def test_sigterm_ends_the_app_as_it_would_have_and_loses_nothing(read_trace, handler, code):
    with started(f"import signal; {handler}\nwrite(20); os.kill(os.getpid(), signal.SIGTERM); time.sleep(60)") as app:
        assert app.wait() == code
    assert whole_operations(read_trace()) == 20


def test_a_locked_store_costs_one_warning_and_no_record(recorded, read_trace, store_path, caplog, monkeypatch):
    monkeypatch.setattr(delivery, "_LOCK_PATIENCE", 0.05)
    read_trace()
    with closing(sqlite3.connect(store_path, isolation_level=None)) as other:
        other.execute("BEGIN EXCLUSIVE")
        for city in ("Paris", "Rome"):
            remember(city, city, key="home")
            assert memtrace.flush()
        assert len(spool.waiting(locate())) == 2
    assert ["database is locked" in record.getMessage() for record in caplog.records] == [True]
    assert [node.text for node in read_trace().find_nodes(kinds=["memory"])] == ["Paris", "Rome"]
    assert spool.waiting(locate()) == []


@pytest.mark.slow
def test_a_database_that_goes_away_and_returns(postgres_server, read_trace, caplog, monkeypatch):
    monkeypatch.setattr(delivery, "_RETRY_AFTER", 0)
    memtrace.enable(postgres_server.new_database())
    remember("1", "before", key="home")
    assert memtrace.flush()
    postgres_server.stop()
    try:
        for _ in range(2):
            remember("2", "during", key="home")
            assert memtrace.flush()
    finally:
        postgres_server.start()
    remember("3", "after", key="home")
    assert memtrace.flush()
    assert spool.waiting(locate()) == []
    assert [node.text for node in read_trace().find_nodes(kinds=["memory"])] == ["before", "during", "during", "after"]
    assert len(caplog.records) == 1
    assert "hunter2secret" not in caplog.text


@pytest.fixture
def private_mounts():
    """The start of a command that may mount file systems which no other process sees."""
    before = ["unshare", "--map-root-user", "--mount", "sh", "-ec"]
    if not shutil.which("unshare") or subprocess.run([*before, "mount -t tmpfs tmpfs ."]).returncode:
        pytest.skip("needs Linux's mount namespaces")
    return lambda mounting: [*before, f'{mounting}; exec "$@"', "sh"]


def test_a_full_disk(private_mounts, read_trace):
    Path("disk").mkdir()
    os.environ["MEMTRACE_STORE"] = "disk/trace.db"
    source = """
import contextlib, shutil
write(10); print(memtrace.flush())
with contextlib.suppress(OSError), open("disk/filler", "wb", buffering=0) as filler:
    while True: filler.write(bytes(4096))
write(300); print(memtrace.flush())
os.remove("disk/filler"); time.sleep(2.1)
write(5); print(memtrace.flush())
shutil.copytree("disk", "copy")
"""
    with started(source, before=private_mounts("mount -t tmpfs -o size=4m tmpfs disk")) as app:
        out, err = app.communicate()
    assert (app.returncode, out.split(), len(err.splitlines())) == (0, ["True", "False", "True"], 1)
    trace = read_trace("copy/trace.db")
    assert whole_operations(trace) == 15
    assert sum(gap.count for gap in trace.gaps("ada")) == 900


def test_a_read_only_store(private_mounts, run_app, read_trace, store_path):
    run_app(PRELUDE + "write(3)")
    read_only = private_mounts(f"mount --bind -o ro {store_path.parent} {store_path.parent}")
    with started("for _ in range(3): write(1); print(memtrace.flush())", before=read_only) as app:
        out, err = app.communicate()
    assert (app.returncode, out.split(), len(err.splitlines())) == (0, ["False"] * 3, 1)
    assert "cannot be written" in err

    listing = [*read_only, sys.executable, "-m", "memtrace_plugin", "scopes", "--json"]
    assert b'"messages": 3' in subprocess.run(listing, capture_output=True, check=True).stdout
    assert whole_operations(read_trace()) == 3


def test_a_store_from_a_newer_release_is_left_alone(read_trace, run_app):
    database = read_trace().store.database
    database.run("UPDATE memtrace_version SET version_num = '2'")
    assert "from a newer release" in run_app(PRELUDE + "write(2)").err
    assert database.run("SELECT count(*) FROM memtrace_operations") == [(0,)]
    database.run("UPDATE memtrace_version SET version_num = '1'")
    assert whole_operations(read_trace()) == 2


def test_a_full_queue_drops_and_counts_and_a_diagnosis_says_so(recorded, cli, caplog, monkeypatch):
    monkeypatch.setattr(writer, "MAX_RECORDS", 10)
    monkeypatch.setattr(writer, "PATIENCE", 0.05)
    stuck, freed = threading.Event(), threading.Event()
    store = recorder.writer._delivery._store
    monkeypatch.setattr(recorder.writer._delivery, "_store", lambda *batch: (stuck.set(), freed.wait(), store(*batch)))
    remember("Hello.", "Says hello", key="greeting")
    stuck.wait()
    for number in range(25):
        memtrace.variable("message", f"Filler {number}.", scope="ada")
    remember("I moved to Berlin.", "Lives in Berlin", key="home")
    freed.set()
    assert not memtrace.flush()
    ask("Where do I live?", {}, "I do not know.")

    assert [(gap.reason, gap.count) for gap in recorded.trace().gaps("ada")] == [("the recorder's queue was full", 17)]
    assert len(caplog.records) == 1
    (diagnosis,) = cli("diagnose", "last", "--expected", "Berlin", "--json").rows
    assert diagnosis["error_type"] == "unknown"
    assert "queue was full" in " ".join(diagnosis["gaps"])
