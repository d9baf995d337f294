"""Numbers, tensors and pictures for further inputs."""

import pickle

import numpy as np
import onnx
import pytest
from PIL import Image

import ortc
from ortc.style import Styler

from support.models import model
from support.networks import noise, photo, restyle

BYTES, UNIT, SIGNED = (0, 255), (0, 1), (-1, 1)


def with_second_input(kind, body):
    return model(f"({kind} b, float[1, 3, H, W] x) => (float[1, 3, H, W] y) {{ {body} }}")


@pytest.mark.parametrize("kind", ["float", "float[N]", "int64[1]", "float[1, 1, H, W]"])
def test_a_number_is_fed(kind):
    source, picture = with_second_input(kind, "n = Cast<to = 1>(b) y = Div(x, n)"), noise(40, 70)
    assert abs(restyle(source, picture, feed={"b": 4}, tile=16) - picture / 4).max() <= 0.5


def test_a_number_fills_a_state_of_free_shape_with_one_element():
    body = "n = Size(b) f = Cast<to = 1>(n) y = Div(x, f)"
    styled = restyle(with_second_input("float[N, C, H, W]", body), noise(9, 9), feed={"b": 0})
    np.testing.assert_array_equal(styled, noise(9, 9))


STYLE = "own = GlobalAveragePool(x) its = GlobalAveragePool(b) c = Sub(x, own) y = Add(c, its)"


@pytest.mark.parametrize("kind", ["float[1, 3, H, W]", "float[1, 3, 16, 16]"])
def test_a_style_picture_is_fed(kind, tmp_path):
    style = Image.new("RGB", (33, 21), (200, 90, 40))
    style.save(tmp_path / "style.png")
    for given in style, np.asarray(style), tmp_path / "style.png", str(tmp_path / "style.png"):
        styled = restyle(with_second_input(kind, STYLE), photo(64, 70) // 4, feed={"b": given})
        np.testing.assert_allclose(styled.mean((0, 1)), (200, 90, 40), atol=0.5)


@pytest.mark.parametrize("channels", [1, 3])
def test_a_guide_is_resized_and_tiled_with_the_photo(channels):
    source = with_second_input(f"float[1, {channels}, H, W]", "on = Sign(b) y = Mul(x, on)")
    guide, picture = np.zeros((20, 35), np.uint8), noise(40, 70)
    guide[:, 17:] = 255
    styled = restyle(source, picture, feed={"b": guide}, tile=16)
    np.testing.assert_array_equal(styled[:, 40:], picture[:, 40:])
    assert not styled[:, :28].any()


@pytest.mark.parametrize(
    ("kind", "feed", "message"),
    [
        ("float[1]", {}, "add `feed={'b': NUMBER}`"),
        ("float[1, 3, H, W]", {}, "add `feed={'x': PICTURE}`"),
        ("float[1]", {"c": 1}, "'c', which is no input"),
        ("float[1]", {"b": 1, "x": 2}, "no input for the photo"),
        ("float[1]", {"b": noise(4, 4)}, "don't fit"),
        ("float[1]", {"b": float("nan")}, "cannot hold"),
        ("uint8[1]", {"b": 0.5}, "cannot hold"),
        ("float[1, 3, H, W]", {"b": "missing.png"}, "no file missing.png"),
        ("float[1, 3, H, W]", {"b": np.zeros((4, 4, 3))}, "don't fit"),
        ("float[1]", {"b": [None]}, "numbers or a picture"),
        ("float[3]", {}, "add `feed={'b': NUMBERS}`"),
        ("float[3]", {"b": [1, 2]}, "don't fit"),
        ("float[3]", {"b": Image.new("L", (3, 1))}, "takes numbers"),
    ],
)
def test_bad_feeds(kind, feed, message):
    with pytest.raises(ortc.InvalidArgument) as error:
        restyle(with_second_input(kind, "y = Identity(x)"), noise(9, 9), feed=feed)
    assert message in str(error.value)


@pytest.mark.parametrize("kind", ["float[3]", "float[N]", "float[N, 3]", "int64[1, 3, 1, 1]"])
def test_a_vector_is_fed(kind, tmp_path):
    body = "n = Cast<to = 1>(b) column = Constant<value_ints = [3, 1, 1]>() c = Reshape(n, column)"
    source, picture = with_second_input(kind, f"{body} y = Mul(x, c)"), noise(9, 9)
    np.save(tmp_path / "b.npy", np.uint8([0, 1, 0]))
    built = onnx.load_from_string(source)
    onnx.helper.set_model_props(built, {"Image.Feed.b": "0,1,0"})
    stylers = [Styler(source, feed={"b": b}) for b in ([0, 1, 0], np.eye(3)[1], tmp_path / "b.npy")]
    for styler in (
        *stylers,
        Styler(built.SerializeToString()),
        pickle.loads(pickle.dumps(stylers[2])),
    ):
        np.testing.assert_array_equal(styler(picture), picture * np.uint8([0, 1, 0]))


def test_a_file_of_pickled_objects_is_refused(tmp_path):
    np.save(tmp_path / "b.npy", np.array([{}]))
    with pytest.raises(ortc.InvalidArgument, match="b.npy is no NumPy file of numbers"):
        Styler(with_second_input("float[1]", "y = Add(x, b)"), feed={"b": tmp_path / "b.npy"})


def test_a_number_fills_a_map_of_a_fixed_size_at_any_other():
    source = model(
        "(float[1, 3, 8, 8] x, float[1, 1, 8, 8] more) => (float[1, 3, 8, 8] y) {y = Add(x, more)}"
    )
    picture = noise(20, 30) // 2
    styled = restyle(source, picture, feed={"more": 7}, value_range=(0, 255))
    np.testing.assert_array_equal(styled, picture + 7)


def test_a_mask_that_comes_first_is_not_taken_for_the_photo():
    source = model(
        "(float[1, 1, H, W] mask, float[1, 3, H, W] x) => (float[1, 3, H, W] y) {y = Mul(x, mask)}"
    )
    with pytest.raises(ortc.InvalidArgument, match="add `feed={'mask': PICTURE}`"):
        restyle(source, noise(9, 9))
