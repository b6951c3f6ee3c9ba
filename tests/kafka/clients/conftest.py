from contextlib import ExitStack, closing

import pytest

from perceptide.kafka.clients.connect import connect
from perceptide.kafka.clients.connection import Connection


@pytest.fixture
def clients(client, brokers):
    return connect(Connection(brokers, client))


@pytest.fixture
def using():
    """Closes what it is given when the test ends."""
    with ExitStack() as stack:
        yield lambda opened: stack.enter_context(closing(opened))
