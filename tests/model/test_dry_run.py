"""A dry run, against the shapes that the runtime gives."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import ortc
from ortc.model.graph import Graph
from ortc.model.shapes.dry_run import dry_run

from support import data
from support.networks import chain, weights

CONSTANTS = {
    **weights(w=(4, 4, 3, 2), deep=(4, 1, 3, 3), row=(1, 1, 1, 6), four=4),
    "twice": np.float32([1, 1, 2, 2]),
    "less": np.float32([1, 1, 0.7, 0.5]),
    "pads": [0, 0, 3, 1, 0, 0, -1, 4],
    "starts": [1, -6],
    "ends": [-1, 99],
    "axes": [2, 3],
    "strides": [2, 1],
    "backwards": [-1, -2],
    "rows": [1, 4, -1, 2],
    "repeats": [1, 1, 2, 1],
}
STEPS = [
    "Conv(@, w)",
    "Conv<strides = [2, 3], pads = [1, 0, 2, 1], dilations = [2, 1]>(@, w, four)",
    'Conv<strides = [2, 2], auto_pad = "SAME_UPPER", group = 4>(@, deep)',
    "ConvTranspose<strides = [2, 2], pads = [1, 0, 1, 1], output_padding = [1, 0]>(@, w)",
    'ConvTranspose<strides = [2, 2], auto_pad = "SAME_LOWER">(@, w)',
    "AveragePool<kernel_shape = [2, 3], strides = [2, 2], ceil_mode = 1>(@)",
    "AveragePool<kernel_shape = [3, 3], strides = [2, 2], pads = [1, 1, 1, 1]>(@)",
    "GlobalAveragePool(@)",
    "ReduceMean<axes = [-1]>(@)",
    'Resize(@, "", twice)',
    'Resize<mode = "linear">(@, "", less)',
    "Pad(@, pads)",
    "Slice(@, starts, ends, axes, strides)",
    "Slice(@, ends, starts, axes, backwards)",
    "Transpose<perm = [0, 1, 3, 2]>(@)",
    "Reshape(@, rows)",
    "Tile(@, repeats)",
    "Add(@, row)",
    "Add(@, x)",
    "Concat<axis = -2>(@, x)",
    "MatMul(@, x)",
]


def both_shapes(source, shape):
    graph = Graph.load(source)
    name, output = graph.proto.input[0].name, graph.proto.output[0].name
    trace = dry_run(graph, {name: shape})
    try:
        with ortc.Session(source, threads=1, optimization="none", log_level=50) as session:
            real = session.run({name: np.ones(shape, session.inputs[0].dtype)})[output].shape
    except ortc.OrtError:
        real = None
    return trace and trace.shapes[output], real


@settings(max_examples=200)
@given(
    st.lists(st.sampled_from(STEPS), min_size=1, max_size=2), st.integers(9, 14), st.integers(9, 14)
)
def test_the_shape_or_the_failure_is_the_runtimes(steps, height, width):
    source = chain(*steps, shape="1, 4, H, W", **CONSTANTS)
    predicted, real = both_shapes(source, (1, 4, height, width))
    if real and 0 not in real and (predicted or steps[-1].startswith(("Add", "Concat", "MatMul"))):
        assert predicted == real
    elif real is None and len(steps) == 1:
        assert predicted is None


@pytest.mark.parametrize("step", STEPS)
def test_each_operator_is_known(step):
    source = chain(step, shape="1, 4, H, W", **CONSTANTS)
    predicted, real = both_shapes(source, (1, 4, 6, 6))
    assert predicted == real is not None


def test_sizes_that_are_computed_from_shapes():
    source = chain(
        "Shape(x)",
        "Slice(@, two, four)",
        "Cast<to = 1>(@)",
        "Mul(@, more)",
        "Floor(@)",
        "Cast<to = 7>(@)",
        "Div(@, two)",
        "Concat<axis = 0>(lead, @)",
        'Resize(x, "", "", @)',
        two=[2],
        four=[4],
        more=1.5,
        lead=[1, 3],
    )
    assert both_shapes(source, (1, 3, 11, 30)) == ((1, 3, 8, 22),) * 2


@pytest.mark.parametrize("step", ["NonZero(x)", "Conv(x)", "Transpose<perm = [9]>(x)"])
def test_an_unknown_or_malformed_node_ends_it(step):
    assert dry_run(Graph.load(chain(step)), {"x": (1, 3, 8, 8)}) is None


@pytest.mark.parametrize(
    ("name", "shape"),
    [
        ("zoo/janai_span_2x_fp16.onnx", (1, 3, 21, 30)),
        ("zoo/selfie_segmentation.onnx", (1, 256, 256, 3)),
        ("zoo/mediapipe.onnx", (1, 144, 256, 3)),
    ],
)
def test_real_exports(name, shape):
    predicted, real = both_shapes(data(name), shape)
    assert predicted == real is not None
