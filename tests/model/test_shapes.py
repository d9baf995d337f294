"""`infer`, against the shapes that the runtime gives."""

import numpy as np
import pytest
from hypothesis import assume, given, settings
from hypothesis import strategies as st

import ortc
from ortc.model.graph import Graph
from ortc.model.shapes import Free, infer, typical

from support import data
from support.models import model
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
    "flat": [0, 4, -1, 1],
}
STEPS = [
    "Conv(@, w)",
    "Conv<strides = [2, 3], pads = [1, 0, 2, 1], dilations = [2, 1]>(@, w, four)",
    'Conv<strides = [2, 2], auto_pad = "SAME_UPPER", group = 4>(@, deep)',
    "ConvTranspose<strides = [2, 2], pads = [1, 0, 1, 1], output_padding = [1, 0]>(@, w)",
    'ConvTranspose<strides = [2, 2], auto_pad = "SAME_LOWER">(@, w)',
    "AveragePool<kernel_shape = [2, 3], strides = [2, 2], ceil_mode = 1>(@)",
    "AveragePool<kernel_shape = [3, 3], strides = [2, 2], pads = [1, 1, 1, 1]>(@)",
    "MaxPool<kernel_shape = [3, 3], strides = [2, 2]>(@)",
    "GlobalAveragePool(@)",
    "ReduceMean<axes = [-1]>(@)",
    'Resize(@, "", twice)',
    'Resize<mode = "linear">(@, "", less)',
    "Pad(@, pads)",
    "Slice(@, starts, ends, axes, strides)",
    "Slice(@, ends, starts, axes, backwards)",
    "Transpose<perm = [0, 1, 3, 2]>(@)",
    "Reshape(@, rows)",
    "Reshape(@, flat)",
    "Tile(@, repeats)",
    "Add(@, row)",
    "Add(@, x)",
    "Concat<axis = -2>(@, x)",
    "MatMul(@, x)",
]


def real_shapes(source, shape, inner=()):
    """None if the runtime refuses to run it."""
    try:
        with ortc.Session(source, threads=1, optimization="none", expose=inner) as session:
            feeds = {session.inputs[0].name: np.ones(shape, session.inputs[0].dtype)}
            return {name: value.shape for name, value in session.run(feeds).items()}
    except ortc.OrtError:
        return None


def both_shapes(source, shape):
    graph = Graph.load(source)
    name, output = graph.proto.input[0].name, graph.proto.output[0].name
    return infer(graph, {name: shape}).shapes[output], real_shapes(source, shape)[output]


chains = st.lists(st.sampled_from(STEPS), min_size=1, max_size=3)
sides = st.integers(1, 14)


@settings(max_examples=300)
@given(chains, sides, sides)
def test_the_shape_or_the_failure_is_the_runtimes(steps, height, width):
    source, shape = chain(*steps, shape="1, 4, H, W", **CONSTANTS), (1, 4, height, width)
    found = infer(Graph.load(source), {"x": shape})
    assume(not found.empty)  # the runtime may crash
    real = real_shapes(source, shape)
    assert found.runs is (real is not None)
    assert found.shapes.get("y") == (real and real["y"])


@settings(max_examples=300)
@given(chains, st.tuples(st.integers(1, 2), st.just(4), sides, sides), st.sets(st.integers(0, 3)))
def test_what_is_proved_holds_at_any_size_of_any_free_axis(steps, shape, free):
    declared = ", ".join("N" if axis in free else str(side) for axis, side in enumerate(shape))
    graph = Graph.load(source := chain(*steps, shape=declared, **CONSTANTS))
    dry = infer(graph, {"x": shape})
    assume(dry.runs and not dry.empty)
    proof, lengths = infer(graph), {}
    for name, real in real_shapes(
        source, shape, ["x", *(n.output[0] for n in graph.nodes())]
    ).items():
        for side, length in zip(proof.tensors[name].shape, real, strict=True):
            assert length == (lengths.setdefault(side, length) if isinstance(side, Free) else side)


@pytest.mark.parametrize("step", STEPS)
def test_each_operator_is_known(step):
    source = chain(step, shape="1, 4, H, W", **CONSTANTS)
    predicted, real = both_shapes(source, (1, 4, 6, 6))
    assert predicted == real


def test_free_lengths_are_followed_through_a_channel_shuffle_and_a_resize():
    source = model(
        """(float[N, 4, H, W] x) => (float[] y) {
        c = Conv<pads = [1, 1, 1, 1]>(x, w)  size = Shape(c)
        n = Slice(size, zero, one)  hw = Slice(size, two, four)
        groups = Concat<axis = 0>(n, two, two, hw)  split = Reshape(c, groups)
        turned = Transpose<perm = [0, 2, 1, 3, 4]>(split)
        whole = Concat<axis = 0>(n, any, hw)  shuffled = Reshape(turned, whole)
        twice = Mul(hw, two)  target = Concat<axis = 0>(n, four, twice)
        y = Resize(shuffled, "", "", target)  channels = Gather(size, one) }""",
        **weights(w=(4, 4, 3, 3)),
        zero=[0],
        one=[1],
        two=[2],
        four=[4],
        any=[-1],
    )
    found = infer(Graph.load(source))
    batch, _, height, width = found.tensors["x"].shape
    assert (
        found.tensors["y"].shape
        == (batch, 4, 2 * height, 2 * width)
        != (batch, 4, *[2 * width] * 2)
    )
    assert list(map(typical, found.tensors["y"].shape)) == [1, 4, 512, 512]
    assert (found.constant("channels"), found.constant("hw")) == ([4], None)
    assert [step.resizing()[0] for step in found.steps if step.operator == "Resize"] == [
        [1, 1, 2, 2]
    ]


def test_nothing_is_taken_on_the_models_word():
    source = model(
        """(float[1, 3, 8, 8] x, int64[2] rows) => (float[1, 3, 4, 4] y, float[] z) {
        y = local.Unknown(x)  z = Reshape(x, rows) }""",
        rows=[3, 64],  # a run may replace it
    )
    found = infer(Graph.load(source))
    assert "y" not in found.tensors
    assert [type(side) for side in found.tensors["z"].shape] == [Free, Free]
    assert infer(Graph.load(source), trusting=True).shapes["y"] == (1, 3, 4, 4)


def test_it_goes_on_past_what_it_does_not_know():
    source = chain("local.Unknown(x)", "Conv(@, w)", **weights(w=(5, 3, 1, 1)))
    found = infer(Graph.load(source), {"x": (1, 3, 8, 8)})
    assert (found.runs, found.unknown[0].operator) == (None, "local.Unknown")
    assert found.tensors["y"].shape[1] == 5


def test_it_names_the_first_empty_tensor():
    graph = Graph.load(chain("MaxPool<kernel_shape = [2, 2]>(x)", "Relu(@)"))
    assert [infer(graph, {"x": (1, 3, side, 9)}).empty for side in (1, 2)] == ["v1", None]


@pytest.mark.parametrize(
    ("element", "value", "result"), [(1, 0.1, None), (10, 0.5, [0.5]), (6, 2.0**40, None)]
)
def test_a_value_is_known_only_if_its_type_holds_it(element, value, result):
    source = chain(f"Cast<to = {element}>(c)", "Cast<to = 10>(@)", c=value)
    assert infer(Graph.load(source)).constant("y") == result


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
def test_an_unknown_or_malformed_node_leaves_the_run_in_doubt(step):
    assert infer(Graph.load(chain(step)), {"x": (1, 3, 8, 8)}).runs is None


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
    assert predicted == real
