"""Ranges, layouts, outputs, further inputs and masks."""

import shlex

import numpy as np
import onnx
import onnxruntime
import pytest
from PIL import Image

import ortc
from ortc.cli.main import main
from ortc.style.engine import Engine
from ortc.style.network import Network
from ortc.style.options import StyleOptions

from support import data
from support.models import RELU, identity, model, save
from support.networks import blur, chain, noise, photo, pixels, plain_run, restyle, weights

BYTES, UNIT, SIGNED = (0, 255), (0, 1), (-1, 1)
CONV = "Conv<pads = [1, 1, 1, 1]>(@, w, small)"
DETAIL = "Conv<pads = [1, 1, 1, 1]>(x, edges, {bias})"
CONSTANTS = {
    "w": blur(3),
    "same": blur(1),
    "edges": (blur(3) - np.pad(blur(1), [(0, 0), (0, 0), (1, 1), (1, 1)])) / 2,
    "small": np.float32([0.03, -0.02, 0.01]),
    "levels": np.float32([0.5, -0.4, 0.3]),
    "gain": np.float32([50, 50, 50]),
    "mid": np.float32([128, 128, 128]),
    "steep": blur(3) * 4,
    "centre": np.float32([-2, -2, -2]),
    "top": 255.0,
    "zero": 0.0,
    "one": 1.0,
    "half": 0.5,
    "fifth": 0.2,
    "mean": 114.0,
    "none": np.zeros(3, "f"),
}
MODELS = {
    "plain": ([CONV], UNIT, UNIT),
    "tanh": ([CONV, "Tanh(@)"], SIGNED, SIGNED),
    "sigmoid": (["Conv<pads = [1, 1, 1, 1]>(x, steep, centre)", "Sigmoid(@)"], UNIT, UNIT),
    "normalising": (["InstanceNormalization(x, gain, mid)"], BYTES, BYTES),
    "scaled up": ([CONV, "Mul(@, top)"], UNIT, BYTES),
    "clipped and scaled up": ([CONV, "Clip(@, zero, one)", "Mul(@, top)"], UNIT, BYTES),
    "scaled down": (["Div(x, top)", CONV], BYTES, UNIT),
    "centred inside": (["Sub(x, half)", "Div(@, half)", CONV, "Tanh(@)"], UNIT, SIGNED),
    "mean taken off": (["Sub(x, mean)", CONV, "Add(@, mean)"], BYTES, BYTES),
    "residual for 0-255": ([DETAIL.format(bias="levels"), "Add(x, @)"], BYTES, BYTES),
    "faint residual for 0-255": (["Conv(x, same, levels)"], BYTES, BYTES),
    "brightening for 0-1": (["Sigmoid(x)", "Mul(@, half)", "Add(x, @)"], UNIT, UNIT),
    "residual for 0-1": ([DETAIL.format(bias="small"), "Add(x, @)"], UNIT, UNIT),
    "clipped residual": (
        [DETAIL.format(bias="levels"), "Add(x, @)", "Clip(@, zero, top)"],
        BYTES,
        BYTES,
    ),
    "restoring for 0-255": (
        # It sharpens a little, and in the darkest levels alone it lifts the tones.
        ["Sub(half, x)", "Relu(@)", "Add(x, @)", DETAIL.format(bias="none"), "Sub(v3, @)"],
        BYTES,
        BYTES,
    ),
    "bounded residual": (["Sigmoid(x)", "Mul(@, fifth)", "Add(x, @)"], UNIT, UNIT),
}


@pytest.mark.parametrize(("steps", "span_in", "span_out"), MODELS.values(), ids=MODELS)
def test_the_ranges_are_inferred_from_the_model_alone(steps, span_in, span_out):
    source = chain(*steps, **CONSTANTS)
    engine = Engine(StyleOptions(source))
    for picture in photo(64, 70) // 20, photo(64, 70):
        expected = plain_run(source, picture, span_in, span_out)
        assert abs(engine.restyle(picture) - expected).max() <= 1


