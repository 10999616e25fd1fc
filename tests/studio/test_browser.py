"""The viewer and the panel in Chromium, served by the real commands."""

import json
import os
import re
import subprocess
import sys
from contextlib import ExitStack
from urllib.parse import urlsplit

import pytest
from playwright.sync_api import expect

from memtrace_studio.guard import Guard
from memtrace_studio.viewer.app import create_viewer
from tests.studio import app
from tests.studio.browser import CHROMIUM, chromium
from tests.studio.stand_in import serving

pytestmark = [pytest.mark.slow, pytest.mark.skipif(not CHROMIUM, reason="no Chromium in CHROMIUM or PATH")]

PATIENCE = 120_000
GRAPH = "document.querySelector('#graph')._cyreg.cy"
expect.set_options(timeout=PATIENCE)


@pytest.fixture(scope="module")
def browser():
    with chromium() as launched:
        yield launched


@pytest.fixture
def page(browser):
    """Whatever a test does, no script may fail, and nothing may be fetched from elsewhere or for hostile text."""
    problems, asked = [], []
    with browser.new_context(viewport={"width": 1280, "height": 800}) as context:
        context.set_default_timeout(PATIENCE)
        opened = context.new_page()
        opened.on("pageerror", problems.append)
        opened.on("console", lambda line: "Content Security Policy" in line.text and problems.append(line.text))
        opened.on("request", lambda request: asked.append(urlsplit(request.url)))
        yield opened
    assert problems == []
    assert len({address.netloc for address in asked}) == 1
    assert "/alive" not in {address.path for address in asked}


@pytest.fixture
def command():
    """`command("ui")` starts the real command on a free port, and gives its address."""
    with ExitStack() as stack:

        def start(*arguments):
            line = [sys.executable, "-m", "memtrace_plugin", *arguments, "--port", "0"]
            server = stack.enter_context(subprocess.Popen(line, stdout=subprocess.PIPE, encoding="utf-8"))
            stack.callback(server.terminate)
            return re.search(r"http://127\.0\.0\.1:\d+", server.stdout.readline())[0]

        yield start


@pytest.fixture
def viewer(diagnosed, store_path):
    with serving(Guard(create_viewer(str(store_path)))) as url:
        yield url


def test_mark_an_answer_wrong_read_the_cause_and_accept_it_by_keyboard(page, play, command, monkeypatch):
    play(app.ada)
    monkeypatch.setenv("MEMTRACE_UI_TOKEN", "a-token-for-this-test")
    address = command("ui")
    assert page.goto(address).status == 401
    page.goto(f"{address}/?token={os.environ['MEMTRACE_UI_TOKEN']}")
    with page.expect_navigation():
        for key in ("j", "j", "Enter"):
            page.keyboard.press(key)
    expect(page.locator("h1")).to_have_text("Is this answer wrong?")
    page.keyboard.type("eBerlin\n")
    expect(page.locator("h1")).to_have_text("An update lost the fact")
    page.wait_for_load_state()

    stages = page.locator(".stage")
    assert stages.locator("strong").all_inner_texts() == ["Said", "Extracted", "Stored", "Lost in an update", "Answer"]
    boxes = [stage.bounding_box() for stage in stages.all()]
    assert [box["x"] for box in boxes] == sorted(box["x"] for box in boxes)
    assert len({box["y"] for box in boxes}) == 1
    for part in (".stage.lost", ".advice"):
        expect(page.locator(part)).to_be_in_viewport(ratio=1)
    expect(page.locator("#inspector del")).to_have_text("lives in Berlin and cycles")

    page.keyboard.press("ArrowLeft")
    expect(page.locator("#inspector h2")).to_have_text("insert")
    page.reload()
    expect(page.locator("#inspector h2")).to_have_text("insert")
    with page.expect_navigation():
        page.keyboard.press("a")
    expect(page.locator("#label")).to_contain_text("Accepted")
    page.keyboard.press("4")
    with page.expect_download() as download:
        page.get_by_text("Export as cases").click()
    assert json.loads(download.value.path().read_text(encoding="utf-8"))["operation"] == "update-tram"


