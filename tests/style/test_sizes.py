"""Freeing an export size, and what happens to a model that stays bound to it."""

import itertools
import os

import numpy as np
import onnx
import pytest
from hypothesis import assume, given
from hypothesis import strategies as st

import ortc
from ortc._library import library
from ortc.model.graph import Graph
from ortc.model.shapes import infer
from ortc.recipe.describe import PictureModel, describe
from ortc.recipe.overrides import Overrides
from ortc.rewrite.free_size import declare_inputs, size_free_nodes, supersede
from ortc.style import Styler
from ortc.style.options import StyleOptions
from ortc.style.plan import make_plan

from support import python
from support.models import model, save, to_ort_format
from support.networks import blur, chain, noise, photo, plain_run, pytorch_like, restyle, weights

BYTES = {"value_range": (0, 255), "output_range": (0, 255)}
GLOBAL = "GlobalAveragePool(x)", "Sub(x, @)", "Add(@, grey)"


def pairs(low, high):
    return st.lists(st.integers(low, high), min_size=2, max_size=2)


def run(source, shape):
    x = np.random.default_rng(1).normal(size=shape).astype(np.float32)
    with ortc.Session(source, threads=1, log_level=50) as session:
        (y,) = session.run({session.inputs[0].name: x}).values()
    return y


def freed(source, shape):
    graph = Graph.load(source)
    name = graph.proto.input[0].name
    supersede(graph, size_free_nodes(graph, infer(graph, {name: shape})))
    declare_inputs(graph, {name: (*shape[:2], "H", "W")})
    return graph.serialize()


@given(
    pairs(3, 8), pairs(1, 5), pairs(2, 3), pairs(-3, 1), st.sampled_from(["NOTSET", "SAME_UPPER"])
)
def test_output_shape_becomes_padding(size, kernel, strides, change, auto_pad):
    wanted = ((np.array(size) - 1) * strides + kernel + change).tolist()
    assume(all(np.greater_equal(wanted, size)))
    source = chain(
        f"""ConvTranspose<strides = {strides}, output_shape = {wanted},
                          auto_pad = "{auto_pad}">(x, w)""",
        shape=f"1, 2, {size[0]}, {size[1]}",
        **weights(w=(2, 3, *kernel)),
    )
    free = freed(source, (1, 2, *size))
    np.testing.assert_array_equal(run(free, (1, 2, *size)), run(source, (1, 2, *size)))
    assert run(free, (1, 2, size[0] + 1, size[1])).shape[2:] == (wanted[0] + strides[0], wanted[1])


@pytest.mark.parametrize("upsampling", ["scales", "sizes"])
def test_a_pytorch_export_is_freed(upsampling, caplog):
    source, square, other = pytorch_like(upsampling), noise(224, 224), noise(100, 66)
    assert abs(restyle(source, square) - plain_run(source, square)).max() <= 1
    free = freed(pytorch_like("scales"), (1, 3, 224, 224))
    assert abs(restyle(source, other) - plain_run(free, other)).max() <= 1
    assert restyle(source, noise(101, 67)).shape == (101, 67, 3)
    assert "resizing" not in caplog.text


def test_a_group_norm_that_reads_its_shape_is_freed():
    def export(shape):
        steps = "Shape(x)", "Reshape(x, groups)", "InstanceNormalization(@, a, b)", "Reshape(@, v1)"
        one = np.float32([1])
        return chain(*steps, shape=shape, groups=[0, 1, -1], a=40 * one, b=128 * one)

    picture = photo(70, 90)
    expected = plain_run(export("1, 3, H, W"), picture)
    assert abs(restyle(export("1, 3, 32, 32"), picture) - expected).max() <= 1


@pytest.mark.parametrize("shape", ["1, 3, 48, 48", "1, 3, H, W"])
@pytest.mark.parametrize("factor", [1, 2])
def test_a_baked_crop_keeps_the_whole_picture(shape, factor):
    source = chain(
        'Resize(x, "", scales)',
        "Slice(@, starts, ends, axes)",
        shape=shape,
        scales=np.float32([1, 1, factor, factor]),
        starts=[0, 0],
        ends=[48 * factor] * 2,
        axes=[2, 3],
    )
    picture = noise(100, 130)
    expected = picture.repeat(factor, 0).repeat(factor, 1)
    np.testing.assert_array_equal(restyle(source, picture), expected)


