"""Where rounding shows most: flat pictures, large means, float16, and real networks."""

import numpy as np
import pytest
from PIL import Image

import ortc
from ortc.model.graph import Graph
from ortc.model.nodes import attribute
from ortc.types import ElementType

from support import data
from support.convnets import Builder
from support.kernels import (
    FEATURES,
    assert_as_on_cpu,
    assert_close,
    needs_kernels,
    only,
    rewritten,
    session_of,
)

pytestmark = needs_kernels


@pytest.fixture(params=FEATURES)
def each_width(request):
    with only(FEATURES[request.param]):
        yield


def run(model, x):
    graph = rewritten(model)
    (result,) = session_of(graph).run({"x": x}).values()
    return result, graph


@pytest.mark.parametrize("outputs, kernel", [(16, 3), (16, 9), (3, 9), (32, 5)])
def test_a_flat_picture_stays_flat(each_width, outputs, kernel):
    """Normalisation magnifies any difference between its pixels 300 times."""
    net = Builder(channels=16 if outputs == 3 else 3)
    convolved = net.conv(net.reflect("x", kernel // 2), outputs, kernel, pad=0)
    zeros = np.zeros(outputs, "f")
    y = net.op("InstanceNormalization", convolved, zeros + 1, zeros)
    result, _ = run(net.model(y), np.full((1, net.channels["x"], 61, 83), 200, "f"))
    assert not result.any()


def test_a_mean_far_larger_than_the_spread(each_width):
    net = Builder(channels=20)
    copied = net.op("Conv", "x", np.eye(20)[..., None, None])
    y = net.op("InstanceNormalization", copied, np.ones(20), np.zeros(20))
    x = np.random.default_rng(0).normal(10_000, 1, (2, 20, 150, 170)).astype("f")
    exact = x - x.mean((2, 3), "f8", keepdims=True)
    exact /= np.sqrt(exact.var((2, 3), keepdims=True) + 1e-5)
    result, _ = run(net.model(y), x)
    assert_close({"y": result}, {"y": exact.astype("f")})


@pytest.mark.parametrize("kernel, stride", [(3, 1), (3, 2), (9, 1)])
def test_a_large_bias_costs_few_roundings(each_width, kernel, stride):
    def network(bias):
        net = Builder(channels=32)
        weights = net.weights(16, 32, kernel, kernel, spread=0.05)
        return net.model(net.op("Conv", "x", weights, np.full(16, bias), strides=[stride] * 2))

    x = np.random.default_rng(0).normal(0, 1, (1, 32, 40, 40)).astype("f")
    (small, _), (large, _) = run(network(0.0), x), run(network(1e4), x)
    np.testing.assert_allclose(large - 1e4, small, atol=3 * np.spacing(np.float32(1e4)))


def test_an_infinity_spreads_no_further_than_its_tiles(each_width):
    net = Builder(channels=32)
    x = np.ones((1, 32, 40, 40), "f")
    x[0, 0, 21, 21] = np.inf
    result, graph = run(net.model(net.conv("x", 32)), x)
    assert attribute(graph.nodes()[0], "method") == "winograd"
    assert not np.isfinite(result[..., 20:23, 20:23]).any()
    result[..., 20:24, 20:24] = 0
    assert np.isfinite(result).all()


def test_float16_is_computed_in_float32():
    weights = np.random.default_rng(0).normal(0, 0.1, (2, 16, 16, 3, 3)).astype("f2")
    x = np.random.default_rng(1).random((1, 16, 20, 20)).astype("f2")

    def network(element):
        graph = Graph.new("network")
        y = graph.add_input("x", element, x.shape)
        for layer in weights.astype(element.dtype):
            y = graph.op("Relu", graph.op("Conv", y, graph.add_constant(layer)))
        graph.add_output(y, element)
        return graph.serialize()

    halves, _ = run(network(ElementType.FLOAT16), x)
    floats, _ = run(network(ElementType.FLOAT32), x.astype("f"))
    np.testing.assert_array_equal(halves, floats.astype("f2"), strict=True)


@pytest.mark.parametrize("element, casts", [(ElementType.FLOAT16, 2), (ElementType.FLOAT32, 3)])
def test_a_cast_to_float16_is_skipped_only_in_a_model_of_float16(element, casts):
    graph, weights = Graph.new("network"), np.ones((8, 8, 1, 1), element.dtype)
    y = graph.op("Conv", graph.add_input("x", element, (1, 8, 4, 4)), graph.add_constant(weights))
    for to in ElementType.FLOAT32, ElementType.FLOAT16, ElementType.FLOAT32, ElementType.FLOAT16:
        y = graph.op("Cast", y, to=to)
    graph.add_output(y, ElementType.FLOAT16)
    x = np.ones((1, 8, 4, 4), element.dtype)
    assert len(assert_as_on_cpu(graph.serialize(), {"x": x}).nodes("Cast")) == casts


def photo(size):
    picture = Image.open(data("images/photos/fish_720.png")).convert("RGB").resize(size[::-1])
    return np.asarray(picture, "f").transpose(2, 0, 1)[None].copy()


@pytest.mark.parametrize(
    "name, size, white",
    [
        ("style/candy.onnx", (720, 720), 255),
        ("zoo/janai_superultra_2x.onnx", (70, 90), 1),
        ("zoo/zero_dce_180x320.onnx", (180, 320), 1),
    ],
)
def test_real_networks(name, size, white):
    session = ortc.Session(data(name), ["fastconv"])
    assert "fastconv" in session.placement()
    feeds = {session.inputs[0].name: photo(size) * np.float32(white / 255)}
    assert_close(session.run(feeds), ortc.Session(data(name)).run(feeds))


@pytest.mark.parametrize(
    "kernel",
    [np.ones((5, 5)), np.outer([1, 4, 6, 4, 1], [-1, -2, 0, 2, 1]), np.arange(25).reshape(5, 5)],
    ids=["box", "Sobel", "one sign"],
)
@pytest.mark.parametrize("channels", [1, 32])
def test_a_handmade_filter_gives_exact_results_on_a_mask(each_width, kernel, channels):
    net = Builder(channels=channels)
    weights = np.tile(kernel.astype("f"), (channels, channels, 1, 1))
    model = net.model(net.op("Conv", "x", weights, pads=[2] * 4))
    mask = np.zeros((1, channels, 40, 40), "f")
    mask[..., 9:22, 14:31] = 1
    np.testing.assert_array_equal(
        run(model, mask)[0], *ortc.Session(model).run({"x": mask}).values()
    )


def test_the_average_of_ones_is_one():
    net = Builder(channels=8)
    copied = net.op("Conv", "x", np.eye(8)[..., None, None])
    model = net.model(net.op("AveragePool", copied, kernel_shape=[11, 11]))
    result, graph = run(model, np.ones((1, 8, 12, 12), "f"))
    assert graph.nodes()[-1].op_type == "FastAveragePool"
    assert (result == 1).all()


def test_a_large_mean_is_subtracted_before_the_scaling():
    net = Builder(channels=4)
    model = net.model(net.conv(net.op("Div", net.op("Sub", "x", 101325.0), 3.0), 8))
    x = 101325 + net.weights(1, 4, 6, 6, spread=3)
    assert_as_on_cpu(model, {"x": x})


@pytest.mark.parametrize("spelling", ["Div", "Reciprocal"])
def test_a_convolution_that_is_divided_by_a_count_of_pixels(spelling):
    """As in depth completion. Where no pixel is valid, that is 0 / 1e-8."""
    net = Builder(channels=32)
    weighed = net.op("Conv", "x", net.weights(32, 32, 3, 3), pads=[1] * 4)
    count = net.op(
        "Add", net.op("Conv", net.op("Abs", "x"), np.ones((1, 32, 3, 3)), pads=[1] * 4), 1e-8
    )
    y = (
        net.op("Div", weighed, count)
        if spelling == "Div"
        else net.op("Mul", weighed, net.op(spelling, count))
    )
    x = net.weights(1, 32, 40, 40)
    x[..., 9:22, 14:31] = 0
    assert_as_on_cpu(net.model(y), {"x": x})


@pytest.mark.parametrize("side", [5, 7, 11])
def test_a_quotient_that_is_compared_is_exact(side):
    """An erosion."""
    net = Builder(channels=1)
    share = net.op("Div", net.op("Conv", "x", np.ones((1, 1, side, side))), float(side**2))
    model = net.model(net.op("Cast", net.op("Equal", share, 1.0), to=ElementType.FLOAT32))
    assert run(model, np.ones((1, 1, 16, 16), "f"))[0].all()


def test_a_division_by_a_mean_whose_reciprocal_overflows():
    net = Builder(channels=8)
    x = net.op("Relu", net.op("Conv", "x", np.eye(8).reshape(8, 8, 1, 1)))
    model = net.model(net.op("Div", x, net.op("GlobalAveragePool", x)))
    faint = np.zeros((1, 8, 4, 4), "f")
    faint[:, :, :2] = 2.0**-130
    assert np.array_equal(run(model, faint)[0], 2 * (faint > 0))
