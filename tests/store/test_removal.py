"""`memtrace forget` and `memtrace prune`."""

import os
from pathlib import Path

import pytest

import memtrace_plugin as memtrace
from memtrace_plugin.graph.view import Selection
from memtrace_plugin.store import notes, spool
from memtrace_plugin.store.location import locate
from tests.stories import ask, remember

OLD, LATER, RECENT = "2024-01-01", "2024-02-01", "2025-06-01"
PRIVATE = "Has an appointment in Zanzibar"


def two_users():
    remember(f"{PRIVATE}, next week. " + "It is a long story. " * 200, PRIVATE, key="plan", scope="adalbert")
    ask("Where am I going?", {"plan": PRIVATE}, "Nowhere.", scope="adalbert")
    remember("It is a long story. " * 200 + "I like tea.", "Likes tea", key="drink", scope="bob")
    ask("What do I drink?", {"drink": "Likes tea"}, "Coffee.", scope="bob")


def files_holding(folder, *words):
    files = [path for path in Path(folder).rglob("*") if path.is_file()]
    return [path for path in files if any(word in path.read_bytes().lower() for word in words)]


def test_forget_removes_one_user_and_leaves_the_other_as_it_was(any_store, recorded, cli, read_trace):
    two_users()
    for scope, expected in [("adalbert", "Zanzibar"), ("bob", "Tea")]:
        cli("diagnose", "last", "--scope", scope, "--expected", expected)
    bobs = cli("export", "--scope", "bob").out

    done = cli("forget", "--scope", "adalbert", "--json")
    assert done.rows == [{"scope": "adalbert", "variables": 7, "operations": 4, "notes": 1, "readers": []}]
    assert "own memory is untouched" in done.err
    assert cli("export").out == bobs
    bodies = read_trace().store.database.run("SELECT body FROM memtrace_texts")
    assert not any(b"Zanzibar" in body for (body,) in bodies)
    assert "holds nothing of 'adalbert'" in cli("forget", "--scope", "adalbert", code=2).err


def test_forget_leaves_no_byte_in_any_file(store_path, run_app, cli):
    app = "from tests.store.test_removal import two_users; two_users()"
    run_app(app, env={"PYTHONPATH": Path(__file__).parents[2]})
    cli("diagnose", "last", "--scope", "adalbert", "--expected", "Zanzibar")
    waiting = {"type": "variable", "id": "late", "kind": "message", "text": PRIVATE, "scope": "adalbert"}
    spool.put(locate(), "waiting", [waiting])
    (locate().spool / "broken.jsonl").write_text(f'{{"text": "{PRIVATE}', encoding="utf-8")
    assert len(files_holding(store_path.parent, b"zanzibar")) >= 4

    cli("forget", "--scope", "adalbert")
    assert files_holding(store_path.parent, b"zanzibar", b"adalbert") == []
    assert files_holding(store_path.parent, b"likes tea") == [store_path]


@pytest.mark.slow
def test_forget_leaves_no_byte_in_postgres_tables(postgres_server, cli, read_trace):
    os.environ["MEMTRACE_STORE"] = postgres_server.new_database()
    memtrace.enable()
    two_users()
    assert memtrace.flush()
    database = read_trace().store.database
    ((oid,),) = database.run("SELECT oid FROM pg_database WHERE datname = current_database()")
    folder = postgres_server.folder / "data" / "base" / str(oid)
    database.run("CHECKPOINT")
    assert files_holding(folder, b"zanzibar")
    cli("forget", "--scope", "adalbert")
    database.run("CHECKPOINT")
    assert files_holding(folder, b"zanzibar") == []


@pytest.mark.parametrize("owner", ["adalbert", ...], ids=["read as theirs", "read as its own"])
def test_forget_cuts_the_text_out_of_a_scope_that_it_leaked_into(any_store, recorded, cli, read_trace, owner):
    two_users()
    ask("Any plans?", {"plan": PRIVATE}, "No.", scope="bob", owner=owner)
    assert cli("forget", "--scope", "adalbert", "--json").rows[0]["readers"] == ["bob"]

    exported = cli("export").out
    assert "Zanzibar" not in exported
    assert "[forgotten]\\nAny plans?" in exported
    assert len(read_trace().gaps("bob")) == 1
    Path("rest.jsonl").write_text(exported, encoding="utf-8")
    assert "nothing new" in cli("import", "rest.jsonl").out


