"""`ortc compare` and compare_models."""

import re
from pathlib import Path

import numpy as np
import onnx
import pytest

from ortc import InvalidArgument, Unimplemented
from ortc.tester import Inputs, compare_models, stages, taps
from ortc.tester.sides import Side

from support import data
from support.cli import as_json, ortc
from support.convnets import Builder
from support.models import RELU, SUM_AND_DIFFERENCE, identity, model, proto, save, to_ort_format

pytestmark = pytest.mark.usefixtures("here")

WEIGHTS = np.random.default_rng(0).normal(size=(3, 16, 16)).astype("f")


def perceptron(error=0.0, scale=1.0):
    """`error` is added to one weight of the second layer, and `scale` shrinks that layer."""
    w0, w1, w2 = WEIGHTS.copy()
    w1[:, 5] += error
    return proto(
        """(float[N, 16] x) => (float[N, 16] y) {
        [first] a = MatMul(x, w0)  b = Relu(a)
        [second] c = MatMul(b, w1)  size = Shape(c)  d = Reshape(c, size)
        [third] y = MatMul(d, w2) }""",
        w0=w0,
        w1=w1 * np.float32(scale),
        w2=w2 / np.float32(scale),
    ).SerializeToString()


@pytest.fixture
def planted(here):
    return save(here / "a.onnx", perceptron()), save(here / "b.onnx", perceptron(1))


@pytest.fixture
def small_batches(monkeypatch):
    """Each tensor is a batch of its own."""
    for module in stages, taps:
        monkeypatch.setattr(module, "BATCH_BYTES", 1)


def test_a_planted_wrong_weight_is_found(planted):
    shown = ortc("compare", *planted, "--layers", status=1).stdout
    assert "The first node that differs is MatMul 'second', which makes 'c'." in shown
    rows = {line[-1]: line for line in shown.splitlines() if re.search(" [a-d]$", line)}
    assert list(rows) == ["a", "b", "c", "d"]
    assert ["█" in row for row in rows.values()] == [False, False, True, True]
    assert " size\n" not in shown

    document = as_json("compare", *planted, "--layers", status=1)
    assert [layer["name"] for layer in document["layers"]] == ["a", "b", "c", "size", "d", "y"]
    assert (document["status"], document["first_difference"]["node"]) == ("failed", "second")


def test_the_figures_are_numpys():
    x = np.float32([range(16)])
    (found,) = compare_models(perceptron(), perceptron(1), Inputs(given={"x": x})).outputs
    hidden = np.maximum(x @ WEIGHTS[0], 0)[0]
    a = hidden @ WEIGHTS[1] @ WEIGHTS[2]
    b = a + hidden.sum() * WEIGHTS[2, 5]
    length = np.linalg.norm
    assert [found.max_error, found.relative_error, found.cosine] == pytest.approx(
        [abs(a - b).max(), length(a - b) / length(a), a @ b / length(a) / length(b)], rel=1e-4
    )


def test_an_error_that_begins_within_the_tolerance_is_traced_to_its_start(here):
    a, b = (save(here / f"{error}.onnx", perceptron(error, scale=1e-6)) for error in (0, 1))
    shown = ortc("compare", a, b, "--layers", "--atol", "1e-3", status=1).stdout
    assert "The first node that differs is MatMul 'third'" in shown
    assert "The error rises most at MatMul 'second'" in shown


def test_the_exit_status_follows_the_tolerances(planted):
    shown = ortc("compare", *planted, "-s", "N=3", status=1).stdout
    assert "x [3, 16]" in shown
    ortc("compare", *planted, "-s", "N=3", *re.search(r"--atol \S+", shown)[0].split())
    assert ortc("compare", planted[0], planted[0]).stdout.endswith("passed: the outputs match\n")


@pytest.mark.parametrize(
    ("flags", "a", "b"),
    [
        ("", "cpu, optimization none", "cpu, optimization all"),
        ("--optimization basic", "optimization none", "optimization basic"),
        ("--optimization basic extended", "optimization basic", "optimization extended"),
        ("--optimization all --optimization none", "optimization all", "optimization none"),
    ],
)
def test_one_model_gets_two_sides(flags, a, b):
    document = as_json("compare", "relu.onnx", *flags.split())
    assert document["a"].endswith(a)
    assert document["b"].endswith(b)


def test_a_side_that_cannot_run_is_named():
    assert "B (relu.onnx on nnapi" in ortc("compare", "relu.onnx", "-p", "nnapi", status=1).stderr
    assert "two sides" in ortc("compare", "relu.onnx", *["-p", "cpu"] * 3, status=2).stderr


