"""Masks, depths, noise and colours, and results that are none of these."""

import numpy as np
import onnx
import pytest

import ortc
from ortc.style import Styler

from support.networks import blur, chain, noise, photo, plain_run, restyle, weights

BYTES, UNIT, SIGNED = (0, 255), (0, 1), (-1, 1)


def finds_red(*steps, classes=2):
    """Logits that say whether red is over a half."""
    w, b = np.zeros((2, 3, 1, 1), "f"), np.float32([20, -20])
    w[:, 0, 0, 0] = -40, 40
    return chain("Conv(x, w, b)", *steps, w=w[-classes:], b=b[-classes:], channel=[1])


MASKS = {
    "two logits": finds_red(),
    "two shares": finds_red("Softmax<axis = 1>(@)"),
    "two logits last": finds_red("Transpose<perm = [0, 2, 3, 1]>(@)"),
    "a class": finds_red("ArgMax<axis = 1, keepdims = 0>(@)"),
    "one logit": finds_red(classes=1),
    "one share": finds_red("Sigmoid(@)", "Squeeze(@, channel)", classes=1),
}


@pytest.mark.parametrize("name", MASKS)
def test_a_mask_and_a_cutout(name):
    source = MASKS[name]
    if name == "a class":
        built = onnx.load_from_string(source)
        built.graph.output[0].type.tensor_type.elem_type = onnx.TensorProto.INT64
        source = built.SerializeToString()
    picture = noise(20, 30, 4)
    picture[:, :, 0] = np.where(picture[:, :, 0] > 127, 240, 15)
    red = picture[:, :, :1] > 127
    np.testing.assert_array_equal(restyle(source, picture[:, :, :3]), 255 * red)
    cutout = restyle(source, picture, cutout=True)
    np.testing.assert_array_equal(cutout, picture * red * (picture[:, :, 3:] > 0))


def test_depths_are_shown_from_their_least_to_their_most():
    w = np.full((1, 3, 1, 1), 900, "f")
    source = chain("Conv(x, w, b)", "Relu(@)", w=w, b=np.float32([500]))
    picture = photo(40, 700)
    total = picture.sum(axis=2, keepdims=True)
    expected = (total - total.min()) / np.ptp(total) * 255
    assert abs(restyle(source, picture) - expected).max() <= 0.51


def test_a_cutout_needs_a_mask():
    with pytest.raises(ortc.InvalidArgument, match="`cutout` needs a model that gives a mask"):
        restyle(chain("Identity(x)"), noise(9, 9), cutout=True)


def test_a_mask_model_sees_the_picture_at_the_size_that_it_learnt(caplog):
    steps = "Conv<pads = [15, 15, 15, 15]>(x, w)", "Sigmoid(@)"
    source = chain(*steps, shape="1, 3, 32, 32", **weights(w=(1, 3, 31, 31)))
    assert restyle(source, photo(50, 70)).shape == (50, 70, 1)
    assert "whole picture at 32x32" in caplog.text
    expected = plain_run(chain(*steps, **weights(w=(1, 3, 31, 31))), photo(50, 70), UNIT)
    assert abs(restyle(source, photo(50, 70), size=None) - expected).max() <= 1


def test_depths_have_one_scale_for_a_whole_clip():
    source = chain("Conv(x, w, b)", "Relu(@)", w=np.full((1, 3, 1, 1), 9, "f"), b=np.float32([1]))
    far = photo(20, 30) // 2
    near = far.copy()
    near[:5] = 250
    styler = Styler(source)
    first, second = map(styler.for_clip(iter([far, near])), [far, near])
    np.testing.assert_array_equal(first[5:], second[5:])
    assert (first.min(), second.max()) == (0, 255)
    assert first.max() < 128 < styler(far).max()


def classes(count, *steps):
    w = weights(w=(count, 3, 1, 1))["w"] * 40
    return chain("Conv(x, w, b)", *steps, w=w, b=-w.sum(axis=(1, 2, 3)) / 2)


@pytest.mark.parametrize("count", [4, 21])
@pytest.mark.parametrize(
    "last",
    [
        [],
        ["Softmax<axis = 1>(@)"],
        ["LogSoftmax<axis = 1>(@)"],
        ["Transpose<perm = [0, 2, 3, 1]>(@)"],
    ],
)
def test_of_many_classes_the_mask_is_all_but_the_first_or_one_that_is_taken(count, last):
    picture = noise(40, 50)
    shares = plain_run(classes(count, "Softmax<axis = 1>(@)"), picture, UNIT)
    source = classes(count, *last)
    assert abs(restyle(source, picture, value_range=UNIT) - (255 - shares[:, :, :1])).max() <= 1
    assert (
        abs(restyle(source, picture, take="[3]", value_range=UNIT) - shares[:, :, 3:4]).max() <= 1
    )


