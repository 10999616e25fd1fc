"""Diagnoses and findings, posted under their answers."""

from base64 import b64decode
from xml.etree import ElementTree

import pytest
from markdown_it import MarkdownIt

import memtrace_plugin as memtrace
from memtrace_plugin.attribution.batches import save
from memtrace_studio import notes, publish
from memtrace_studio.client import Message, Run, Studio
from tests.studio import app
from tests.studio.hostile import HOSTILE

PARSER = MarkdownIt("commonmark").enable(["table", "strikethrough"])


def reply_to(studio, run, number):
    return [message["content"] for message in studio.chat(run)[number]["messages"]]


def row(span):
    return span["attributes"]["agentscope"]["function"]["name"]


def drawing(block):
    return ElementTree.fromstring(b64decode(block["source"]["data"]))


def test_diagnose_posts_into_the_wrong_answers_own_reply(studio, play, cli):
    play(app.ada)
    registered = list(studio.registrations)
    (found,) = cli("diagnose", "answer-city", "--expected", "Berlin", "--json").rows
    answer, (verdict, picture, details) = reply_to(studio, "march", 1)
    assert answer == "You live in Paris."
    shown = PARSER.render(verdict["text"]) + PARSER.render(details["text"])
    for part in (
        "<strong>MemTrace: An update lost the fact</strong><br />",
        f"{found['confidence']:.0%} confidence",
        "Said (5 Jan 2026) → Extracted → Stored → <strong>✕ Lost in an update</strong> (merge, 2 Feb 2026)",
        f"<strong>Before:</strong> {app.MEMORIES['home']}<br />",
        "<strong>After:</strong> Ada takes the tram to work",
        "<strong>What to change:</strong>",
    ):
        assert part in shown
    assert "Lost in an update" in list(drawing(picture).itertext())
    assert (len(studio.chat("march")), studio.registrations) == (4, registered)


def test_posting_again_replaces_the_note_and_moves_the_mark(studio, diagnosed, read_trace):
    first = diagnosed["answer-city"]
    publish.publish(read_trace(), [first], [])
    assert row(studio.span("update-tram")) == "✕ An update lost the fact · merge"
    assert row(studio.span("turn-tram")) == "✕ fault inside · reply"
    assert studio.span("update-tram")["status"]["code"] == 2

    blame = {"error_type": "response", "operation": "generate-city"}
    second = first.model_copy(update={**blame, "paths": (), "faults": (first.faults[0].model_copy(update=blame),)})
    save(read_trace().store, [second])
    publish.publish(read_trace(), [second], [])
    _, (text, _) = reply_to(studio, "march", 1)
    assert "The model had the fact" in text["text"]
    assert (row(studio.span("update-tram")), row(studio.span("turn-tram"))) == ("merge", "reply")
    (verdict,) = [span for span in studio.spans_of("march") if span["name"] == "diagnosis"]
    assert (row(verdict), verdict["parentSpanId"]) == ("✕ The model had the fact, and did not use it", "")
    assert verdict["links"][0]["spanId"] == studio.span("generate-city")["spanId"]


def test_one_answers_diagnosis_leaves_anothers_mark(studio, diagnosed, read_trace):
    passing_through = diagnosed["answer-food"].model_copy(update={"paths": diagnosed["answer-city"].paths})
    publish.publish(read_trace(), [passing_through], [])
    assert row(studio.span("update-tram")).startswith("✕")


def test_a_finding_follows_the_diagnosis_and_leaves_its_marks(studio, diagnosed, read_trace, cli):
    blame = {"operation": "search-name"}
    found = diagnosed["answer-name"]
    found = found.model_copy(update={**blame, "faults": (found.faults[0].model_copy(update=blame),)})
    save(read_trace().store, [found])
    cli("check", code=1)
    assert row(studio.span("turn-name")) == "✕ fault inside · reply"
    publish.publish(read_trace(), [found], [])
    (run,) = studio.runs
    assert [note[0]["text"].partition(":")[0] for note in reply_to(studio, run, 1)[1:]] == [
        "**MemTrace",
        "**MemTrace check",
    ]


