"""Tiles, against one run on the whole picture."""

import numpy as np
import onnx
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from ortc.style import Styler

from support import data
from support.networks import blur, chain, noise, photo, plain_run, restyle, weights

BYTES = {"value_range": (0, 255), "output_range": (0, 255)}
CONSTANTS = {
    "w3": blur(3) + weights(w=(3, 3, 3, 3))["w"] / 4,
    "w4": blur(4) * 4,
    "twice": np.float32([1, 1, 2, 2]),
    "half": np.float32([1, 1, 0.5, 0.5]),
    "two": [0, 0, 2, 2] * 2,
    "ones": [1, 1],
    "minus": [-1, -1],
    "axes": [2, 3],
}
# Each keeps the size of a picture whose sides are multiples of 6.
BLOCKS = [
    ["Conv<pads = [1, 1, 1, 1]>(@, w3)"],
    ["Conv<pads = [2, 0, 0, 2]>(@, w3)"],
    ["Conv<pads = [3, 2, 3, 2], dilations = [3, 2]>(@, w3)"],
    ['Pad<mode = "reflect">(@, two)', "Conv(@, w3)", "Slice(@, ones, minus, axes)"],
    ["Slice(@, ones, minus, axes)", "Pad(@, two)", "Conv(@, w3)"],
    ["MaxPool<kernel_shape = [2, 2], strides = [2, 2]>(@)", 'Resize(@, "", twice)'],
    ['Resize<mode = "linear">(@, "", half)', 'Resize<mode = "cubic">(@, "", twice)'],
    [
        'Conv<auto_pad = "SAME_UPPER", strides = [2, 2]>(@, w3)',
        "ConvTranspose<strides = [2, 2], pads = [1, 1, 1, 1]>(@, w4)",
    ],
    ["SpaceToDepth<blocksize = 3>(@)", 'DepthToSpace<blocksize = 3, mode = "CRD">(@)'],
    ["Transpose<perm = [0, 2, 3, 1]>(@)", "Relu(@)", "Transpose<perm = [0, 3, 1, 2]>(@)"],
    ["Mean(@, x)"],
]


def in_tiles(source, picture, **options):
    """The result, and the number of tiles."""
    reports = []
    styled = restyle(source, picture, lambda *report: reports.append(report), **BYTES | options)
    total = len(reports) - 1
    assert reports == [(done, total) for done in range(total + 1)]
    return styled, total


@settings(max_examples=30)
@given(
    blocks=st.lists(st.sampled_from(BLOCKS), min_size=1, max_size=3),
    upscales=st.booleans(),
    size=st.tuples(st.integers(2, 20), st.integers(20, 26)),
    tile=st.integers(16, 40),
    exported=st.sampled_from(["H, W", "48, 60"]),
)
def test_tiles_of_a_local_network_give_the_whole_run(blocks, upscales, size, tile, exported):
    steps = [step for block in blocks for step in block] + upscales * ['Resize(@, "", twice)']
    picture = noise(6 * size[0], 6 * size[1])
    source = chain(*steps, shape=f"1, 3, {exported}", **CONSTANTS)
    styled, tiles = in_tiles(source, picture, tile=tile)
    assert tiles > 1
    if size[0] >= 12:  # a smaller picture may be padded
        assert abs(styled - plain_run(chain(*steps, **CONSTANTS), picture)).max() <= 1
    assert abs(styled.astype(int) - in_tiles(source, picture, tile="off")[0]).max() <= 1


def test_a_large_picture_is_tiled_at_full_size_by_default(caplog):
    source, picture = chain("Conv<pads = [1, 1, 1, 1]>(x, w3)", **CONSTANTS), noise(301, 2500)
    styled, tiles = in_tiles(source, picture)
    assert tiles > 1
    assert abs(styled - plain_run(source, picture)).max() <= 1
    assert not caplog.messages


def pixel_shuffler(height, width, order="0, 1, 4, 3, 5, 2"):
    """An upscaler with its size in two Reshapes. No single operator has this order of channels."""
    return chain(
        "Conv<pads = [2, 2, 2, 2]>(x, w)",
        "Reshape(@, blocks)",
        f"Transpose<perm = [{order}]>(@)",
        "Reshape(@, large)",
        shape=f"1, 3, {height}, {width}",
        w=blur(5).repeat(4, 0) + weights(w=(12, 3, 5, 5))["w"] / 8,
        blocks=[-1, 3, 2, 2, height, width],
        large=[-1, 3, 2 * height, 2 * width],
    )


def test_pytorchs_pixel_shuffle_is_freed():
    picture, order = noise(13, 70), "0, 1, 4, 2, 5, 3"
    styled, tiles = in_tiles(pixel_shuffler(32, 40, order), picture)
    assert tiles == 1
    assert abs(styled - plain_run(pixel_shuffler(13, 70, order), picture)).max() <= 1


@pytest.mark.parametrize("width", [96, 99, 101])
def test_a_network_that_pads_to_a_multiple_pads_its_tiles_alike(width):
    source = chain(
        "Shape(x)",
        "Neg(@)",
        "Mod(@, multiples)",
        "Concat<axis = 0>(none, @)",
        "Pad(x, @)",
        *["Conv<pads = [1, 1, 1, 1]>(@, w3)"] * 2,
        "Slice(@, none, v1)",
        multiples=[1, 1, 8, 8],
        none=[0] * 4,
        **CONSTANTS,
    )
    styled, tiles = in_tiles(source, noise(72, width), tile=30)
    assert tiles > 4
    assert abs(styled - plain_run(source, noise(72, width))).max() <= 1


