"""Multiply-adds, and the shapes that they are counted from."""

import numpy as np
import pytest

import ortc
from ortc.tester import count_work

from support import data
from support.models import model, proto


def ones(*shape):
    return np.ones(shape, "f")


def shapes_in(work):
    return {name: shape for node in work.nodes for name, shape in node.outputs.items()}


def real_shapes(source, work):
    with ortc.Session(source, expose=list(shapes_in(work)), optimization="none", threads=1) as run:
        feeds = {value.name: np.ones(work.shapes[value.name], value.dtype) for value in run.inputs}
        return {name: value.shape for name, value in run.run(feeds).items()}


@pytest.mark.parametrize(
    ("shape", "node", "weights", "count"),
    [
        ("1, 4, 8, 8", "Conv<strides = [2, 2]>(x, w)", (6, 4, 3, 3), 6 * 3 * 3 * 4 * 9),
        ("1, 4, 8", "Conv<group = 4, pads = [1, 1]>(x, w)", (4, 1, 3), 4 * 8 * 3),
        ("1, 4, 5, 5", "ConvTranspose<strides = [2, 2]>(x, w)", (4, 6, 2, 2), 100 * 6 * 4),
        ("2, 3, 4", "MatMul(x, w)", (4, 5), 2 * 3 * 4 * 5),
        ("2, 3, 4", "MatMul(x, w)", (4,), 2 * 3 * 4),
        ("4, 3", "Gemm<transA = 1, transB = 1>(x, w)", (5, 4), 3 * 4 * 5),
        ("2, 3, 4", 'Einsum<equation = "...j, kj -> ...k">(x, w)', (5, 4), 2 * 3 * 4 * 5),
        ("3, 4", 'Einsum<equation = "kj,ji">(x, w)', (4, 5), 3 * 4 * 5),
        ("7, 1, 2", "GRU<hidden_size = 2>(x, w, w)", (1, 6, 2), 7 * 2 * 12),
        ("2, 4", "com.microsoft.FusedMatMul<transB = 1>(x, w)", (5, 4), 2 * 4 * 5),
        ("1, 3, 8", "com.microsoft.MultiHeadAttention<num_heads = 2>(x, w, w)", (1, 5, 8), 240),
        ("1, 3, 4", "com.microsoft.Attention<num_heads = 2>(x, w, bias)", (4, 12), 144 + 72),
        ("1, 2, 6, 6", "GridSample(x, w)", (1, 3, 4, 2), 0),
        ("3, 4", "TopK(x, two) , indices", (), 0),
        ("3, 4", "GatherND(x, places)", (), 0),
    ],
)
def test_each_operators_work_and_shape(shape, node, weights, count):
    node, _, more = node.partition(" , ")
    built = proto(
        f"(float[{shape}] x) => (float[] y) {{ y{more and ', ' + more} = {node} }}",
        w=ones(*weights),
        bias=ones(12),
        two=[2],
        places=[[0], [2]],
    )
    built.opset_import.add(domain="com.microsoft", version=1)
    work = count_work(source := built.SerializeToString())
    assert work.multiply_adds == count
    assert shapes_in(work) == real_shapes(source, work)


def test_shapes_that_the_model_computes_and_branches_on():
    source = model(
        """(float[N, 6] x) => (float[] y) {
        size = Shape(x)  rows, columns = Split<num_outputs = 2>(size)
        half = Div(columns, two)  steps = Range(zero, three, one)  last = Gather(steps, two)
        target = Concat<axis = 0>(rows, half, last)  folded = Reshape(x, target)
        is_single = Equal(rows, one)
        y = If(is_single) <then_branch = t () => (float[] a) { a = MatMul(folded, w) },
                           else_branch = e () => (float[] b) { b = Identity(folded) }>
        }""",
        w=ones(2, 5),
        zero=0,
        one=1,
        two=[2],
        three=3,
    )
    for batch, count in (1, 3 * 2 * 5), (4, 0):
        work = count_work(source, dimensions={"N": batch})
        assert work.multiply_adds == count
        assert shapes_in(work) == real_shapes(source, work)


@pytest.mark.parametrize("name", ["models/mnist", "zoo/lyt_net", "zoo/selfie_segmentation"])
def test_every_shape_in_real_models_is_the_runtimes(name):
    work = count_work(path := data(f"{name}.onnx"))
    assert shapes_in(work) == real_shapes(path, work)


def test_work_that_depends_on_the_data_is_not_guessed():
    work = count_work(
        model(
            """(float[4, 4] x) => (float[] y) { a = MatMul(x, x)  places = NonZero(a)
            b = Cast<to = 1>(places)  y = MatMul(w, b) }""",
            w=ones(3, 2),
        )
    )
    assert (work.multiply_adds, work.counted, work.uncounted) == (None, 64, ("MatMul",))


def test_nodes_come_in_order_with_their_parameters_and_shares():
    built = proto(
        """(float[1, 4] x) => (float[] y) {
        y = MatMul(a, shared)  [first] a = MatMul(x, w)  shared = Identity(v) }""",
        w=ones(4, 2),
        v=ones(2, 12),
    )
    nodes = count_work(built.SerializeToString()).nodes
    assert [(n.operator, n.parameters, n.share) for n in nodes] == [
        ("MatMul", 8, 0.25),
        ("Identity", 0, 0),
        ("MatMul", 24, 0.75),
    ]
    assert (nodes[0].name, nodes[0].inputs) == ("first", {"x": (1, 4), "w": (4, 2)})


@pytest.mark.parametrize(
    "node", ["Conv(x)", "Conv<strides = [0, 0]>(x, x)", 'MatMul(x, "")', "MatMul(y, y)"]
)
def test_a_malformed_node_is_not_counted(node):
    source = model(f"(float[1, 1, 4, 4] x) => (float[] y) {{ y = {node} }}")
    assert count_work(source).multiply_adds is None
