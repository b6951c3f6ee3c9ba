from random import Random

import pytest

from tests.fuzz.targets import TARGETS


@pytest.mark.parametrize("name", TARGETS)
def test_damaged_input_is_read_or_refused_and_never_crashes(name):
    got_through = {TARGETS[name](Random(seed)) for seed in range(200)}
    assert got_through == {True, False}
