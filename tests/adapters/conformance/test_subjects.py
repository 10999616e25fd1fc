from dataclasses import replace
from pathlib import Path

import pytest

from memtrace_adapters.conformance import CHECKS, Subject, play
from tests.adapters.conformance import models

pytestmark = pytest.mark.slow

APPS = Path(__file__).parent / "apps"

# By name: the environment, if not the main one, and the subject.
SUBJECTS = {
    "openai": (None, Subject(APPS / "plain_chat.py", {"lose": ("update", "openai.history")}, fails="chat")),
    "mem0-1": (
        "version-one",
        Subject(
            APPS / "mem0_v1.py",
            {
                "omit": ("extraction", "mem0.extract_facts"),
                "fail": ("extraction", "mem0.extract_facts"),
                "lose": ("deletion", "mem0.delete"),
                "miss": ("retrieval", "mem0.search"),
            },
            models.mem0_v1,
        ),
    ),
}


@pytest.fixture(scope="module", params=SUBJECTS)
def played(request, host_python, tmp_path_factory):
    environment, subject = SUBJECTS[request.param]
    subject = replace(subject, python=host_python(environment)) if environment else subject
    return play(subject, tmp_path_factory.mktemp(request.param))


@pytest.mark.parametrize("check", CHECKS)
def test_conforms(played, check):
    check(played)