def test_the_graph_shows_the_fault_and_expands_on_demand(page, viewer):
    page.goto(f"{viewer}/graph?id=answer-food")
    assert page.evaluate(f"{GRAPH}.nodes('.lost').map((node) => node.id())") == ["o:search-food"]
    assert page.evaluate(f"{GRAPH}.edges('.broken').map((edge) => edge.source().id())") == ["v:memory-allergy"]
    thai = page.locator("#nodes").get_by_text(f"Memory: {app.MEMORIES['thai']}")
    expect(thai).to_have_count(0)
    page.locator("#nodes").get_by_text("Retrieve: search").click()
    page.keyboard.press("x")
    expect(thai).to_have_count(1)
    assert page.evaluate(f"{GRAPH}.getElementById('v:memory-thai').outgoers('node')[0].id()") == "o:search-food"


def test_the_theme_follows_the_system_until_one_is_chosen(page, viewer):
    def is_dark():
        return int(re.search(r"\d+", page.evaluate("getComputedStyle(document.body).backgroundColor"))[0]) < 128

    page.emulate_media(color_scheme="dark")
    page.goto(viewer)
    assert is_dark()
    page.keyboard.press("t")
    page.reload()
    assert not is_dark()


def test_hostile_text_stays_text_in_every_view(page, viewer):
    page.goto(f"{viewer}/answer?id=answer-name")
    page.get_by_text("Correct it").click()
    page.get_by_label("Note").fill(app.HOSTILE)
    page.get_by_text("Save the correction").click()
    expect(page.locator("#label [role=status]")).to_contain_text("<script>")
    for view in (
        "",
        "?q=<img src=/alive>",
        "answer?id=answer-name",
        "answer?id=answer-name&variable=answer-name",
        "answer?id=answer-name&variable=said-cat",
        "answer?id=<img src=/alive>",
        "step?id=search-name",
        "step?id=generate-name",
        "step?id=extract-failed",
        "variable?id=memory-cat",
        "history?id=memory-cat",
        "impact?id=said-cat",
        "graph?id=answer-name",
        "search?q=whiskers",
        "findings",
        "labels",
    ):
        page.goto(f"{viewer}/{view}")
        expect(page.locator("main")).to_contain_text("<img src=")
        assert page.locator("main :is(img, script, [onerror], [onfocus], [href='/alive'])").count() == 0, view
        assert page.title().endswith("· MemTrace")
        assert page.evaluate("document.documentElement.scrollWidth") <= 1280, view


def test_the_panel_follows_the_run_and_the_reply_and_can_be_closed(page, studio, play, cli, command):
    play()
    cli("diagnose", "answer-city", "--expected", "Berlin")
    page.goto(f"{command('studio')}/projects/any/runs/march")
    dock, viewer = page.locator("#dock"), page.frame_locator("#viewer")
    expect(viewer.locator("h1")).to_have_text("An update lost the fact")
    assert dock.bounding_box() == {"x": 880, "y": 0, "width": 400, "height": 800}
    expect(viewer.locator(".stage.lost")).to_be_in_viewport(ratio=1)
    assert viewer.locator("html").evaluate("(root) => root.scrollWidth") <= 400

    # The stand-in's bubbles come over the relayed websocket.
    page.locator(".reply", has_text="Which food am I allergic to?").click(position={"x": 5, "y": 5})
    viewer.get_by_placeholder("What should it have said?").and_(viewer.locator(":visible")).fill("peanuts")
    viewer.get_by_role("button", name="Diagnose").click()
    expect(viewer.locator(".ranking .missed")).to_contain_text("peanuts")
    assert len(studio.chat("march")[3]["messages"]) == 2

    page.evaluate("selectRun('january')")
    expect(viewer.locator("h1")).to_have_text("No traced answers in this run")
    page.evaluate("(run) => selectRun(run)", next(run for run in studio.runs if run.startswith("memtrace-")))
    expect(viewer.locator(".entry")).to_contain_text("<script>")

    page.get_by_label("Close MemTrace").click()
    page.reload()
    expect(page.locator("#open")).to_be_visible()
    expect(dock).to_be_hidden()
    page.locator("#open").click()
    expect(viewer.locator(".entry")).to_be_visible()
    page.evaluate("history.pushState(null, '', '/overview')")
    expect(dock).to_be_hidden()
