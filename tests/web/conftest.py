import pytest

from perceptide.web.server import serve
from tests.web.serving import Rig


@pytest.fixture
def rig():
    return Rig()


@pytest.fixture
def url(rig):
    with serve(rig.monitor, "127.0.0.1", 0, None) as url:
        yield url