def test_fastconv_is_compared_layer_by_layer(small_batches):
    net = Builder((32, 32), channels=32)
    net.graph.add_output(net.conv(net.instance_norm(net.conv(net.input, 32)), 32))
    found = compare_models(net.graph.serialize(), providers="fastconv", layers=True)
    assert found.passed
    assert [layer.operator for layer in found.layers] == ["Conv", "InstanceNormalization", "Conv"]
    assert 0 < found.layers[0].relative_error < 1e-4  # other kernels round in other ways
    assert "leaves every node of B" in ortc("compare", "relu.onnx", "-p", "fastconv").stderr


def test_a_part_without_a_convolution_stays_on_fastconv(small_batches):
    """The two normalize a nearly flat picture in other ways, and agree on the convolution."""
    net = Builder((64, 64), channels=32)
    x = net.op("Conv", net.input, np.eye(32).reshape(32, 32, 1, 1))
    net.graph.add_output(net.conv(net.conv(net.instance_norm(x), 32), 32))
    inputs = Inputs(ranges={"x": (1000, 1001)})
    found = compare_models(net.graph.serialize(), None, inputs, providers="fastconv", layers=True)
    assert [layer.max_error > 0 for layer in found.layers[:2]] == [False, True]


def overflowing(kind, cast):
    """x * 300 * 300 / 300, in float32 or float16."""
    return model(
        f"""(float[4] x) => (float[4] y) {{
        inner = Cast<to = {cast}>(x)  large = Mul(inner, k)  [square] huge = Mul(large, k)
        back = Div(huge, k)  y = Cast<to = 1>(back) }}""",
        k=kind(300),
    )


def test_a_float16_overflow_is_found(here):
    a = save(here / "a.onnx", overflowing(np.float32, 1))
    b = save(here / "b.onnx", overflowing(np.float16, 10))
    shown = ortc("compare", a, b, "--layers", "--range", "x=1:2", status=1).stdout
    assert "The first node that makes NaN or infinity, in B, is Mul 'square'" in shown
    assert re.search("NaN or inf in B +huge", shown)
    assert "NaN" not in ortc("compare", a, b, "--layers", "--range", "x=0.1:0.5").stdout


def test_an_overflow_in_a_node_that_only_one_side_has():
    a = model("(float[4] x) => (float[4] y) { y = Identity(x) }")
    b = model("(float[4] x) => (float[4] y) { half = Cast<to = 10>(x) y = Cast<to = 1>(half) }")
    found = compare_models(a, b, Inputs(ranges={"x": (1e5, 1e6)}), layers=True)
    assert (found.passed, found.first_not_finite.side, found.first_not_finite.name) == (
        False,
        "B",
        "half",
    )


def test_an_output_without_a_finite_value_is_not_checked():
    source = model("(float[4] x) => (float[4] y) { below = Neg(x) y = Log(below) }")
    found = compare_models(source, layers=True)
    assert (found.status, found.first_not_finite.side) == ("not checked", "both")
    assert "in A, every value of the output 'y' is NaN" in found.warnings


@pytest.mark.parametrize("batched", [False, True])
def test_a_difference_that_vanishes_on_exposure_is_reported(here, request, batched):
    """Folding the factor into the weights overflows, and multiplying in turn does not."""
    if batched:
        request.getfixturevalue("small_batches")
    fused = model(
        """(float[1, 1, 2, 2] x) => (float[1, 1, 2, 2] y) {
        a = Abs(x)  sum = Conv(a, w)  scaled = Mul(sum, k)  y = Neg(scaled) }""",
        w=np.full((1, 1, 1, 1), 1e20, "f"),
        k=np.full((1, 1, 1), 1e20, "f"),
    )
    flags = ["--optimization", "none", "basic", "--layers", "--range", "x=1e-10:2e-10"]
    shown = ortc("compare", save(here / "m.onnx", fused), *flags, status=1).stdout
    assert "The difference vanishes on exposing 'sum'" in shown
    assert "The first node that differs" not in shown


BRANCHES = """(float[4] x, bool flag) => (float[4] y, seq(float[4]) both, float[4] x) {
    low, high = Split<num_outputs = 2>(x)  scale = Neg(w)  raised = Mul(high, scale)
    joined = Concat<axis = 0>(raised, low)  both = SequenceConstruct(joined, x)
    last = SequenceAt(both, zero)
    y = If(flag) <then_branch = t () => (float[4] r) { r = Add(last, joined) },
                  else_branch = e () => (float[4] s) { s = Sub(last, x) }>
}"""