def test_a_guess_is_one_line_with_the_command_that_records_it(tmp_path, caplog, monkeypatch):
    path = save(tmp_path / "low light.onnx", chain(CONV, "Mul(@, top)", **CONSTANTS))
    guessed = restyle(path, photo(20, 20))
    (note,) = caplog.messages
    assert "`value_range=(0, 1)` `output_range=(0, 255)`" in note
    assert "\n" not in note
    monkeypatch.setattr("sys.argv", shlex.split(note.split("`")[-2]))
    assert main() == 0
    caplog.clear()
    np.testing.assert_array_equal(restyle(path, photo(20, 20)), guessed)
    assert not caplog.messages


@pytest.mark.parametrize("steps", [["Identity(x)"], ["Sub(top, x)"], MODELS["mean taken off"][0]])
def test_nothing_is_said_where_nothing_is_in_doubt(steps, caplog):
    restyle(chain(*steps, **CONSTANTS), photo(20, 20))
    assert not caplog.messages


def test_a_filter_with_a_dark_or_signed_result_stays_at_0_to_255():
    picture = noise(20, 20)
    highlights = chain("Sub(x, most)", "Relu(@)", most=230.0)
    edges = chain("Conv<pads = [1, 1, 1, 1]>(x, w)", w=CONSTANTS["edges"][:1])
    for source in highlights, edges:
        assert abs(restyle(source, picture) - plain_run(source, picture)).max() <= 0.51


def test_a_given_input_range_leaves_the_outputs_to_be_found(caplog):
    source, picture = chain(CONV, "Mul(@, top)", **CONSTANTS), photo(20, 20)
    expected = plain_run(source, picture, UNIT, BYTES)
    assert abs(restyle(source, picture, value_range=UNIT) - expected).max() <= 1
    assert "guessing `output_range=(0, 255)`" in caplog.text
    restyle(source, picture, value_range=UNIT, output_range=UNIT)
    assert "nearly all black or saturated" in caplog.messages[-1]


@pytest.mark.parametrize(("span", "gain"), [(UNIT, 16.0), (BYTES, 0.02)])
def test_a_given_range_holds_for_the_output_unless_that_is_clearly_on_another(span, gain, caplog):
    source, picture = chain("Mul(x, gain)", gain=gain), photo(20, 20) // 16
    styled = restyle(source, picture, value_range=span)
    assert abs(styled - picture * gain).max() <= 0.5
    assert "guessing" not in caplog.text


def first_plane_set_to(value, description="", **metadata):
    built = onnx.load_from_string(
        chain(
            "Where(first, value, x)",
            metadata={f"Image.{key}": text for key, text in metadata.items()},
            first=np.reshape([True, False, False], (3, 1, 1)),
            value=float(value),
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
            {"value_range": UNIT},
            [51, 20, 30],
        ),
        (first_plane_set_to(0.2, "RGB in [-1, 1]."), {}, [153, 20, 30]),
        (first_plane_set_to(0.2, "-1 to 1", NominalPixelRange="Normalized_0_1"), {}, [51, 20, 30]),
        (first_plane_set_to(200, "axes 0, 1, 2 and 3"), {}, [200, 20, 30]),
    ],
    ids=range(11),
)
def test_arguments_come_before_metadata_and_that_before_the_description(source, options, pixel):
    assert restyle(source, np.uint8([[[10, 20, 30]]]), **options).tolist() == [[pixel]]


@pytest.mark.parametrize("step", ["Div(x, zero)", "Sqrt(v1)"])
def test_nan_or_infinity_is_an_error(step):
    with pytest.raises(ortc.InvalidArgument, match=r"NaN or infinity.*`value_range`"):
        restyle(chain("Neg(x)", step, **CONSTANTS), photo(9, 9), value_range=BYTES)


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
    "scores", ["N, 1000", "1, 10", "1, 1000, 1, 1", "1, 21, H, W", "1, H, W, 21", "1, 100, 4"]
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
        ("float[1]", {"b": noise(4, 4)}, "takes a number"),
        ("float[1]", {"b": float("nan")}, "cannot hold"),
        ("uint8[1]", {"b": 0.5}, "cannot hold"),
        ("float[1, 3, H, W]", {"b": "missing.png"}, "no picture missing.png"),
        ("float[1, 3, H, W]", {"b": np.zeros((4, 4, 3))}, "must be uint8"),
        ("float[1]", {"b": [1]}, "a number or a picture"),
    ],
)
def test_bad_feeds(kind, feed, message):
    with pytest.raises(ortc.InvalidArgument) as error:
        restyle(with_second_input(kind, "y = Identity(x)"), noise(9, 9), feed=feed)
    assert message in str(error.value)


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
    np.testing.assert_array_equal(cutout, np.dstack([picture[:, :, :3], picture[:, :, 3:] * red]))