def test_a_class_is_taken_from_labels():
    source, picture = classes(21, "ArgMax<axis = 1>(@)", "Cast<to = 1>(@)"), noise(40, 50)
    labels = plain_run(source, picture, UNIT, BYTES).round()
    common = np.bincount(labels.astype(int).ravel())[1:].argmax() + 1
    np.testing.assert_array_equal(restyle(source, picture, value_range=UNIT), 255 * (labels > 0))
    taken = restyle(source, picture, value_range=UNIT, take=f"[{common}]")
    np.testing.assert_array_equal(taken, 255 * (labels == common))


def noise_finder(channels, top):
    """What a blur takes away, within limits that suit values up to `top`."""
    w = np.pad(blur(1, channels), [(0, 0), (0, 0), (1, 1), (1, 1)]) - blur(3, channels)
    steps = 'Pad<mode = "edge">(x, p)', "Conv(@, w)", "Div(@, most)", "Softsign(@)", "Mul(@, most)"
    return chain(*steps, shape=f"1, {channels}, H, W", p=[0, 0, 1, 1] * 2, w=w, most=top / 2)


@pytest.mark.parametrize("channels", [1, 3])
@pytest.mark.parametrize("options", [{}, {"value_range": UNIT}, {"result": "noise"}, {"tile": 16}])
def test_noise_is_taken_off_the_photo(channels, options):
    source, picture = noise_finder(channels, 1), photo(40, 50)[:, :, :channels]
    noise_in_levels = plain_run(source, picture, UNIT, (-0.5, 0.5)) - 127.5
    assert abs(restyle(source, picture, **options) - (picture - noise_in_levels)).max() <= 3


def colorizer(a, b):
    return chain("Conv(x, w, b)", w=np.full((2, 3, 1, 1), 1e-3, "f"), b=np.float32([a, b]))


@pytest.mark.parametrize(
    ("grey", "ab", "color"),  # by the definition of Lab
    [
        (119, (0, 0.0), (119, 119, 119)),
        (128, (36.3, 45.38), (200, 100, 50)),
    ],
)
def test_labs_colours_go_with_the_photos_lightness(grey, ab, color):
    picture, options = (
        np.full((9, 9), grey, np.uint8),
        {"result": "ab", "output_range": (-128, 128)},
    )
    assert abs(restyle(colorizer(*ab), picture, **options).astype(int) - color).max() <= 1


def grid():
    y, x = np.mgrid[-1:1:32j, -1:1:32j]
    steps = "Conv(x, w)", "Add(@, places)"
    return chain(*steps, shape="1, 3, 32, 32", w=blur(1)[:2] / 5, places=np.float32([[x, y]]))


@pytest.mark.parametrize(
    ("source", "options", "message"),
    [
        (chain("Conv(x, w)", w=blur(1)[:2] * 30), {}, "no mask.*`result='ab'`.*`take`"),
        (grid(), {}, "sampling grid"),
        (grid(), {"result": "ab"}, "sampling grid"),
        (grid(), {"result": "mask"}, "sampling grid"),
        (chain("Mul(x, zero)", "Add(@, half)", zero=0.0, half=0.5), {}, "same blank.*`normalize`"),
        (chain("Mul(x, zero)", zero=0.0), {"value_range": UNIT, "result": "picture"}, "same blank"),
        (chain("Conv(x, w, b)", w=0 * blur(1)[:1], b=np.float32([3])), {}, "same blank"),
        (chain("Identity(x)"), {"result": "ab"}, "needs 2 of the 3 channels"),
        (chain("Identity(x)"), {"result": "depth"}, "needs 1 of the 3 channels"),
        (chain("Conv(x, w)", w=blur(1)[:2]), {"result": "picture"}, "2 channels"),
        (chain("Conv(x, w, b)", w=3 * blur(1)[:2], b=np.float32([-20, 30])), {}, "`result='ab'`"),
        (chain("Conv(x, w)", w=np.ones((4, 3, 1, 1), "f")), {"result": "masks"}, "four masks"),
        (chain("Conv(x, w)", w=blur(1)[:1]), {"take": "[0:3]"}, "lacks: it has 1"),
    ],
    ids=range(13),
)
def test_a_result_that_cannot_be_what_the_recipe_says_is_refused(source, options, message):
    with pytest.raises(ortc.InvalidArgument, match=message):
        Styler(source, **options)


def test_a_mask_of_one_grey_is_refused():
    with pytest.raises(ortc.InvalidArgument, match="same all over"):
        restyle(chain("Conv(x, w)", "Sigmoid(@)", w=0 * blur(1)[:1]), photo(40, 40))


