"""The photo's colours, transparency and depth, around the network."""

import numpy as np
import pytest
from PIL import Image

from ortc.style import Styler

from support import data
from support.models import identity
from support.networks import INVERT, SAME, blur, chain, noise, photo, pixels, restyle

TWICE = np.float32([1, 1, 2, 2])
BLUR = chain('Pad<mode = "edge">(x, p)', "Conv(@, w)", p=[0, 0, 3, 3] * 2, w=blur(7))


def deep_noise(*shape):
    return np.random.default_rng(0).integers(0, 65536, shape, np.uint16)


def test_strength_and_keep_colors():
    colour = np.uint8([[[140, 100, 60]]])
    assert restyle(INVERT, colour, strength=0).tolist() == colour.tolist()
    assert abs(restyle(INVERT, colour, strength=0.5) - 127.5).max() <= 1
    assert restyle(INVERT, colour, keep_colors=True).tolist() == [[[181, 141, 101]]]


def test_grey_and_alpha_models():
    grey, rgba = noise(20, 30, 1), noise(20, 30, 4)
    np.testing.assert_array_equal(restyle(identity("float[1, 1, H, W]"), grey.repeat(3, 2)), grey)
    np.testing.assert_array_equal(
        restyle(identity("float[1, 4, H, W]"), rgba, channels="bgra"), rgba
    )


def test_an_upscaler_of_brightness_keeps_the_colours():
    source = chain('Resize(x, "", s)', shape="1, 1, H, W", s=TWICE)
    assert (restyle(source, np.full((9, 9, 3), (200, 90, 40), np.uint8)) == (200, 90, 40)).all()
    grey = noise(9, 9, 1)
    np.testing.assert_array_equal(
        restyle(source, grey.repeat(3, 2)), grey.repeat(2, 0).repeat(2, 1)
    )


def test_a_real_upscaler_of_brightness():
    picture = pixels(data("images/formats/hopper.bmp"))
    styled = restyle(data("models/super_resolution.onnx"), picture.astype(np.uint8))
    assert styled.shape == (384, 384, 3)
    assert abs(np.asarray(Image.fromarray(styled).reduce(3)) - picture).mean() < 4


@pytest.mark.parametrize("options", [{}, {"strength": 0.5}, {"size": 20}, {"tile": 16}])
@pytest.mark.parametrize("depth", [np.uint8(1), np.uint16(257)])
def test_hidden_colours_do_not_bleed(options, depth):
    picture = noise(50, 61, 4)
    picture[:, :, 3] = 0
    picture[11:30, 20:45] = 200, 90, 40, 255
    picture[10, 20:45] = 200, 90, 40, 3
    styled = restyle(BLUR, picture * depth, **options)
    np.testing.assert_array_equal(styled[:, :, 3], picture[:, :, 3] * depth)
    assert abs(styled[10:30, 20:45, :3] / depth - (200, 90, 40)).max() <= 2


def test_a_wholly_transparent_picture():
    assert not restyle(BLUR, np.zeros((9, 7, 4), np.uint8)).any()


def test_transparency_grows_with_an_upscaler():
    picture = np.dstack([photo(10, 10), np.full((10, 10), 77, np.uint8)])
    styled = restyle(chain('Resize(x, "", s)', s=TWICE), picture)
    assert styled.shape == (20, 20, 4)
    assert (styled[:, :, 3] == 77).all()


@pytest.mark.parametrize(
    "options",
    [{}, {"channels": "bgr"}, {"value_range": (-1, 1)}, {"strength": 0.3}, {"tile": 16}],
)
def test_16_bits_stay_16_bits(options):
    picture = deep_noise(30, 40, 4)
    np.testing.assert_array_equal(restyle(SAME, picture, **options), picture, strict=True)


def test_16_bits_in_bgr_order_and_through_resizing():
    source = chain("Mul(x, first)", first=np.float32([1, 0, 0]).reshape(3, 1, 1))
    picture = np.full((30, 40, 3), (1001, 2002, 65535), np.uint16)
    assert (restyle(source, picture, channels="bgr", size=10) == (0, 0, 65535)).all()
    assert (restyle(source, picture, size=10) == (1001, 0, 0)).all()


def test_hidden_colours_do_not_bleed_through_a_model_that_takes_transparency():
    steps = 'Pad<mode = "edge">(x, p)', "Conv(@, w)"
    source = chain(*steps, shape="1, 4, H, W", p=[0, 0, 3, 3] * 2, w=blur(7, 4))
    picture = noise(30, 30, 4) * np.uint8([1, 1, 1, 0])
    picture[10:20, 10:20] = 200, 90, 40, 255
    assert abs(restyle(source, picture)[10:20, 10:20, :3] - [200, 90, 40]).max() <= 2


@pytest.mark.parametrize(
    ("options", "size"),
    [
        ({}, (80, 60)),
        ({"scale": 3}, (120, 90)),
        ({"scale": 0.5}, (20, 15)),
        ({"scale": 1e-3}, (1, 1)),
        ({"fit": "100x30"}, (40, 30)),
        ({"fit": (100, 300)}, (100, 75)),
    ],
)
def test_the_result_has_the_size_that_is_asked_for(options, size):
    styler, picture = Styler(chain('Resize(x, "", s)', s=TWICE), **options), photo(30, 40)
    twice = Image.fromarray(picture.repeat(2, 0).repeat(2, 1))
    np.testing.assert_array_equal(styler(picture), twice.resize(size, Image.Resampling.LANCZOS))
    assert styler.result_size(40, 30) == size


RED = chain("Conv(x, w, b)", "Sigmoid(@)", w=blur(1)[:1] * 99, b=np.float32([-50]))


@pytest.mark.parametrize("options", [{}, {"scale": 2.5}, {"size": 20}])
def test_a_cutout_keeps_nothing_under_its_transparency(options):
    cutout = restyle(RED, photo(40, 50), cutout=True, **options)
    hidden = cutout[:, :, 3] == 0
    assert 0.1 < hidden.mean() < 0.9
    assert not cutout[hidden].any()


@pytest.mark.parametrize("background", ["#00b140", "00B140", "0,177,64", (0, 177, 64)])
@pytest.mark.parametrize("depth", [np.uint8(1), np.uint16(257)])
def test_a_background_lies_under_transparency_and_under_a_cutout(background, depth):
    picture = np.uint8([[[200, 100, 0, 255], [200, 100, 0, 51], [0, 9, 9, 255]]]) * depth
    expected = [[200, 100, 0], [40, 162, 51], [0, 9, 9]]
    assert abs(restyle(SAME, picture, background=background) / depth - expected).max() <= 0.5
    cutout = restyle(RED, picture, cutout=True, background=background)
    assert abs(cutout / depth - [*expected[:2], [0, 177, 64]]).max() <= 0.5