@pytest.mark.parametrize("size", [(32, 40), (33, 41), (101, 75)])
def test_a_model_that_is_bound_to_one_size_is_tiled(size, caplog):
    picture = noise(*size)
    styled, _ = in_tiles(pixel_shuffler(32, 40), picture)
    assert abs(styled - plain_run(pixel_shuffler(*size), picture)).max() <= 1
    assert not caplog.messages


def test_without_tiles_a_bound_model_gets_a_resized_picture(caplog):
    styled, tiles = in_tiles(pixel_shuffler(32, 40), noise(70, 70), tile="off")
    assert (styled.shape, tiles) == ((140, 140, 3), 1)
    assert "fixed at 40x32" in caplog.text


@pytest.mark.parametrize("tile", [None, 24, "off"])
@pytest.mark.parametrize("shape", ["H, W", "40, 40"])
@pytest.mark.parametrize("size", [(1, 1), (40, 40), (61, 83)])
def test_a_border_that_the_model_trims_is_mirrored_first(size, shape, tile):
    steps = "Conv(x, w)", 'Resize(@, "", twice)'
    source, picture = chain(*steps, shape=f"1, 3, {shape}", w=blur(7), **CONSTANTS), noise(*size)
    mirrored = np.pad(picture, ((3, 3), (3, 3), (0, 0)), "symmetric")
    expected = plain_run(chain(*steps, w=blur(7), **CONSTANTS), mirrored)
    assert abs(in_tiles(source, picture, tile=tile)[0] - expected).max() <= 1


@pytest.mark.parametrize(("start", "end"), [(0, -5), (5, 999), (1, -4), (3, 61)])
@pytest.mark.parametrize("bound", [False, True])
def test_a_trimmed_result_stays_in_place(start, end, bound):
    source = chain(
        "Reshape(x, same)" if bound else "Identity(x)",
        'Resize(@, "", twice)',
        "Slice(@, starts, ends, axes)",
        shape="1, 3, 32, 32",
        same=[1, 3, 32, 32],
        starts=[start] * 2,
        ends=[end] * 2,
        **CONSTANTS,
    )
    picture = noise(50, 77)
    np.testing.assert_array_equal(in_tiles(source, picture)[0], picture.repeat(2, 0).repeat(2, 1))


WHOLE_PICTURE = {
    "instance norm": ["InstanceNormalization(x, gain, mid)"],
    "batch norm in training": ["BatchNormalization<training_mode = 1>(x, gain, mid, mid, gain)"],
    "global pool": ["GlobalAveragePool(x)", "Sub(x, @)"],
    "mean of rows": ["ReduceMean<axes = [3]>(x)", "Sub(x, @)"],
    "softmax": ["Softmax<axis = 2>(x)", "Add(x, @)"],
    "flip": ["Slice(x, minus, far, axes, minus)"],
    "corners": [
        'Resize<mode = "linear", coordinate_transformation_mode = "align_corners">(x, "", twice)'
    ],
    "size": ["Size(x)", "Cast<to = 1>(@)", "Div(x, @)"],
}


@pytest.mark.parametrize("steps", WHOLE_PICTURE.values(), ids=WHOLE_PICTURE)
def test_a_network_that_looks_at_the_whole_picture_is_not_tiled(steps):
    three = np.ones(3, "f")
    source = chain(*steps, gain=40 * three, mid=128 * three, far=[-(2**62)] * 2, **CONSTANTS)
    if "training_mode" in steps[0]:
        built = onnx.load_from_string(source)
        built.graph.node[0].output.extend(["mean", "variance"])
        source = built.SerializeToString()
    assert in_tiles(source, photo(600, 700))[1] == 1


@pytest.mark.parametrize("shape", ["H, W", "64, 64"])
def test_seams_are_blended_where_tiles_differ(shape):
    """Each tile of a ramp becomes flat, at its own mean."""
    steps = "Shape(x)", "ReduceSum(x, axes)", "Div(@, count)", "Expand(@, v1)"
    source = chain(*steps, shape=f"1, 3, {shape}", count=64.0**2, **CONSTANTS)
    ramp = np.add.outer(np.arange(200), np.arange(260))[:, :, None].repeat(3, 2) // 2
    styled, tiles = in_tiles(source, ramp.astype(np.uint8), tile=64)
    assert tiles >= 16
    assert np.ptp(styled) > 120
    assert max(abs(np.diff(styled.astype(int), axis=axis)).max() for axis in (0, 1)) <= 4


def test_a_bound_upscaler_that_sees_its_whole_tile_keeps_the_detail(caplog):
    source = chain(
        "ReduceSum(x, axes)", "Mul(@, zero)", "Add(x, @)", 'Resize(@, "", twice)',
        shape="1, 3, 32, 32", zero=0.0, **CONSTANTS,
    )  # fmt: skip
    picture = noise(70, 90)
    np.testing.assert_array_equal(in_tiles(source, picture)[0], picture.repeat(2, 0).repeat(2, 1))
    assert "blended seams" in caplog.text


@pytest.mark.parametrize("name", ["janai_superultra_2x", "janai_span_2x_fp16", "tbefn"])
def test_real_models_in_tiles(name):
    picture, source = photo(75, 301), data(f"zoo/{name}.onnx")
    options = {"value_range": (0, 1), "output_range": (0, 1)}
    tiled, tiles = in_tiles(source, picture, tile=100, **options)
    whole = Styler(source, tile="off", **options)(picture)
    assert tiles > 1
    assert abs(tiled.astype(int) - whole).max() <= 1