@pytest.mark.parametrize(
    "steps",
    [
        ["ReduceSum(x, axes)", "Div(@, count)"],
        ["AveragePool<kernel_shape = [32, 32]>(x)"],
        ["AveragePool<kernel_shape = [32, 32], strides = [32, 32]>(x)", 'Resize(@, "", "", full)'],
        ["AveragePool<kernel_shape = [16, 16], strides = [16, 16]>(x)", 'Resize(@, "", "", full)'],
        ["Conv(x, everything)"],
        ["Shape(x)", "Reshape(x, rows)", "Transpose<perm = [0, 1, 3, 2]>(@)", "Reshape(@, v1)"],
    ],
    ids=["divisor", "window", "window and resize", "coarse grid", "kernel", "width"],
)
def test_a_baked_size_is_not_freed(steps, caplog):
    source = chain(
        *steps,
        "Sub(x, @)",
        "Add(@, grey)",
        shape="1, 3, 32, 32",
        axes=[2, 3],
        count=1024.0,
        full=[1, 3, 32, 32],
        everything=blur(32),
        rows=[1, 3, -1, 32],
        grey=128.0,
    )
    styler = Styler(source, **BYTES)
    for _ in range(2):
        assert abs(styler(photo(96, 128)).mean() - 128) < 2
    (note,) = caplog.messages
    assert "fixed at 32x32" in note


def test_a_model_that_only_claims_a_free_size_is_tiled():
    source = chain(
        "SpaceToDepth<blocksize = 2>(x)",
        "Reshape(@, groups)",
        "Reshape(@, planes)",
        "DepthToSpace<blocksize = 2>(@)",
        groups=[1, 2, 6, 20, 28],
        planes=[1, 12, 20, 28],
    )
    np.testing.assert_array_equal(restyle(source, noise(90, 71)), noise(90, 71))


def test_a_free_models_own_working_size_is_left_alone():
    steps = "Shape(x)", 'Resize(x, "", "", fixed)', 'Resize(@, "", "", v1)'
    source, picture = chain(*steps, fixed=[1, 3, 512, 512]), noise(600, 640)
    np.testing.assert_array_equal(restyle(source, picture), plain_run(source, picture))


@pytest.mark.parametrize("declared", ["float[]", "float[1, 3, 256, 256]"])
def test_a_size_that_only_the_output_still_declares_changes_nothing(declared):
    steps = "Shape(x)", 'Resize<mode = "linear">(x, "", "", fixed)', 'Resize(@, "", "", v1)'
    source, picture = chain(*steps, result=declared, fixed=[1, 3, 32, 32]), noise(300, 400)
    assert abs(restyle(source, picture, **BYTES) - plain_run(source, picture)).max() <= 1


EMPTYING = {
    "pools": [
        *["MaxPool<kernel_shape = [3, 3], strides = [3, 3]>(@)"] * 4,
        "Conv<pads = [1, 1, 1, 1]>(@, w)",
    ],
    "a crop": ["Slice(@, starts, ends, axes)", "InstanceNormalization(@, gain, mid)"],
}
ENDINGS = {
    "small": [],
    "enlarged": ['Resize(@, "", "", v1)'],
    "fixed": ['Resize(@, "", "", fixed)'],
    "not followed": ["NonZero(x)", "Size(@)", "Cast<to = 1>(@)", "Min(@, zero)", "Add(@, {last})"],
}


