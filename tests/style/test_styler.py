import base64
import logging
import pickle

import numpy as np
import onnxruntime
import pytest
from PIL import Image

import ortc
from ortc.style import Styler

from support import data
from support.models import identity, model, save, to_ort_format
from support.networks import INVERT, SAME, noise, pixels


@pytest.fixture(scope="module")
def candy():
    return Styler(data("style/candy.onnx"))


def test_candy_matches_the_reference_and_the_official_package(candy):
    fish = pixels(data("images/photos/fish_720.png")).astype(np.uint8)
    styled = candy(fish).astype(int)
    assert abs(styled - pixels(data("images/photos/bm_fish_720.jpg"))).mean() <= 4.6
    x = fish[None, :, :, ::-1].transpose(0, 3, 1, 2).astype(np.float32)
    (y,) = onnxruntime.InferenceSession(data("style/candy.onnx")).run(None, {"inputImage": x})
    assert abs(styled - y[0, ::-1].transpose(1, 2, 0).clip(0, 255).round()).max() <= 1


@pytest.mark.parametrize("size", [(1, 1), (299, 451), (3, 200)])
def test_candy_takes_any_size_without_resizing(candy, size, caplog):
    assert candy(noise(*size)).shape == (*size, 3)
    assert not caplog.messages


@pytest.mark.parametrize("name", ["", "_Bgr8_Batch2", "_Bgr8_freeDimInput"])
def test_candys_other_exports_paint_alike(candy, name, caplog):
    picture = pixels(data("images/formats/hopper.bmp")).astype(np.uint8)
    styled = Styler(data(f"style/fns-candy{name}.onnx"))(picture)
    assert abs(styled.astype(int) - candy(picture)).max() <= 1
    assert "resizing" not in caplog.text


def test_grey_and_alpha_models():
    grey, rgba = noise(20, 30, 1)[..., 0], noise(20, 30, 4)
    np.testing.assert_array_equal(Styler(identity("float[1, 1, H, W]"))(grey), grey)
    np.testing.assert_array_equal(
        Styler(identity("float[1, 4, H, W]"), channels="bgra")(rgba), rgba
    )


def test_the_ort_format(tmp_path):
    picture = noise(20, 30)
    np.testing.assert_array_equal(
        Styler(to_ort_format(INVERT, tmp_path / "m.ort"))(picture), 255 - picture
    )


@pytest.mark.parametrize(
    "options",
    [
        {"strength": 2},
        {"size": 0},
        {"channels": "cmyk"},
        {"value_range": (1, 1)},
        {"value_range": "1"},
        {"result": "sound"},
        {"take": 3},
        {"scale": 0},
        {"fit": "10"},
        {"fit": (0, 5)},
        {"fit": "9x9", "scale": 2},
        {"background": "nocolour"},
        {"background": "#00000080"},
        {"background": (0, 0, 256)},
    ],
)
def test_bad_options(options):
    with pytest.raises(ortc.InvalidArgument):
        Styler(SAME, **options)


@pytest.mark.parametrize(
    "picture", [np.zeros((2, 2, 3)), np.zeros((2, 2, 2), "u1"), np.zeros((0, 2), "u1")]
)
def test_bad_arrays(picture):
    with pytest.raises(ortc.InvalidArgument):
        Styler(SAME)(picture)


def test_a_pickle_carries_the_model_and_loads_it_once(tmp_path, caplog):
    path = save(tmp_path / "m.onnx", INVERT)
    pickled, picture = pickle.dumps(Styler(path, strength=0.25)), noise(9, 9)
    expected = Styler(path, strength=0.25)(picture)
    path.unlink()
    caplog.set_level(logging.INFO, "ortc.style")
    for _ in range(3):
        np.testing.assert_array_equal(pickle.loads(pickled)(picture), expected)
    assert caplog.messages.count("provider cpu") == 1


def test_a_pickle_of_the_first_release_opens(tmp_path):
    """Made by commit 9fce574, from INVERT with a strength of 0.25 and most other keywords."""
    styler = pickle.loads(
        base64.b64decode("""
    gASVVwEAAAAAAACME29ydGMuc3R5bGUucGlwZWxpbmWUjAZTdHlsZXKUk5QpgZR9lCiMBV9zcGVjlIwSb3J0Yy5zdHls
    ZS5uZXR3b3JrlIwLTmV0d29ya1NwZWOUk5QpgZR9lCiMBnNvdXJjZZRDbggKOmQKEgoDdG9wCgF4EgF5IgNTdWI6ABIB
    ZyoNEAFCA3RvcEoEAAB/Q1odCgF4EhgKFggBEhIKAggBCgIIAwoDEgFICgMSAVdiHQoBeRIYChYIARISCgIIAQoCCAMK
    AxIBSAoDEgFXQgQKABAVlIwJcHJvdmlkZXJzlF2UjANjcHWUYYwIY2hhbm5lbHOUjANiZ3KUjAt2YWx1ZV9yYW5nZZRL
    AEv/hpSMB3Jld3JpdGWUiXVijAVfc2l6ZZRLQIwJX3N0cmVuZ3RolEc/0AAAAAAAAIwMX2tlZXBfY29sb3JzlImMBV9z
    YWlklI+UdWIu
    """)
    )
    picture = noise(9, 9)
    for copy in styler, pickle.loads(pickle.dumps(styler)):
        assert abs(copy(picture) - (0.75 * picture + 0.25 * (255 - picture))).max() <= 0.5
    Image.fromarray(picture).save(tmp_path / "in.png")
    styler.style_file(tmp_path / "in.png", tmp_path / "out.png")
    np.testing.assert_array_equal(pixels(tmp_path / "out.png"), styler(picture))


def test_a_pickle_carries_a_fed_picture(tmp_path):
    two_inputs = "float[1, 3, H, W] x, float[1, 3, A, B] style"
    tint = "mean = GlobalAveragePool(style) y = Min(x, mean)"
    Image.new("RGB", (8, 8), (10, 20, 30)).save(path := tmp_path / "style.png")
    source = model(f"({two_inputs}) => (float[1, 3, H, W] y) {{ {tint} }}")
    pickled = pickle.dumps(Styler(source, value_range=(0, 255), feed={"style": path}))
    path.unlink()
    assert (pickle.loads(pickled)(np.full((9, 9, 3), 99, np.uint8)) == (10, 20, 30)).all()


def test_the_demo_smooths_noise_and_keeps_the_colour():
    picture = (noise(70, 90) // 4 + [150, 90, 40]).astype(np.uint8)
    styled = Styler("demo")(picture).astype(int)
    red, green, blue = styled.mean((0, 1))
    assert red > green > blue
    assert (
        abs(np.diff(styled, axis=0)).mean() < abs(np.diff(picture.astype(int), axis=0)).mean() / 2
    )


def test_pillows_own_limit_on_pixels_holds(tmp_path, monkeypatch):
    Image.new("RGB", (30, 20)).save(tmp_path / "in.png")
    monkeypatch.setattr(Image, "MAX_IMAGE_PIXELS", 299)
    with pytest.raises(ortc.InvalidArgument, match="MAX_IMAGE_PIXELS"):
        Styler("demo").style_file(tmp_path / "in.png", tmp_path / "out.png")
