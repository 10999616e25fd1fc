import shutil
import socket
from pathlib import Path

import pytest

from memtrace_plugin.attribution.batches import diagnose_all
from memtrace_plugin.attribution.diagnosis import Case
from memtrace_plugin.recording import activation
from memtrace_plugin.store.opening import open_store
from memtrace_studio import feed, publish, relay
from tests.studio import app
from tests.studio.stand_in import StandIn, serving

EXPECTED = {"answer-city": "Berlin", "answer-food": "peanuts", "answer-name": f"Whiskers {app.HOSTILE}"}


@pytest.fixture
def stand_in():
    studio = StandIn()
    with serving(studio) as studio.url:
        yield studio


@pytest.fixture
def patient(monkeypatch):
    """A busy machine is not a slow server."""
    for module, name in ((relay, "EXIT_PATIENCE"), (feed, "_TIMEOUT"), (publish, "_TIMEOUT")):
        monkeypatch.setattr(module, name, 60)


@pytest.fixture
def studio(stand_in, patient, monkeypatch):
    """The stand-in, named in MEMTRACE_STUDIO."""
    monkeypatch.setenv("MEMTRACE_STUDIO", stand_in.url)
    return stand_in


@pytest.fixture
def down():
    """The address of a port that we hold and do not listen on."""
    with socket.socket() as held:
        held.bind(("127.0.0.1", 0))
        yield f"http://127.0.0.1:{held.getsockname()[1]}"


@pytest.fixture
def play():
    """`play(story)` records it from start to exit, so that the listeners have sent everything."""

    def run(story=app.play, **arguments):
        activation.enable()
        story(**arguments)
        activation.disable()

    return run


@pytest.fixture(scope="session")
def _diagnosed_store(tmp_path_factory):
    path = tmp_path_factory.mktemp("diagnosed") / "store" / "trace.db"
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("MEMTRACE_STORE", str(path))
        activation.enable()
        app.play()
        activation.disable()
    with open_store(path) as store:
        return path, {
            found.answer: found
            for found in diagnose_all(store, [Case(answer=name, expected=text) for name, text in EXPECTED.items()])
        }


@pytest.fixture
def diagnosed(_diagnosed_store, store_path: Path):
    """The test's store holds the app's story, with its three wrong answers diagnosed. Gives those diagnoses."""
    path, diagnoses = _diagnosed_store
    shutil.copytree(path.parent, store_path.parent)
    return diagnoses