@pytest.mark.parametrize(
    ("deviation", "span"), [(64, BYTES), (1, (-2, 2.4)), (0.25, UNIT), (0.004, (-0.005, 0.005))]
)
@pytest.mark.parametrize("folded", [False, True])
def test_a_masks_first_layer_shows_the_range_that_it_was_trained_on(deviation, span, folded):
    """As after training on values of this deviation, with batch normalisation."""
    w = weights(w=(16, 3, 3, 3))["w"]
    variance = np.float32(np.geomspace(0.1, 10, 16) * deviation**2) * 8
    shift, one = np.float32(np.resize([1.4, -1.4], 16)), np.ones(16, "f")
    first = ["Conv(x, w)", "BatchNormalization<epsilon = 0.0>(@, one, shift, mean, variance)"]
    if folded:
        w, first = w / np.sqrt(variance)[:, None, None, None], ["Conv(x, w, shift)"]
    constants = {"w": w, "one": one, "shift": shift, "mean": 0 * one, "variance": variance}
    source = chain(*first, "ReduceMean<axes = [1]>(@)", "Sigmoid(@)", **constants)
    assert Network(StyleOptions(source)).conventions == (span, UNIT)


def test_two_logits_are_told_from_shares_by_their_sum():
    source, picture = chain("Conv(x, w)", w=blur(1)[:2]), noise(9, 9)
    expected = softmax(picture[:, :, :2] / 255) * 255
    assert abs(restyle(source, picture) - expected).max() <= 0.51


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


def softmax(logits):
    return np.exp(logits[..., 1:]) / np.exp(logits).sum(-1, keepdims=True)


# Height and width, the input's range, what makes levels of the result, and the options.
ZOO = {
    "janai_span_2x_fp16": ((41, 50), UNIT, lambda y: y * 255, {}),
    "janai_superultra_2x": ((41, 50), UNIT, lambda y: y * 255, {}),
    "lyt_net": ((240, 320), SIGNED, lambda y: (y + 1) * 127.5, {}),
    "mediapipe": ((144, 256), UNIT, lambda y: softmax(y) * 255, {}),
    "sci_medium": ((512, 512), UNIT, lambda y: y * 255, {"take": "30"}),
    "selfie_segmentation": ((256, 256), UNIT, lambda y: y * 255, {}),
    "tbefn": ((180, 320), UNIT, lambda y: y * 255, {}),
    "uretinex_net_180x320": (
        (180, 320),
        UNIT,
        lambda y: y * 255,
        {"feed": {"exposure_ratio_3to5": 4}},
    ),
    "zero_dce_180x320": ((180, 320), UNIT, lambda y: y, {}),
}


@pytest.mark.parametrize("name", ZOO)
def test_the_zoo_matches_a_script_on_the_official_package(name, caplog):
    (size, (low, high), levels, options), path = ZOO[name], data(f"zoo/{name}.onnx")
    portrait = pixels(data("images/formats/hopper.bmp")).astype(np.uint8)
    picture = np.asarray(Image.fromarray(portrait // 2).resize(size[::-1]))
    session = onnxruntime.InferenceSession(path)
    first = session.get_inputs()[0]
    x = (picture[None] / 255 * (high - low) + low).astype("f2" if "16" in first.type else "f4")
    feeds = {key: np.float32([number]) for key, number in options.get("feed", {}).items()}
    feeds[first.name] = x.transpose(0, 3, 1, 2) if first.shape[1] == 3 else x
    y = session.run(None, feeds)[-1].astype("f4")
    y = y[0] if y.ndim == 4 else y
    expected = levels(y.transpose(1, 2, 0) if len(y) == 3 else y).clip(0, 255)
    assert abs(restyle(path, picture, **options) - expected).mean() < 0.5
    assert [record.name for record in caplog.records].count("ortc.style") == 1
