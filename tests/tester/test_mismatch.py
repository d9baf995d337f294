import ml_dtypes
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from ortc.tester.mismatch import find_mismatches
from ortc.tester.tolerances import Tolerance


def mismatches(actual, expected, **tolerance):
    return list(find_mismatches("y", actual, expected, Tolerance(**tolerance)))


@pytest.mark.parametrize(
    ("actual", "expected", "passes"),
    [
        (np.float32([100.1, 0.0009]), np.float32([100, 0]), True),
        (np.float32([100.2]), np.float32([100]), False),
        (np.float32([np.nan, np.inf]), np.float32([np.nan, np.inf]), True),
        (np.float32([np.nan]), np.float32([0]), False),
        (np.float32([1]), np.float32([np.inf]), False),
        (np.float32([-np.inf]), np.float32([np.inf]), False),
        (np.float16([0.0005, -0.0]), np.float16([0, 0]), True),
        (np.array([0.0005], ml_dtypes.bfloat16), np.zeros(1, ml_dtypes.bfloat16), True),
        (np.int64([2**62 + 1]), np.int64([2**62]), False),
        (np.array(["a"], object), np.array(["b"], object), False),
        (np.float32([1]), np.float64([1]), False),
        (np.float32([1]), np.float32([[1]]), False),
        (np.float32([]), np.float32([]), True),
        ([np.array(1.0)], [np.array(1.0), np.array(1.0)], False),
        ([{"a": 0.5}], [{"a": 0.5001}], True),
        ([{"a": 0.5}], [{"b": 0.5}], False),
        (None, None, True),
        (None, np.array(1.0), False),
    ],
)
def test_what_passes(actual, expected, passes):
    found = mismatches(actual, expected)
    assert (not found) == passes
    assert all(str(mismatch).startswith("'y") for mismatch in found)


def test_the_worst_value_is_the_furthest_past_its_tolerance():
    (mismatch,) = mismatches(np.float32([[10005, 1], [2, 0.1]]), np.float32([[10000, 1], [1, 0]]))
    assert (mismatch.index, mismatch.actual, mismatch.expected) == ((1, 0), 2, 1)
    assert (mismatch.differing, mismatch.size) == (2, 4)


@given(st.lists(st.tuples(st.floats(-1e6, 1e6), st.floats(-1e6, 1e6)), min_size=1))
def test_the_suggested_tolerances_pass_and_are_tight(pairs):
    actual, expected = np.float32(pairs).T
    for mismatch in mismatches(actual, expected):
        assert not mismatches(actual, expected, atol=mismatch.passing_atol)
        assert mismatches(actual, expected, atol=mismatch.passing_atol * 0.85)
        if mismatch.passing_rtol:
            assert not mismatches(actual, expected, rtol=mismatch.passing_rtol)
