"""A network that takes one small size, on a larger photo."""

import numpy as np
import pytest
from PIL import Image

import ortc

from support.models import model
from support.networks import blur, chain, noise, photo, plain_run, restyle

UNIT = {"value_range": (0, 1), "output_range": (0, 1)}


def bound(*steps, **constants):
    """It sums over its picture, so it is neither free nor local."""
    steps = "ReduceSum(x, axes)", "Mul(@, zero)", "Add(x, @)", *steps
    return chain(*steps, shape="1, 3, 48, 48", axes=[2, 3], zero=0.0, **constants)


@pytest.mark.parametrize("depth", [np.uint8(1), np.uint16(257)])
def test_a_change_of_tones_is_carried_to_the_whole_photo(depth):
    picture = photo(300, 410)
    styled = restyle(bound("Sqrt(@)"), picture * depth, **UNIT) / depth
    assert abs(styled - np.sqrt(picture / 255) * 255).mean() < 3
    scaled_back = restyle(bound("Sqrt(@)"), picture, result="painting", **UNIT)
    assert abs(scaled_back - np.sqrt(picture / 255) * 255).mean() > 8


def test_a_network_that_works_on_detail_gets_all_of_it_in_tiles(caplog):
    steps, picture = ['Pad<mode = "edge">(@, p)', "Conv(@, w)"], photo(100, 130)
    constants = {"p": [0, 0, 1, 1] * 2, "w": blur(3)}
    expected = plain_run(chain(*steps, **constants), picture)
    assert abs(restyle(bound(*steps, **constants), picture) - expected).max() <= 1
    assert "blended seams" in caplog.text


def test_past_2048_pixels_a_free_network_keeps_the_detail_too():
    picture = photo(40, 3000)
    mean = "GlobalAveragePool(x)", "Mul(@, zero)", "Add(x, @)"
    for steps in ["Sqrt(@)"], ["Conv<pads = [1, 1, 1, 1]>(@, w)"]:
        source = chain(*mean, *steps, zero=0.0, w=blur(3))
        assert abs(restyle(source, picture, **UNIT) - plain_run(source, picture, (0, 1))).mean() < 3


def inpainter(sides, hole="mask"):
    """It fills the hole with the mean of the rest, and leaves that a little darker."""
    return model(
        f"""(float[1, 3, {sides}] image, float[1, 1, {sides}] mask) => (float[1, 3, {sides}] y) {{
            other = Sub(one, mask)
            hole = Identity({hole})
            keep = Sub(one, hole)
            known = Mul(image, keep)
            total = ReduceSum(known, axes)
            count = ReduceSum(keep, axes)
            mean = Div(total, count)
            patch = Mul(mean, hole)
            whole = Add(known, patch)
            y = Mul(whole, most)
        }}""",
        one=np.float32(1),
        most=np.float32(0.98),
        axes=[2, 3],
    )


def blot():
    """A noisy photo with a black blot in a grey corner, and the blot's mask."""
    picture, mask = noise(300, 400), np.zeros((300, 400), np.uint8)
    picture[200:, 300:] = 200
    picture[250:270, 350:370], mask[250:270, 350:370] = 0, 255
    return picture, mask


@pytest.mark.parametrize("sides", ["64, 64", "24, 24", "H, W"])
@pytest.mark.parametrize("hole", ["mask", "other"])
def test_inpainting_changes_only_the_hole_and_looks_around_that(sides, hole):
    picture, mask = blot()
    fed = mask if hole == "mask" else 255 - mask
    styled = restyle(inpainter(sides, hole), picture, feed={"mask": fed}, **UNIT)
    np.testing.assert_array_equal(styled[mask == 0], picture[mask == 0])
    around = picture[mask == 0].mean() if sides == "H, W" else 200
    assert abs(styled[mask > 0] - 0.98 * around).max() <= 5


@pytest.mark.parametrize("paint", [(0, 0, 0), (255, 255, 255), (255, 0, 0)])
def test_a_mask_may_be_painted_on_a_transparent_layer(paint):
    picture, mask = blot()
    layer = Image.new("RGB", (400, 300), paint)
    layer.putalpha(Image.fromarray(mask))
    results = (restyle(inpainter("H, W"), picture, feed={"mask": m}, **UNIT) for m in (mask, layer))
    np.testing.assert_array_equal(*results)


def test_a_mask_that_marks_nothing_or_two_things_is_refused():
    picture, mask = blot()
    for fed, message in (0 * mask, "is empty"), (np.dstack([picture, 255 - mask]), "transparency"):
        with pytest.raises(ortc.InvalidArgument, match=message):
            restyle(inpainter("H, W"), picture, feed={"mask": fed}, **UNIT)


def test_a_mask_that_seems_inverted_gets_a_note(caplog):
    picture, mask = blot()
    restyle(inpainter("H, W", "other"), picture, feed={"mask": mask}, **UNIT)
    assert "paints where the mask is black" in caplog.text


@pytest.mark.parametrize(
    ("mask_type", "share"),
    [
        ("float[1, 3, H, W]", "Identity(mask)"),
        ("bool[1, 1, H, W]", "Cast<to = 1>(mask)"),
        ("float[1, 1, H, W]", "Div(mask, top)"),
    ],
)
def test_a_mask_is_fed_as_its_input_takes_it(mask_type, share):
    source = model(
        f"""(float[1, 3, H, W] image, {mask_type} mask) => (float[1, 3, H, W] y) {{
            hole = {share}
            dark = Mul(image, hole)
            rest = Sub(image, dark)
            y = Mul(rest, most)
        }}""",
        top=np.float32(255),
        most=np.float32(0.9),
    )
    picture, (_, mask) = noise(300, 400), blot()
    styled = restyle(source, picture, feed={"mask": mask}, **UNIT)
    np.testing.assert_array_equal(styled, picture * (mask == 0)[:, :, None])


def test_a_map_of_strengths_is_no_hole():
    source = model(
        "(float[1, 3, H, W] x, float[1, 1, H, W] more) => (float[1, 3, H, W] y) {y = Add(x, more)}"
    )
    picture = noise(40, 50) // 2
    styled = restyle(source, picture, feed={"more": np.full((40, 50), 25, np.uint8)}, **UNIT)
    np.testing.assert_array_equal(styled, picture + 25)
