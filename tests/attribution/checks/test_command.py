import os

import pytest

import memtrace_plugin as memtrace
from memtrace_plugin import plugins
from memtrace_plugin.attribution.checks import reading
from tests.attribution.scenes import delete, remember, say


def fail(error, scope="ada", time=None, said="I live in Berlin."):
    with memtrace.operation("extract", name="extractor", inputs=[say(said, scope)], time=time) as operation:
        operation.fail(error)
    return operation.id


def test_warnings_alone_exit_with_0(recorded, cli):
    home = remember("I live in Berlin.")
    assert cli("check").err == "No errors and no warnings.\n"
    delete(home)
    result = cli("check")
    assert result.out.startswith("warning  unreplaced-delete")
    assert result.err == "0 errors and 1 warning.\n"


def test_repeats_are_grouped_across_users_and_errors_come_first(any_store, recorded, cli):
    delete(remember("I own a cat."))
    days = {day: fail(f"Timeout in job {day}f3a", f"user{day % 3}", f"2025-03-{day:02}") for day in range(1, 26)}
    other = fail("Out of credit")
    first, second, third = cli("check", "--json", code=1).rows
    assert (first["rule"], first["severity"], first["count"]) == ("hidden-failure", "error", 25)
    assert (first["operation"], first["message"]) == (days[25], "extractor failed, and no later write made up for it.")
    assert [each["operation"] for each in first["repeats"]] == [days[day] for day in range(25, 5, -1)]
    assert (second["operation"], third["severity"]) == (other, "warning")
    assert "and 21 more" in cli("check", code=1).out
    assert len(cli("check", "--each", "--json", code=1).rows) == 27
    selected = cli("check", "--json", "--scope", "user1", "--since", "2025-03-05", "--until", "2025-03-10", code=1)
    assert [each["operation"] for each in selected.rows[0]["repeats"]] == [days[10], days[7]]


def test_pages_and_experiments_lose_and_repeat_nothing(recorded, cli, monkeypatch):
    monkeypatch.setattr(reading, "_PAGE", 2)
    remember("Lives in Paris")
    for experiment in ("a", None, "a", "a", None):
        with memtrace.context(experiment=experiment):
            fail("Timeout")
            fail("Timeout", scope=None)
    remember("Lives in Berlin")
    rows = cli("check", "--json", code=1).rows
    assert [(row["experiment"], row["count"]) for row in rows] == [("a", 6), (None, 4), (None, 1)]


def test_choosing_rules(recorded, cli):
    delete(remember("I own a cat."))
    fail("Timeout")
    for choice in (["--skip", "hidden-failure"], ["--rule", "Unreplaced_Delete"]):
        assert [row["rule"] for row in cli("check", "--json", *choice).rows] == ["unreplaced-delete"]


@pytest.mark.parametrize(
    ("arguments", "advice"),
    [
        (["--rule", "nonsense"], "choose from hidden-failure"),
        (["--rule", "both-live", "--skip", "both-live"], "skip fewer"),
        (["--scope", "nobody"], "memtrace scopes"),
        (["--since", "whenever"], "is not a date"),
    ],
)
def test_bad_input(recorded, cli, arguments, advice):
    fail("Timeout")
    assert advice in cli("check", *arguments, code=2).err


def test_a_quiet_time_is_no_error(recorded, cli):
    fail("Timeout", time="2025-03-01")
    assert "Nothing was checked" in cli("check", "--since", "2025-03-02").err


def test_a_missing_store_does_not_pass_for_a_healthy_one(cli):
    assert "There is no trace" in cli("check", code=2).err


def test_trace_text_stays_text(recorded, cli):
    fail("[red]oops[/red]\x1b[2J", scope="[b]\x1b]0;x\x07", said="\x1b[31mhi")
    shown = cli("check", code=1).out
    assert "[red]oops[/red]\\x1b[2J" in shown
    assert "\x1b" not in shown


def test_errors_alone_go_to_the_publishers(recorded, cli, monkeypatch):
    published = []
    monkeypatch.setattr(plugins, "publish", lambda trace, findings: published.extend(findings))
    delete(remember("I own a cat."))
    failed = [fail("Timeout"), fail("Timeout")]
    cli("check", "--each", code=1)
    assert [(finding.operation, finding.count) for finding in published] == [(failed[1], 2)]


@pytest.mark.slow
def test_a_cluster_finds_the_same(recorded, cli):
    from distributed import LocalCluster

    for user in ("ada", "ben", "cyd"):
        fail("Timeout", user)
        delete(remember("I own a cat.", scope=user))
    here = cli("check", "--json", code=1).rows
    options = {"host": "127.0.0.1", "protocol": "tcp", "dashboard_address": None}
    with LocalCluster(n_workers=1, processes=False, local_directory=os.curdir, **options) as cluster:
        assert cli("check", "--json", "--scheduler", cluster.scheduler_address, code=1).rows == here