def test_logits_of_many_classes_need_not_be_negative():
    constants = {"w": np.ones((21, 3, 1, 1), "f"), "b": np.float32([9] + [1] * 20)}
    mask = restyle(chain("Conv(x, w, b)", **constants), noise(20, 20), value_range=UNIT)
    assert (mask == round(255 * 20 / (20 + np.exp(8)))).all()


def test_a_fourth_channel_that_is_not_given_back_is_in_doubt(caplog):
    source = chain("Conv(x, w)", shape="1, 4, H, W", w=blur(1, 4)[:3])
    restyle(source, noise(9, 9), channels="rgba")
    assert "guessing" not in caplog.text
    restyle(source, noise(9, 9))
    assert "guessing `channels='rgba'`" in caplog.text


def test_a_background_for_a_bare_mask_points_to_the_cutout(caplog):
    restyle(chain("Conv(x, w)", "Sigmoid(@)", w=blur(1)[:1]), noise(9, 9), background="red")
    assert "`cutout`" in caplog.text


@pytest.mark.parametrize(
    "steps", [["Relu(@)"], ["Relu(@)", "Add(@, little)"], ["Sigmoid(@)", "Mul(@, far)"]]
)
def test_distances_are_stretched_whatever_bounds_them(steps):
    source = chain("Conv(x, w)", *steps, w=blur(1)[:1] * 3, little=1e-3, far=20.0)
    depths = restyle(source, noise(40, 50), value_range=UNIT)
    assert (depths.min(), depths.max()) == (0, 255)
    assert np.mean(depths == 255) < 0.05


def test_a_residual_is_added_to_the_photo():
    source = chain("Conv<pads = [1, 1, 1, 1]>(x, w)", "Sub(@, x)", w=blur(3))
    picture, smooth = photo(40, 50), chain("Conv<pads = [1, 1, 1, 1]>(x, w)", w=blur(3))
    styled = restyle(source, picture, result="residual")
    assert abs(styled - plain_run(smooth, picture)).max() <= 1


def test_a_threshold_is_a_mask():
    steps = "Conv(x, w)", "Greater(@, half)", "Cast<to = 2>(@)"
    source, picture = chain(*steps, result="uint8[]", w=blur(1)[:1], half=0.5), noise(9, 9)
    styled = restyle(source, picture, value_range=UNIT)
    np.testing.assert_array_equal(styled, 255 * (picture[:, :, :1] > 127))


@pytest.mark.parametrize("options", [{"result": "painting"}, {"result": "depth", "take": "[0]"}])
def test_no_keyword_lets_a_constant_through(options):
    source = chain("Conv(x, w, b)", "Sigmoid(@)", w=0 * blur(1), b=np.float32([1, 0, -1]))
    with pytest.raises(ortc.InvalidArgument, match="the same"):
        restyle(source, noise(40, 40), value_range=UNIT, **options)


@pytest.mark.parametrize("options", [{}, {"result": "noise", "output_range": UNIT}])
def test_noise_may_be_on_another_scale_than_the_photo(options):
    smoothing = "Conv<pads = [1, 1, 1, 1]>(@, w)"
    source = chain(
        "Div(x, top)",
        'Pad<mode = "edge">(@, p)',
        "Conv(@, w)",
        top=255.0,
        p=[0, 0, 1, 1] * 2,
        w=np.pad(blur(1), [(0, 0), (0, 0), (1, 1), (1, 1)]) - blur(3),
    )
    picture = photo(40, 50)
    smooth = plain_run(chain(smoothing, w=blur(3)), picture)
    assert abs(restyle(source, picture, **options) - smooth)[1:-1, 1:-1].max() <= 1


def test_three_of_many_classes_are_one_mask():
    picture = noise(40, 50)
    shares = plain_run(classes(21, "Softmax<axis = 1>(@)"), picture, UNIT)[:, :, 14:17]
    mask = restyle(classes(21), picture, take="[14:17]", value_range=UNIT)
    assert abs(mask[:, :, 0] - shares.sum(axis=2)).max() <= 1


@pytest.mark.parametrize(
    "source",
    [
        chain("Conv<pads = [1, 1, 1, 1]>(x, w)", "Sub(x, @)", "Add(@, half)", w=blur(3), half=0.5),
        chain("Conv(x, w)", "Relu(@)", w=np.full((1, 3, 1, 1), 1 / 3, "f")),
    ],
    ids=["a relief is no noise", "grey is no depth"],
)
def test_a_filter_that_resembles_another_kind_stays_a_picture(source):
    picture = photo(40, 50) // 2
    assert abs(restyle(source, picture) - plain_run(source, picture, UNIT)).max() <= 1


def test_a_dark_frame_may_come_out_flat():
    lifted = chain("Max(x, floor)", floor=0.3)
    assert (restyle(lifted, noise(40, 40) // 4, value_range=np.array(UNIT)) == 76).all()