def test_forget_can_keep_to_one_experiment(recorded, cli):
    for experiment in ("one", "two"):
        with memtrace.context(experiment=experiment):
            remember("Paris.", "Lives in Paris", key="home")
    cli("forget", "--scope", "ada", "--experiment", "one")
    assert [row["experiment"] for row in cli("scopes", "--json").rows] == ["two"]


def live(trace):
    memories = [node for node in trace.find_nodes(kinds=["memory"]) if not trace.writes_of(node)]
    return sorted(node.text for node in memories if trace.ended_by(node) is None)


def test_prune_keeps_what_explains_a_live_memory(any_store, recorded, cli, read_trace):
    remember("I live in Paris.", "Lives in Paris", key="home", time=OLD)
    remember("I moved to Berlin.", "Lives in Berlin", key="home", replaces="Lives in Paris", time=LATER)
    remember("I have a cat.", "Has a cat", key="pet", time=OLD)
    remember("I play chess.", "Plays chess", key="game", time=OLD)
    for key, text, time in [("pet", "Has a cat", LATER), ("game", "Plays chess", RECENT)]:
        with memtrace.operation("delete", scope="ada", time=time) as op:
            op.read(key, text)
    ask("Old question?", {"home": "Lives in Paris", "pet": "Has a cat"}, "Old answer.", time=OLD)
    cli("diagnose", "last", "--expected", "Paris")
    ask("Where do I live?", {"home": "Lives in Berlin"}, "In Berlin.", time=RECENT)
    before = cli("export").out

    (planned,) = cli("prune", "--until", "2024-12-31", "--dry-run", "--json").rows
    assert cli("export").out == before
    assert cli("prune", "--until", "2024-12-31", "--json").rows == [{**planned, "dry_run": False}]
    assert (planned["operations"], planned["kept"], planned["notes"]) == (5, 3, 1)

    trace = read_trace()
    said = [node.text for node in trace.find_nodes(kinds=["message"])]
    assert said == ["I live in Paris.", "I moved to Berlin.", "I play chess."]
    assert live(trace) == ["Lives in Berlin"]
    assert [node.text for node in trace.answers()] == ["In Berlin."]
    assert notes.diagnoses(trace.store) == []
    (gap,) = trace.gaps("ada")
    assert (str(gap.since.date()), str(gap.until.date())) == (OLD, LATER)
    assert "cat" not in cli("export").out

    (diagnosis,) = cli("diagnose", "last", "--expected", "A cat", "--json").rows
    assert diagnosis["error_type"] == "unknown"
    assert "pruned" in " ".join(diagnosis["gaps"])


def test_prune_does_not_bring_a_dead_memory_back_to_life(recorded, cli, read_trace):
    source = remember("I have a cat.", "Has a cat", key="pet", time=OLD).outputs[0]
    with memtrace.operation("summarize", inputs=[source], time=OLD) as op:
        op.output("memory", "Likes animals", key="summary")
    with memtrace.operation("delete", inputs=[source], time=LATER):
        pass
    cli("prune", "--until", "2024-12-31")
    assert live(read_trace()) == ["Likes animals"]


def test_a_live_window_does_not_keep_the_whole_chat(recorded, cli, read_trace):
    window, lines = None, []
    for day in range(1, 21):
        with memtrace.context(scope="ada", time=f"2024-01-{day:02}"):
            said = memtrace.variable("message", f"Day {day}")
            lines.append(said.text)
            with memtrace.operation("update", inputs=[window, said]) as op:
                window = op.output("memory", "\n".join(lines), key="chat", attributes={"role": "window"})
    assert cli("prune", "--until", "2024-12-31", "--json").rows[0]["operations"] == 19
    assert live(read_trace()) == ["\n".join(lines)]


def test_prune_can_keep_to_one_scope(recorded, cli, read_trace):
    for scope in ("ada", "bob"):
        ask("Old question?", {}, "Old answer.", scope=scope, time=OLD)
    cli("prune", "--until", "30 days ago", "--scope", "ada")
    trace = read_trace()
    assert [len(trace.find_steps(Selection(scope))) for scope in ("ada", "bob")] == [0, 3]
    assert trace.gaps("bob") == []
