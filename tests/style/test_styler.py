import logging
import pickle

import numpy as np
import onnxruntime
import pytest
from PIL import Image

import ortc
from ortc.style import Styler

from support import data
from support.models import RELU, identity, model, save, to_ort_format
from support.networks import INVERT, SAME, noise, pixels, pytorch_like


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
    assert "resizing" not in caplog.text


@pytest.mark.parametrize("name", ["", "_Bgr8_Batch2", "_Bgr8_freeDimInput"])
def test_candys_other_exports_paint_alike(candy, name, caplog):
    picture = pixels(data("images/formats/hopper.bmp")).astype(np.uint8)
    styled = Styler(data(f"style/fns-candy{name}.onnx"))(picture)
    assert abs(styled.astype(int) - candy(picture)).max() <= 1
    assert "resizing" not in caplog.text


@pytest.mark.parametrize("upsampling", ["scales", "sizes"])
def test_a_pytorch_export_is_freed_and_rewritten(upsampling, caplog):
    caplog.set_level(logging.INFO, "ortc.style")
    source, square = pytorch_like(upsampling), noise(224, 224)
    styler = Styler(source)
    assert "rewrite: " in caplog.text
    (y,) = ortc.Session(source).run({"input1": ortc.hwc_to_chw(square[None])}).values()
    assert abs(styler(square).astype(int) - ortc.chw_to_hwc(y[0])).max() <= 1
    odd = noise(101, 67)
    assert abs(styler(odd).astype(int) - Styler(source, rewrite=False)(odd)).max() <= 1
    assert "resizing" not in caplog.text


def test_a_model_that_cannot_be_freed_resizes_and_says_so_once(caplog):
    styler = Styler(
        model(
            "(float[1, 3, 8, 16] x) => (float[1, 3, 8, 16] y) { y = Reshape(x, s) }",
            s=[1, 3, 8, 16],
        )
    )
    flat = np.full((30, 50, 3), 99, np.uint8)
    for _ in range(2):
        np.testing.assert_array_equal(styler(flat), flat)
    assert caplog.messages == ["this model is fixed at 16x8: resizing in and back out"]


def test_a_free_models_own_working_size_is_left_alone():
    source = model(
        """(float[1, 3, H, W] x) => (float[1, 3, H, W] y)
        { inner = Resize(x, "", "", fixed) own = Shape(x) y = Resize(inner, "", "", own) }""",
        fixed=[1, 3, 512, 512],
    )
    picture = noise(600, 64)
    planes = ortc.Session(source).run({"x": ortc.hwc_to_chw(picture[None])})["y"]
    np.testing.assert_array_equal(Styler(source)(picture), ortc.chw_to_hwc(planes[0]))


def test_an_upscaler_multiplies_the_size():
    source = model(
        '(float[1, 3, 9, 9] x) => (float[1, 3, 27, 27] y) { y = Resize(x, "", s) }',
        s=np.float32([1, 1, 3, 3]),
    )
    picture = noise(5, 70)
    np.testing.assert_array_equal(Styler(source)(picture), picture.repeat(3, 0).repeat(3, 1))


def test_a_real_grey_upscaler():
    picture = Image.open(data("images/formats/hopper.bmp"))
    styled = Styler(data("models/super_resolution.onnx"), value_range=(0, 1))(picture)
    assert styled.size == (384, 384)
    assert (
        abs(np.asarray(styled.convert("L").resize(picture.size), int) - picture.convert("L")).mean()
        < 8
    )


def test_a_large_picture_is_worked_smaller_and_says_so(caplog):
    picture = noise(4, 3000)
    np.testing.assert_array_equal(Styler(SAME, size=None)(picture), picture)
    assert not caplog.messages
    styled = Styler(SAME)(picture)
    assert styled.shape == picture.shape
    assert (styled != picture).any()
    assert "working at 2048 px" in caplog.text


@pytest.mark.parametrize(
    "kind",
    [
        "float[1, H, W, 3]",
        "float16[1, 3, H, W]",
        "uint8[1, H, W, 3]",
        "float[4, 3, 9, 9]",
        "float[N, C, H, W]",
        "float[]",
    ],
)
def test_layouts_and_element_types(kind):
    picture = noise(20, 30)
    np.testing.assert_array_equal(Styler(identity(kind))(picture), picture)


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


def first_plane_set_to(value, description="", **metadata):
    import onnx

    built = onnx.load_from_string(
        model(
            "(float[1, 3, H, W] x) => (float[1, 3, H, W] y) { y = Where(first, value, x) }",
            metadata={f"Image.{key}": text for key, text in metadata.items()},
            first=np.reshape([True, False, False], (3, 1, 1)),
            value=np.float32(value),
        )
    )
    built.graph.input[0].doc_string = description
    return built.SerializeToString()


@pytest.mark.parametrize(
    ("source", "options", "pixel"),
    [
        (first_plane_set_to(200), {}, [200, 20, 30]),
        (first_plane_set_to(200, "An image in BGR format"), {}, [10, 20, 200]),
        (first_plane_set_to(200, "BGR", BitmapPixelFormat="Rgb8"), {}, [200, 20, 30]),
        (first_plane_set_to(200, BitmapPixelFormat="Rgb8"), {"channels": "bgr"}, [10, 20, 200]),
        (first_plane_set_to(0.2, NominalPixelRange="Normalized_0_1"), {}, [51, 20, 30]),
        (first_plane_set_to(0.2, NominalPixelRange="Normalized_1_1"), {}, [153, 20, 30]),
        (first_plane_set_to(235, NominalPixelRange="NominalRange_16_235"), {}, [255, 20, 30]),
        (
            first_plane_set_to(0.2, NominalPixelRange="Normalized_1_1"),
            {"value_range": (0, 1)},
            [51, 20, 30],
        ),
    ],
    ids=range(8),
)
def test_arguments_come_before_metadata_and_that_before_the_description(source, options, pixel):
    assert Styler(source, **options)(np.uint8([[[10, 20, 30]]])).tolist() == [[pixel]]


def test_a_wrong_range_gets_a_hint(caplog):
    squash = model("(float[1, 3, H, W] x) => (float[1, 3, H, W] y) { y = Tanh(x) }")
    Styler(squash, value_range=(0, 1))(noise(20, 20))
    assert not caplog.messages
    Styler(squash)(noise(20, 20))
    assert "try --range 0:1" in caplog.text


def test_a_model_that_is_not_picture_to_picture_is_listed():
    with pytest.raises(ortc.InvalidArgument, match=r"Inputs: x: float32\[N\]. Outputs: y: "):
        Styler(RELU)


def test_strength_and_keep_colors():
    colour = np.uint8([[[140, 100, 60]]])
    assert Styler(INVERT, strength=0)(colour).tolist() == colour.tolist()
    assert abs(Styler(INVERT, strength=0.5)(colour) - 127.5).max() <= 1
    assert Styler(INVERT, keep_colors=True)(colour).tolist() == [[[181, 141, 101]]]


@pytest.mark.parametrize(
    "options", [{"strength": 2}, {"size": 0}, {"channels": "cmyk"}, {"value_range": (1, 1)}]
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


def test_the_demo_smooths_noise_and_keeps_the_colour():
    picture = (noise(70, 90) // 4 + [150, 90, 40]).astype(np.uint8)
    styled = Styler("demo")(picture).astype(int)
    red, green, blue = styled.mean((0, 1))
    assert red > green > blue
    assert (
        abs(np.diff(styled, axis=0)).mean() < abs(np.diff(picture.astype(int), axis=0)).mean() / 2
    )