def test_no_picture_is_so_small_that_a_tensor_is_left_empty(tmp_path):
    """The runtime dies of that, so this runs in a process of its own."""
    three, paths = np.ones(3, "f"), []
    constants = {"w": blur(3), "gain": 40 * three, "mid": 128 * three, "fixed": [1, 3, 9, 9]}
    constants |= {"starts": [40, 40], "ends": [-40, -40], "axes": [2, 3], "zero": 0.0}
    for (kind, steps), (end, ending) in itertools.product(EMPTYING.items(), ENDINGS.items()):
        ending = [step.replace("{last}", f"v{len(steps) + 2}") for step in ending]
        source = chain("Shape(x)", "Identity(x)", *steps, *ending, **constants)
        paths.append(save(tmp_path / f"{kind}, {end}.onnx", source))
    code = """
        import sys, numpy as np, ortc.style
        for path in sys.argv[1:]:
            for options in {}, {"size": 2}, {"tile": 16}:
                styler = ortc.style.Styler(path, value_range=(0, 255), result="painting", **options)
                for size in (1, 1), (2, 300), (70, 3), (80, 80):
                    assert styler(np.zeros((*size, 3), "u1")).shape == (*size, 3), path
    """
    python(code, *paths)


def test_a_style_that_sees_the_whole_picture_works_at_2048(caplog):
    source, picture = chain(*GLOBAL, grey=128.0), noise(64, 3000)
    assert abs(restyle(source, picture, size=None) - plain_run(source, picture)).max() <= 1
    assert not any("working at" in message for message in caplog.messages)
    styled = restyle(source, picture, result="painting")
    assert styled.shape == picture.shape
    assert abs(styled - plain_run(source, picture)).mean() > 10
    assert "working at 2048 px" in caplog.text


def test_a_size_that_is_given_holds_for_a_local_network_too(caplog):
    source, picture = chain("Identity(x)"), noise(8, 3000)
    np.testing.assert_array_equal(restyle(source, picture), picture)
    assert not caplog.messages
    assert (restyle(source, picture, size=2048) != picture).any()
    assert "working at 2048 px" in caplog.text


def test_an_upscaler_that_sees_the_whole_picture_gets_all_of_it():
    source = chain(*GLOBAL, 'Resize(@, "", s)', grey=128.0, s=np.float32([1, 1, 2, 2]))
    picture = noise(64, 3000)
    assert abs(restyle(source, picture) - plain_run(source, picture)).max() <= 1


def test_an_upscaler_by_a_fraction_keeps_its_factor():
    source = chain('Resize(x, "", s)', s=np.float32([1, 1, 1.5, 1.5]))
    picture = noise(64, 100)
    np.testing.assert_array_equal(restyle(source, picture), plain_run(source, picture))


def test_a_size_that_is_baked_into_one_side_is_not_freed():
    steps = "ReduceSum(x, rows)", "Div(@, count)", "Sub(x, @)", "Add(@, grey)"
    source = chain(*steps, shape="1, 3, 32, W", rows=[2], count=32.0, grey=128.0)
    assert abs(restyle(source, photo(96, 128), **BYTES).mean() - 128) < 2


def test_a_mask_of_half_the_size_is_resized_back():
    source = chain("AveragePool<kernel_shape = [2, 2], strides = [2, 2]>(x)")
    flat = np.full((31, 45, 3), 99, np.uint8)
    np.testing.assert_array_equal(restyle(source, flat), flat)


def test_a_graph_that_cannot_be_followed_is_measured_by_trial(tmp_path):
    source = chain(
        "SpaceToDepth<blocksize = 4>(x)",
        'Einsum<equation = "nchw->nchw">(@)',
        "DepthToSpace<blocksize = 4>(@)",
        'Resize(@, "", s)',
        s=np.float32([1, 1, 3, 3]),
    )
    picture = noise(70, 81)
    for each in source, to_ort_format(source, tmp_path / "m.ort"):
        np.testing.assert_array_equal(restyle(each, picture), picture.repeat(3, 0).repeat(3, 1))


def test_a_result_past_the_limit_is_refused_before_the_work():
    styler = Styler(chain('Resize(x, "", s)', s=np.float32([1, 1, 4, 4])))
    assert styler.result_size(7900, 7900) == (31600, 31600)
    with pytest.raises(ortc.InvalidArgument, match=r"32000x32000.*1,000 megapixels"):
        styler(np.broadcast_to(np.uint8(0), (8000, 8000, 3)))


