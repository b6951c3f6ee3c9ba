import math

import pytest
from hypothesis import given
from hypothesis import strategies as st

from perceptide.model.arithmetic import exp, log

pytestmark = pytest.mark.no_jit


@given(st.floats(1e-300, 1e300) | st.floats(0.5, 2))
def test_log_agrees_with_the_system(x):
    assert log(x) == pytest.approx(math.log(x), rel=1e-11, abs=1e-11)


@given(st.floats(-80, 80))
def test_exp_agrees_with_the_system(x):
    assert exp(x) == pytest.approx(math.exp(x), rel=2e-11, abs=0)


def test_no_evidence_is_exactly_none():
    assert (log(1.0), exp(0.0)) == (0, 1)


def test_exp_clips_rather_than_overflows():
    assert (exp(-math.inf), exp(1e9)) == (exp(-80.0), exp(80.0))
