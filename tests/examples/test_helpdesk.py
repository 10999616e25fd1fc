import sys
from pathlib import Path

import pytest

EXAMPLES = Path(__file__).parents[2] / "examples"


@pytest.mark.slow
def test_the_flag_alone_traces_it_and_changes_nothing(run_app, cli, read_trace, store_path):
    command = (EXAMPLES / "scripted_model.py", sys.executable, EXAMPLES / "helpdesk.py")
    untraced = run_app(*command, flag=False)
    assert not store_path.exists()
    traced = run_app(*command)
    assert traced.out == untraced.out
    assert "Clerk: The shop opens at eight." in traced.out
    assert "memtrace" not in traced.err

    answers = {row["question"]: row["id"] for row in cli("answers", "--json").rows}
    found = {}
    for question, expected in (
        ("What is my booking code?", "KX4471"),
        ("How much is the deposit for a cargo bike?", "150 euros"),
        ("Which dock has the tandem?", "Dock 40"),
    ):
        (row,) = cli("diagnose", answers[question], "--expected", expected, "--json").rows
        found[expected] = (row["error_type"], read_trace().step(row["operation"]).name)
    assert found == {
        "KX4471": ("update", "agentscope.compress"),
        "150 euros": ("deletion", "knowledge.delete"),
        "Dock 40": ("update", "agentscope.truncate_result"),
    }