def with_external_weights(folder):
    source = chain("Conv<pads = [4, 4, 4, 4]>(x, w)", shape="1, 3, 32, 32", w=blur(9))
    folder.mkdir()
    path, built = folder / "model.onnx", onnx.load_from_string(source)
    onnx.save(built, path, save_as_external_data=True, location="w.bin", size_threshold=0)
    return path


@pytest.mark.posix
def test_a_model_behind_links_gives_what_it_gives_from_a_folder(tmp_path, caplog):
    plain, snapshot = with_external_weights(tmp_path / "plain"), tmp_path / "snapshots/main"
    snapshot.mkdir(parents=True)
    (tmp_path / "blobs").mkdir()
    for blob, name in ("1a", "model.onnx"), ("2b", "w.bin"):
        save(tmp_path / "blobs" / blob, plain.with_name(name).read_bytes())
        os.symlink(f"../../blobs/{blob}", snapshot / name)
    picture = noise(20, 70)
    np.testing.assert_array_equal(
        restyle(snapshot / "model.onnx", picture), restyle(plain, picture)
    )
    assert "fixed" not in caplog.text


def test_missing_weights_are_an_error_that_names_them(tmp_path):
    path = with_external_weights(tmp_path / "plain")
    path.with_name("w.bin").unlink()
    with pytest.raises(ortc.OrtError, match=r"needs the file 'w\.bin'"):
        restyle(path, noise(8, 8))


@pytest.mark.parametrize("name", ["w", "s"])
def test_a_damaged_tensor_is_an_error(name):
    steps = "Conv(x, w)", 'Resize(@, "", s)'
    source = chain(*steps, shape="1, 3, 8, 8", w=blur(1), s=np.float32([1, 1, 2, 2]))
    built = onnx.load_from_string(source)
    (tensor,) = (tensor for tensor in built.graph.initializer if tensor.name == name)
    tensor.raw_data = tensor.raw_data[:-3]
    called = "scales" if name == "s" and library().api_version == 24 else name
    with pytest.raises(ortc.OrtError, match=rf"\b{called}\b"):
        restyle(built.SerializeToString(), noise(9, 9))


def test_patches_of_14_pixels_cover_the_whole_picture():
    steps = "Conv<strides = [14, 14]>(x, w)", 'Resize(@, "", back)'
    source = chain(*steps, w=blur(14), back=np.float32([1, 1, 14, 14]))
    picture = noise(3, 4).repeat(14, 0).repeat(14, 1)[:37, :50]
    np.testing.assert_array_equal(restyle(source, picture, **BYTES)[:28, :42], picture[:28, :42])


def test_attention_over_the_whole_picture_gets_a_size_that_fits_in_memory():
    source = model(
        """(float[1, 3, H, W] x) => (float[1, 3, H, W] y) {
            patches = AveragePool<kernel_shape = [8, 8], strides = [8, 8]>(x)
            row = Reshape(patches, flat)
            column = Transpose<perm = [0, 2, 1]>(row)
            table = MatMul(column, row)
            most = ReduceMax<keepdims = 0>(table)
            y = Min(x, most)
        }""",
        opset=17,
        flat=[1, 3, -1],
    )
    recipe = describe(PictureModel.read(source), Overrides(result="painting", **BYTES))
    height, width = make_plan((3000, 4000), recipe, StyleOptions()).size
    assert 1.8e9 < 4 * (height * width / 64) ** 2 < 2.1e9


def test_the_size_of_an_ort_model_is_not_tried_where_its_trim_leaves_nothing(tmp_path):
    steps = "Slice(x, starts, ends, axes)", "InstanceNormalization(@, gain, mid)"
    constants = {"starts": [40, 40], "ends": [-40, -40], "axes": [2, 3]}
    constants |= {"gain": np.float32([50] * 3), "mid": np.float32([128] * 3)}
    source = chain(*steps, **constants)
    assert restyle(to_ort_format(source, tmp_path / "m.ort"), noise(9, 12)).shape == (9, 12, 3)
    hidden = chain(*steps, "Shape(x)", 'Resize(v2, "", "", @)', **constants)
    assert restyle(to_ort_format(hidden, tmp_path / "n.ort"), noise(90, 99)).shape == (90, 99, 3)
