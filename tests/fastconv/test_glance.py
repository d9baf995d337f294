"""Which models are worth reading for fastconv."""

import numpy as np
import onnx
import pytest

import ortc
from ortc.model import wire
from ortc.model.nodes import make_node
from ortc.rewrite.glance import may_convolve

from support.convnets import Builder
from support.kernels import needs_kernels


def with_weights(weights, operator="Conv"):
    net = Builder()
    return net.model(net.op(operator, "x", net.graph.add_constant(weights)))


@pytest.mark.parametrize("operator", ["Conv", "ConvTranspose"])
@pytest.mark.parametrize("element", ["f2", "f4"])
def test_stored_filters(operator, element):
    assert may_convolve(with_weights(np.ones((300, 3, 1, 5), element), operator))


def test_filters_in_a_constant_node():
    net = Builder()
    net.graph.add_node(make_node("Constant", [], "w", value=net.weights(64, 3, 9, 9)))
    assert may_convolve(net.model(net.op("Conv", "x", "w")))


@needs_kernels
def test_dimensions_that_are_packed():
    """As writers of proto3 store them."""
    net = Builder()
    model = onnx.load_from_string(net.model(net.op("Conv", "x", net.weights(8, 3, 1, 1))))
    tensor = model.graph.initializer.pop()
    del tensor.dims[:]
    packed = wire.delimited(1, bytes([8, 3, 1, 1])) + tensor.SerializeToString()
    data = model.SerializeToString() + wire.delimited(7, wire.delimited(5, packed))
    assert ortc.Session(data, ["fastconv"]).run({"x": np.ones((1, 3, 2, 2), "f")})
    assert may_convolve(data)


@pytest.mark.parametrize(
    "model",
    [
        with_weights(np.ones((8, 3, 3), "f")),
        with_weights(np.ones((8, 3, 3, 3, 3), "f")),
        with_weights(np.ones((8, 3, 3, 3), "i1")),
        with_weights(np.ones((1, 3, 1, 1), "f"), "Mul"),
    ],
    ids=["one dimension", "three", "quantized", "no convolution"],
)
def test_what_fastconv_would_leave(model):
    assert not may_convolve(model)
