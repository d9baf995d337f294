import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import ortc

from support.kernels import FEATURES, only

pytestmark = pytest.mark.usefixtures("kernel")


@pytest.fixture(scope="module", params=["scalar", *FEATURES])
def kernel(request):
    with only(FEATURES.get(request.param, 0)):
        yield


@st.composite
def formats(draw):
    channels = draw(st.sampled_from([1, 3, 4]))
    batch = draw(st.sampled_from([(), (1,), (2,)]))
    shape = (*batch, draw(st.integers(0, 5)), draw(st.integers(0, 70)), channels)
    mean = draw(st.lists(st.floats(-256, 256, width=32), min_size=channels, max_size=channels))
    std = draw(st.lists(st.floats(0.25, 256, width=32), min_size=channels, max_size=channels))
    random = np.random.default_rng(draw(st.integers(0, 2**32)))
    return random, shape, draw(st.booleans()), np.float32(mean), np.float32(std)


def swapped(pixels, swap):
    return (
        pixels[..., [2, 1, 0, 3][: pixels.shape[-1]]] if swap and pixels.shape[-1] > 1 else pixels
    )


@given(formats())
def test_to_planes_is_numpys_arithmetic(case):
    random, shape, swap, mean, std = case
    pixels = random.integers(0, 256, shape, np.uint8)
    planes = ortc.hwc_to_chw(pixels, swap, mean, std)
    expected = np.moveaxis((swapped(pixels, swap) - mean) * (1 / std), -1, -3)
    np.testing.assert_array_equal(planes, expected, strict=True)
    np.testing.assert_array_equal(ortc.chw_to_hwc(planes, swap, mean, std), pixels)


@given(formats())
def test_to_pixels_is_numpys_arithmetic(case):
    random, shape, swap, mean, std = case
    values = ((random.uniform(-100, 400, shape) - mean) / std).astype(np.float32)
    pixels = ortc.chw_to_hwc(np.moveaxis(values, -1, -3), swap, mean, std)
    expected = swapped((values * std + mean).round().clip(0, 255).astype(np.uint8), swap)
    np.testing.assert_array_equal(pixels, expected, strict=True)


def test_rounds_to_even_clamps_and_makes_nan_zero():
    values = [0.5, 1.5, 2.5, 254.5, 255.5, 300, -3, np.nan, np.inf, -np.inf, 3e38, -3e38]
    pixels = ortc.chw_to_hwc(np.float32([[values * 4]]))
    assert pixels.ravel().tolist() == [0, 2, 2, 254, 255, 255, 0, 0, 255, 0, 255, 0] * 4


VIEWS = [
    np.s_[2:9, 3:30],
    np.s_[::2, ::3],
    np.s_[::-1],
    np.s_[:, ::-1],
    np.s_[..., :3],
    np.s_[..., ::-1],
]


@pytest.mark.parametrize("view", VIEWS, ids=str)
def test_strided_views_are_read_and_written_in_place(view):
    pixels = np.random.default_rng(0).integers(1, 256, (12, 40, 4), np.uint8)[view]
    planes = ortc.hwc_to_chw(pixels)
    np.testing.assert_array_equal(planes, pixels.transpose(2, 0, 1))
    canvas = np.zeros((12, 40, 4), np.uint8)
    target = canvas[view]
    assert ortc.chw_to_hwc(planes, out=target) is target
    np.testing.assert_array_equal(target, pixels)
    assert np.count_nonzero(canvas) == pixels.size


def test_a_strided_out_gets_the_planes():
    pixels = np.arange(60, dtype=np.uint8).reshape(4, 5, 3)
    interleaved = np.zeros((4, 5, 3), np.float32)
    ortc.hwc_to_chw(pixels, out=interleaved.transpose(2, 0, 1))
    np.testing.assert_array_equal(interleaved, pixels)


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ({"pixels": np.zeros((2, 2, 3))}, "must be uint8, got float64"),
        ({"pixels": np.zeros((2, 2, 2), np.uint8)}, "1, 3 or 4 channels"),
        ({"std": 0}, "not 0"),
        ({"mean": np.nan}, "finite"),
        ({"mean": [1, 2]}, "1 or 3 numbers"),
        ({"out": np.zeros((3, 2, 1), np.float32)}, r"out must be float32 \(3, 2, 2\)"),
        ({"out": np.broadcast_to(np.float32(0), (3, 2, 2))}, "writable"),
    ],
)
def test_bad_arguments_are_named(arguments, cause):
    with pytest.raises(ortc.InvalidArgument, match=cause):
        ortc.hwc_to_chw(**{"pixels": np.zeros((2, 2, 3), np.uint8), **arguments})
