import socket

import pytest

from tests.studio.stand_in import StandIn, serving


@pytest.fixture
def stand_in():
    studio = StandIn()
    with serving(studio) as studio.url:
        yield studio


@pytest.fixture
def down():
    """The address of a port that we hold and do not listen on."""
    with socket.socket() as held:
        held.bind(("127.0.0.1", 0))
        yield f"http://127.0.0.1:{held.getsockname()[1]}"