def test_an_imported_case_gets_a_run_of_its_own(stand_in, patient, cli, monkeypatch, play, tmp_path):
    def story():
        with memtrace.context(scope="ada", experiment="baseline"):
            app.answer("city", memtrace.variable("message", "Which city do I live in?"), "Paris", {})

    play(story)
    (tmp_path / "trace.jsonl").write_text(cli("export").out, encoding="utf-8")
    monkeypatch.setenv("MEMTRACE_STORE", str(tmp_path / "other" / "trace.db"))
    monkeypatch.setenv("MEMTRACE_STUDIO", stand_in.url)
    cli("import", "trace.jsonl")
    for _ in range(2):
        cli("diagnose", "last", "--expected", "Berlin")
    ((run, status),) = stand_in.registrations
    assert (stand_in.runs[run]["project"], stand_in.runs[run]["name"], status) == ("baseline", "ada", "done")
    assert reply_to(stand_in, run, 0) == ["Which city do I live in?"]
    assert len(reply_to(stand_in, run, 1)) == 2
    assert stand_in.span("search-city")["conversationId"] == run


@pytest.mark.parametrize("timestamp", ["2026-03-09 18:00:01.250", "2026-03-09T18:00:01", "2026-03-09T18:00:01.250Z"])
def test_the_note_follows_the_hosts_own_message_after_a_reload(studio, play, cli, timestamp):
    host = Studio(studio.url)
    host.register(Run("theirs", "their project", "their name", "2026-03-09 18:00:00"), "running")
    host.push("theirs", Message("m", "their-reply", "Friday", "assistant", "You live in Paris.", timestamp))
    play(app.ada, studio_run="theirs", studio_reply="their-reply")
    cli("diagnose", "answer-city", "--expected", "Berlin")
    assert len(studio.chat("theirs")) == 1
    answer, note = reply_to(studio, "theirs", 0)
    assert (answer, note[0]["text"][:10]) == ("You live in Paris.", "**MemTrace")
    assert [status for run, status in studio.registrations if run == "theirs"] == ["running"]


def test_check_posts_each_error_under_its_answer_and_only_that_persons_text(studio, play, cli):
    def story():
        for day, user in enumerate(("ada", "bob"), start=1):
            with app.turn(user, f"I am {user}.", scope=user, session=user, time=f"2026-01-0{day}") as said:
                app.answer(user, said, "Hello.", {})
                with memtrace.operation("extract", name="extract facts", inputs=[said]) as extraction:
                    extraction.fail("TimeoutError: the model timed out")

    play(story)
    for _ in range(2):
        cli("check", code=1)
    (_, (earlier,)), (_, (latest,)) = reply_to(studio, "ada", 1), reply_to(studio, "bob", 1)
    assert "the model timed out" in latest["text"]
    assert "one of 2 times" in earlier["text"]
    assert "bob" not in earlier["text"]


def test_hostile_text_stays_text_in_the_note_and_its_picture(diagnosed):
    found = diagnosed["answer-name"]
    fault = found.faults[0].model_copy(update={"explanation": HOSTILE, "advice": HOSTILE})
    paths = [path.model_copy(update={"fact": HOSTILE}) for path in (*found.paths[:1], *found.paths[:1])]
    paths[0] = paths[0].model_copy(update={"said": paths[0].said.model_copy(update={"text": f"\ufffe\x08{HOSTILE}"})})
    verdict, picture, details = notes.of_diagnosis(
        found.model_copy(update={"faults": (fault,), "gaps": (HOSTILE,), "paths": paths})
    )
    blocks = PARSER.parse(verdict["text"]) + PARSER.parse(details["text"])
    kinds = {token.type.partition("_")[0] for block in blocks for token in (block, *(block.children or ()))}
    assert kinds <= {"em", "paragraph", "blockquote", "inline", "text", "strong", "code", "hardbreak"}
    tags = {element.tag.partition("}")[2] for element in drawing(picture).iter()}
    assert tags == {"svg", "rect", "g", "path", "circle", "text"}
    assert "<img" in "".join(drawing(picture).itertext())


@pytest.mark.parametrize("address", ["down", "1"])
def test_without_studio_the_diagnosis_is_still_printed_and_stored(play, cli, monkeypatch, caplog, down, address):
    play(app.ada)
    monkeypatch.setenv("MEMTRACE_STUDIO", down if address == "down" else address)
    assert "update-tram" in cli("diagnose", "answer-city", "--expected", "Berlin").out
    (warning,) = caplog.messages
    assert "not posted to AgentScope Studio" in warning
    assert any(row["type"] == "diagnosis" for row in cli("export").rows)
