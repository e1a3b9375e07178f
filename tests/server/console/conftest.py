import pytest

from keepsight import Client
from tests import panning


@pytest.fixture
def session(server):
    """A camera that has sent one frame, and has no targets."""
    with Client(server.address) as client, client.session("eco-hc") as session:
        session.update(panning.frame(0))
        yield session
