"""The values that a model takes and gives: as given, as declared, and as guessed."""

import numpy as np
import onnx
import pytest
from PIL import Image

import ortc
from ortc.recipe.describe import PictureModel, describe, describe_input
from ortc.recipe.overrides import Overrides
from ortc.style import Styler

from support.networks import blur, chain, noise, photo, plain_run, restyle, weights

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
    styler = Styler(source)
    for picture in photo(64, 70) // 20, photo(64, 70):
        expected = plain_run(source, picture, span_in, span_out)
        assert abs(styler(picture) - expected).max() <= 1


@pytest.mark.parametrize("steps", [["Identity(x)"], ["Sub(top, x)"], [CONV], [CONV, "Tanh(@)"]])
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


IMAGENET = np.float32([[0.485, 0.456, 0.406], [0.229, 0.224, 0.225]]).reshape(2, 3, 1, 1)


def denormalizing(mean, std, *more, metadata=None):
    steps = "Mul(x, std)", "Add(@, mean)", "Clip(@, zero, one)", *more
    return chain(*steps, mean=mean, std=std, zero=0.0, one=1.0, metadata=metadata)


@pytest.mark.parametrize("depth", [np.uint8(1), np.uint16(257)])
@pytest.mark.parametrize(
    ("source", "options"),
    [
        (denormalizing(*IMAGENET), {"normalize": "imagenet"}),
        (denormalizing(*IMAGENET[:, ::-1]), {"normalize": "imagenet", "channels": "bgr"}),
        (denormalizing(*IMAGENET), {"normalize": "0.485,0.456,0.406/0.229,0.224,0.225"}),
        (denormalizing(*IMAGENET, metadata={"Image.Normalization": "ImageNet"}), {}),
        (denormalizing(0.4, 0.2), {"normalize": (102, [51] * 3), "value_range": "0:255"}),
        (chain("Identity(x)"), {"normalize": "imagenet"}),
    ],
    ids=range(6),
)
def test_a_normalisation(source, options, depth):
    picture = photo(20, 30) * depth
    assert abs(restyle(source, picture, **options).astype(int) - picture).max() <= 1


@pytest.mark.parametrize("normalize", ["0.5", "0.5/0", "a/b", "1,2/3", "nan/1", 3, (1, 2, 3)])
def test_a_bad_normalisation(normalize):
    with pytest.raises(ortc.InvalidArgument, match="normali"):
        Styler(chain("Identity(x)"), normalize=normalize)


def test_a_result_below_black_shows_a_centred_model(caplog):
    source, picture = chain("Softsign(x)", "Sub(@, some)", some=0.4), photo(20, 20)
    assert abs(restyle(source, picture) - plain_run(source, picture, SIGNED)).max() <= 1
    (note,) = caplog.messages
    assert "guessing `value_range='-1:1'`" in note
    assert "`candidates`" in note


def trained_on(mean, std, folded):
    """A mask whose first layer is normalised as after training on `(photo - mean) / std`."""
    scene = np.asarray(Image.fromarray(noise(16, 16, 1)[:, :, 0]).resize((128, 128)))[:, :, None]
    x = ((scene * 0.9 + noise(128, 128) * 0.1) / 255 - 0.5) * 1.15 + 0.45
    w = weights(w=(32, 3, 3, 3))["w"]
    w[::2] -= w[::2].mean(axis=(1, 2, 3), keepdims=True)  # half of them find edges
    windows = np.lib.stride_tricks.sliding_window_view((x - mean) / std, (3, 3), (0, 1))
    results = np.einsum("yxcij,ocij->oyx", windows, w)
    means, variances = (np.float32(moment(results, (1, 2))) for moment in (np.mean, np.var))
    gain, shift = np.full(32, 0.7, "f"), np.resize(np.float32([0.5, 0.5, -0.5, -0.5]), 32)
    first = ["Conv(x, w)", "BatchNormalization<epsilon = 0.0>(@, gain, shift, means, variances)"]
    if folded:
        factor, first = gain / np.sqrt(variances), ["Conv(x, w, shift)"]
        w, shift = w * factor[:, None, None, None], shift - means * factor
    constants = {"w": w, "gain": gain, "shift": shift, "means": means, "variances": variances}
    return chain(*first, "ReduceMean<axes = [1]>(@)", "Sigmoid(@)", **constants)


@pytest.mark.parametrize(
    ("mean", "std", "folded", "scale", "is_sure"),
    [
        (0, 1 / 255, False, "0:255", True),
        (0, 1 / 255, True, "0:255", True),
        (0, 1, False, "0:1", True),
        (0, 1, True, "0:1", True),
        (0.5, 0.5, False, "-1:1", True),
        (0.45, 0.226, False, "0:1, normalised by imagenet", True),
        (0.45, 0.226, True, "0:1, normalised by imagenet", False),
    ],
)
def test_a_masks_first_layer_shows_what_it_was_trained_on(mean, std, folded, scale, is_sure):
    model = PictureModel.read(trained_on(mean, std, folded))
    recipe = describe(model, Overrides())
    assert (str(recipe.feeding.scale), not recipe.doubts) == (scale, is_sure)
    feeding, sure = describe_input(model, model.info.inputs[0], Overrides())
    assert (str(feeding.scale), sure) == (scale, is_sure)


SPREAD, CENTRE = np.float32([0.229, 0.224, 0.225]), np.float32([0.485, 0.456, 0.406])


@pytest.mark.parametrize(
    "source",
    [
        chain("Conv(x, w, b)", w=blur(1) * SPREAD[:, None, None], b=CENTRE),
        chain("Conv(x, w, b)", "Tanh(@)", w=blur(1) * 2.2, b=np.float32([-1.1] * 3)),
    ],
    ids=["from ImageNet's to 0:1", "from 0:1 to -1:1"],
)
def test_a_model_that_keeps_the_tones_shows_its_two_scales(source):
    picture = photo(64, 70)
    assert abs(restyle(source, picture) - picture.astype(int)).mean() < 4


def test_a_strong_change_of_tones_at_0_to_1_is_not_taken_for_a_bias():
    source = chain("Min(x, one)", "Sub(@, most)", "Add(x, @)", one=1.0, most=0.8)
    picture = photo(64, 70) // 2 + 102
    assert abs(restyle(source, picture) - plain_run(source, picture, UNIT)).max() <= 1


def test_numbers_are_in_the_models_order_even_if_they_are_imagenets():
    options = {"channels": "bgr", "normalize": (CENTRE.astype(str), SPREAD.astype(str))}
    black = np.zeros((4, 4, 3), np.uint8)
    styled = restyle(chain("Neg(x)"), black, output_range=(0, 2.55), **options)
    np.testing.assert_array_equal(styled[0, 0, ::-1], (100 * CENTRE / SPREAD).round())
