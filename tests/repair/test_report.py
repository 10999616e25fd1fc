import json
from html.parser import HTMLParser
from pathlib import Path

import pytest
from markdown_it import MarkdownIt

import memtrace_plugin as memtrace
from memtrace_plugin.reporting.intervals import gain, share
from memtrace_plugin.testing.model_server import ModelServer
from tests.repair.chats import recall, remember
from tests.repair.people import FUNCTION, dataset, person

HOSTILE = (
    "<script>alert(1)</script> <img src=x> ![a](http://a.invalid/b) [c](javascript:d) | `e` \x1b[31m www.a.invalid"
)


def tags_in(html):
    tags, parser = set(), HTMLParser()
    parser.handle_starttag = lambda tag, attributes: tags.add(tag)
    parser.feed(html)
    return tags


@pytest.fixture
def diagnosed(recorded, cli):
    for scope in ("ada", "bo"):
        remember(scope, "I am allergic to peanuts.", kept=False)
        home, dog = remember(scope, "I live in Berlin."), remember(scope, "My dog is called Rex.")
        memtrace.expect("peanuts", recall(scope, "What am I allergic to?", [dog], "Nothing."), correct=False)
    memtrace.expect("Berlin", recall("bo", "Where do I live?", [dog], "Paris.", below=[(home, 0.4, "rank")]))
    memtrace.expect("Rex", recall("bo", "What is my dog called?", [dog], "Your dog is called Rex."), correct=False)
    memtrace.expect("trombone", recall("bo", "Which instrument do I play?", [dog], "None."), correct=False)
    memtrace.expect("Berlin", recall("bo", "Which city is my home?", [home], "Berlin."))
    cli("diagnose", "--failed")


def test_every_number(diagnosed, cli):
    (report,) = cli("report", "--json").rows
    assert [(stage["lost"], stage["left"]) for stage in report["stages"]] == [(2, 1), (0, 1), (0, 1), (1, 0), (0, 0)]
    causes = [(cause["error_type"], cause["operation"], len(cause["answers"])) for cause in report["causes"]]
    assert causes == [("extraction", "extractor", 2), ("retrieval", "search", 1)]
    assert "search(top_k=2) would have let the fact through in 1 of them." in report["causes"][1]["fixes"]
    assert [report["diagnoses"][answer]["expected"] for answer in report["suspect_labels"]] == ["trombone"]
    assert [report["diagnoses"][answer]["expected"] for answer in report["suspect_verdicts"]] == ["Rex"]
    assert (report["accuracy"][""]["count"], report["accuracy"][""]["total"]) == (1, 6)
    assert report["spending"] == [{"kind": "generate", "calls": 6, "input_tokens": 600, "output_tokens": 42}]
    assert len(cli("report", "--json", "--scope", "ada").rows[0]["diagnoses"]) == 1


def test_a_case_that_is_diagnosed_again_counts_once(diagnosed, cli):
    cli("diagnose", "--failed")
    cli("report", "--out", "report.json")
    assert len(json.loads(Path("report.json").read_bytes())["diagnoses"]) == 5


def test_a_model_adds_a_summary_only_when_asked(diagnosed, cli, monkeypatch):
    with ModelServer(lambda request: "Allergies get lost.") as server:
        for name, value in {"MODEL": "scripted", "BASE_URL": server.url, "API_KEY": "unused"}.items():
            monkeypatch.setenv(f"MEMTRACE_{name}", value)
        cli("report")
        assert not server.requests
        cli("report", "--summary")
    assert "Allergies get lost." in Path("report.html").read_text(encoding="utf-8")


def test_trace_text_stays_text(recorded, cli):
    with memtrace.context(experiment=HOSTILE):
        remember(HOSTILE, f"I live in Berlin. {HOSTILE}", kept=False)
        answer = recall(HOSTILE, f"Where do I live? {HOSTILE}", [remember(HOSTILE, HOSTILE)], f"# Paris\n\n{HOSTILE}")
        memtrace.expect("Berlin", answer, correct=False, case=HOSTILE)
    cli("diagnose", "--failed")
    cli("report")
    cli("report", "--out", "report.md")
    html, markdown = (Path(name).read_text(encoding="utf-8") for name in ("report.html", "report.md"))
    for page in (html, MarkdownIt().enable("table").render(markdown)):
        assert not tags_in(page) & {"script", "img", "a", "link", "iframe"}
        assert "&lt;script&gt;alert(1)" in page and "\x1b" not in page


def test_a_patch_that_was_tried(cli):
    Path("wider.toml").write_text('[[setting]]\nname = "Notes(top_k=)"\nvalue = 3\n', encoding="utf-8")
    data = dataset(person("ada", "city", "sister", "allergy"))
    cli("eval", data, *FUNCTION)
    cli("eval", data, *FUNCTION, "--patch", "wider.toml")
    (patch,) = cli("report", "--experiment", "baseline", "--out", "report.md", "--json").rows[0]["patches"]
    assert (patch["experiment"], patch["lines"], patch["gain"]["total"]) == ("wider", ["Notes(top_k=3)"], 3)
    assert (patch["gain"]["fixed"], patch["gain"]["broken"]) == (["ada/sister"], [])
    assert "Fixed 1 and broke 0 of 3 questions, too few" in Path("report.md").read_text(encoding="utf-8")


def test_bad_input(recorded, cli):
    remember("ada", "Hello.")
    assert "No diagnosis is stored" in cli("report", code=2).err
    assert "end its name in .html" in cli("report", "--out", "report.pdf", code=2).err
    assert "set MEMTRACE_MODEL" in cli("report", "--summary", code=2).err


def test_intervals_against_values_worked_by_hand():
    assert str(share(8, 10)) == "80.0% (8/10; 49.0 to 94.3)"
    assert (share(0, 10).low, share(10, 10).high) == (0, 100)
    # 15 fixed and 5 broken of 98: 10/100 ± 1.96 * sqrt(21 - 100/100) / 100.
    before = {str(case): case >= 15 for case in range(98)}
    after = {str(case): not 15 <= case < 20 for case in range(98)}
    assert str(gain(before, after)) == "+10.2 points (+1.2 to +18.8; fixed 15, broke 5 of 98)"
