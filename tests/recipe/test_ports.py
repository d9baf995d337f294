"""Layouts, and which output and which of its channels are the picture."""

import numpy as np
import pytest

import ortc
from ortc.style import Styler

from support.models import RELU, identity, model
from support.networks import chain, noise, photo, restyle

BYTES, UNIT, SIGNED = (0, 255), (0, 1), (-1, 1)


@pytest.mark.parametrize(
    "kind",
    [
        "float[1, H, W, 3]",
        "float16[1, 3, H, W]",
        "uint8[1, H, W, 3]",
        "float[4, 3, 9, 9]",
        "float[N, C, H, W]",
        "float[3, H, W]",
        "uint8[H, W, 3]",
        "float[]",
    ],
)
def test_layouts_and_element_types(kind):
    picture = noise(20, 30)
    np.testing.assert_array_equal(restyle(identity(kind), picture), picture)


@pytest.mark.parametrize("shape", ["1, 3, H, W", "1, 3, 16, 24"])
@pytest.mark.parametrize(
    "steps",
    [
        ["Squeeze(x, first)"],
        ["Transpose<perm = [0, 2, 3, 1]>(x)"],
        ["Squeeze(x, first)", "Transpose<perm = [1, 2, 0]>(@)"],
    ],
)
def test_an_output_in_another_layout(steps, shape):
    picture = noise(3, 30)
    np.testing.assert_array_equal(restyle(chain(*steps, shape=shape, first=[0]), picture), picture)


def test_a_model_that_is_not_picture_to_picture_is_listed():
    with pytest.raises(ortc.InvalidArgument, match=r"Inputs: x: float32\[N\]. Outputs: y: "):
        restyle(RELU, noise(9, 9))


@pytest.mark.parametrize(
    "scores", ["N, 1000", "1, 10", "1, 1000, 1, 1", "1, 512, 7, 7", "1, 100, 4"]
)
def test_scores_are_no_picture(scores):
    with pytest.raises(ortc.InvalidArgument, match="does not turn one picture"):
        restyle(chain("Identity(x)", result=f"float[{scores}]"), noise(9, 9))


def test_the_only_picture_among_the_outputs_is_taken():
    source = model(
        """(float[1, 3, 8, 8] x) => (float[1, 192] code, float[1, 3, 8, 8] y)
        { code = Reshape(x, flat) y = Sub(top, x) }""",
        flat=[1, 192],
        top=np.float32(255),
    )
    np.testing.assert_array_equal(restyle(source, noise(20, 9)), 255 - noise(20, 9))


def test_one_of_several_pictures_must_be_chosen():
    source = model(
        """(float[1, 3, H, W] x) => (float[1, 3, H, W] same, float[1, 3, H, W] negative)
        { same = Identity(x) negative = Sub(top, x) }""",
        top=np.float32(255),
    )
    picture = noise(9, 9)
    np.testing.assert_array_equal(restyle(source, picture, take="same"), picture)
    np.testing.assert_array_equal(restyle(source, picture, take="negative"), 255 - picture)
    for take in None, "other":
        with pytest.raises(
            ortc.InvalidArgument, match=r"same: float32.*negative: float32"
        ) as error:
            restyle(source, picture, take=take)
        assert "`take" in str(error.value)


SIDE_OUTPUTS = """{
    fine = Conv(x, w, b)
    small = AveragePool<kernel_shape = [8, 8], strides = [8, 8]>(fine)
    coarse = Resize<mode = "linear">(small, "", eight)
    other = Conv(x, w)
    both = Concat<axis = 1>(fine, coarse, other)
    fused = Conv(both, mix)
    a = Sigmoid(fine) c = Sigmoid(coarse) d = Sigmoid(other) all = Sigmoid(fused)
}"""


@pytest.mark.parametrize("names", ["all a c d", "a c d all"])
def test_the_output_that_fuses_the_others_is_taken(names):
    outputs = ", ".join(f"float[1, 1, 32, 32] {name}" for name in names.split())
    source = model(
        f"(float[1, 3, 32, 32] x) => ({outputs}) {SIDE_OUTPUTS}",
        w=np.full((1, 3, 1, 1), 2, "f"),
        b=np.float32([-3]),
        eight=np.float32([1, 1, 8, 8]),
        mix=np.float32([0.5, 0.4, 0.1]).reshape(1, 3, 1, 1),
    )
    results = {name: restyle(source, photo(32, 32), take=name) for name in names.split()}
    taken = restyle(source, photo(32, 32))
    assert [name for name in results if np.array_equal(results[name], taken)] == ["all"]


@pytest.mark.parametrize("last", [[], ["Transpose<perm = [0, 2, 3, 1]>(@)"]])
def test_channels_are_taken(last):
    steps = "Sub(one, x)", "Mul(x, x)", "Concat<axis = 1>(@, v1, x)", *last
    source, picture = chain(*steps, one=1.0), photo(30, 40)
    for take in "[3:6]", "y[3:6]":
        assert (
            abs(restyle(source, picture, take=take, value_range=UNIT) - (255.0 - picture)).max()
            <= 1
        )
    np.testing.assert_array_equal(restyle(source, picture, take="[6:]"), picture)
    np.testing.assert_array_equal(restyle(source, picture, take="[7]"), picture[:, :, 1:2])
    for take in None, "[7:10]", "[9]", "[0:5]", "[3:3]":
        with pytest.raises(ortc.InvalidArgument, match="`take`"):
            Styler(source, take=take)


MATTE = model(
    """(float[1, 3, H, W] x) => (float[1, 3, H, W] front, float[1, 1, H, W] matte) {
        logits = Conv(x, w)
        matte = Sigmoid(logits)
        front = Mul(x, matte)
    }""",
    w=np.float32([8, -8, 0]).reshape(1, 3, 1, 1),
)


def test_an_output_that_is_derived_from_one_other_is_only_a_guess(caplog):
    restyle(MATTE, noise(20, 20), value_range=(0, 1))
    assert "guessing `take='front'`" in caplog.text


def test_a_cutout_takes_the_output_of_one_channel():
    picture, options = noise(20, 20), {"value_range": (0, 1)}
    matte = restyle(MATTE, picture, take="matte", **options)
    np.testing.assert_array_equal(restyle(MATTE, picture, cutout=True, **options)[:, :, 3:], matte)