@pytest.mark.parametrize("held", [0, 8])
def test_batches_give_the_figures_of_one_run(here, request, monkeypatch, held):
    paths = [here / "a.onnx", here / "b.onnx"]
    for path, w in zip(paths, [2, 3], strict=True):
        built = proto(BRANCHES, w=np.float32([w, w]), zero=np.int64(0))
        location = f"{path.stem}.bin"
        onnx.save(built, path, save_as_external_data=True, location=location, size_threshold=0)
    whole = compare_models(*paths, layers=True)
    request.getfixturevalue("small_batches")
    monkeypatch.setattr(stages, "_HELD_TENSORS", held)
    assert compare_models(*paths, layers=True) == whole
    assert [layer.name for layer in whole.layers if not layer.differs] == ["low", "high"]


def test_a_part_loads_wherever_the_whole_does(small_batches):
    """The runtime refuses this Split only if it knows the rank of the input."""
    source = model("(float[] x) => (float[] y) { a = Neg(x) b, c = Split(a) y = Add(b, c) }")
    assert compare_models(source, inputs=Inputs(shapes={"x": [4]}), layers=True).passed


def test_a_thousand_tensors_are_never_in_memory_together(monkeypatch):
    def chain(wrong):
        body = "".join(f" t{i + 1} = Add(t{i}, {'w' if i == wrong else 'c'})" for i in range(1000))
        text = f"(float[4096] t0) => (float[4096] t1000) {{{body} }}"
        return model(text, c=np.float32(0.01), w=np.float32(1))

    parts, load = [], Side.load

    def recording(side, graph=None):
        if graph:
            parts.append((len(graph.nodes()), len(graph.proto.input) + len(graph.proto.output)))
        return load(side, graph)

    monkeypatch.setattr(Side, "load", recording)
    monkeypatch.setattr(taps, "BATCH_BYTES", 100 * 4096 * 4)
    found = compare_models(chain(None), chain(900), layers=True)
    assert (len(found.layers), found.first_difference.name) == (1000, "t901")
    nodes, tensors = zip(*parts, strict=True)
    assert sum(nodes) == 2000  # each side runs each node once
    assert max(tensors) == 101


def test_sizes_that_depend_on_the_data_are_measured(monkeypatch):
    body = "".join(f" t{i + 1} = Neg(t{i})" for i in range(40))
    source = model(f"(float[1000] x) => (int64[1, N] t40) {{ t0 = NonZero(x) {body} }}")
    monkeypatch.setattr(taps, "BATCH_BYTES", 4000)
    totals = []
    compare_models(source, layers=True, progress=lambda label, done, total: totals.append(total))
    assert totals.count(41) == 41


def test_models_that_name_or_type_their_ports_differently(caplog):
    half = model("(float16[2] input) => (float16[2] output) { output = Relu(input) }")
    found = compare_models(RELU, half)
    assert (found.passed, found.shapes, found.outputs[0].max_error) == (True, {"x": [2]}, 0)
    assert "'x' of A is taken to be 'input' of B" in caplog.text


def test_an_output_that_b_lacks_is_a_mismatch():
    only_sum = model("(float[N] a, float[N] b) => (float[N] sum) { sum = Add(a, b) }")
    found = compare_models(SUM_AND_DIFFERENCE, only_sum, layers=True)
    assert [mismatch.output for mismatch in found.mismatches] == ["difference"]
    assert not found.vanishes_with


def test_what_cannot_be_compared(here):
    with pytest.raises(InvalidArgument, match="B needs the input 'a'"):
        compare_models(RELU, SUM_AND_DIFFERENCE)
    with pytest.raises(InvalidArgument, match="A takes x: float32.*B takes x: int64"):
        compare_models(RELU, identity("int64[N]"))
    converted = to_ort_format(RELU, here / "m.ort")
    assert compare_models(RELU, converted).passed
    with pytest.raises(Unimplemented, match="leave out `layers`"):
        compare_models(RELU, converted, layers=True)


def test_maps_and_strings():
    found = compare_models(data("models/sklearn_bin_voting_classifier_soft.onnx"), layers=True)
    assert found.passed
    assert found.layers[-1].operator == "ai.onnx.ml.ZipMap"


@pytest.mark.hub
def test_minilm_against_its_quantized_form():
    from huggingface_hub import hf_hub_download

    a, b = (
        Path(hf_hub_download("Xenova/all-MiniLM-L6-v2", f"onnx/{name}.onnx"))
        for name in ("model", "model_quantized")
    )
    found = compare_models(a, b, Inputs(dimensions={"sequence_length": 16}), layers=True, threads=1)
    assert not found.passed
    assert found.first_difference.node == "/embeddings/word_embeddings/Gather"
    assert 0.9 < found.outputs[0].cosine < 0.9999
    assert len(found.layers) > 400
    assert (found.first_not_finite, found.vanishes_with) == (None, [])
