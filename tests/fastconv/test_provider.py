"""The provider as users meet it: what it takes, and that a session works as any other."""

import pickle
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import onnx
import pytest

import ortc
from ortc.model.nodes import make_node
from ortc.types import ElementType

from support import convnets, runtime_from
from support.convnets import Builder
from support.kernels import assert_as_on_cpu, assert_close, needs_kernels, only, operators_in

pytestmark = needs_kernels


def picture(*shape, seed=0):
    return {"x": np.random.default_rng(seed).random(shape, np.float32)}


@pytest.fixture(scope="module")
def model():
    return convnets.fast_neural_style(width=16, blocks=1)


@pytest.fixture(scope="module")
def session(model):
    return ortc.Session(model, ["fastconv"], threads=2)


X = picture(2, 3, 52, 76)


def test_it_takes_a_whole_picture_network(model, session):
    assert session.providers[0] == "fastconv"
    assert set(session.placement()) == {"fastconv"}
    assert_close(session.run(X), ortc.Session(model).run(X))


def test_a_plain_session_does_without_it(model):
    assert set(ortc.Session(model).placement()) == {"cpu"}


@pytest.mark.parametrize(
    "network",
    [
        lambda: convnets.compact_upscaler(layers=2),
        lambda: convnets.dense_blocks(groups=1),
        lambda: convnets.u_net(width=32, levels=2),
    ],
    ids=["upscaler", "dense blocks", "U-Net"],
)
def test_it_takes_every_convolution_of(network):
    graph = assert_as_on_cpu(network(), picture(1, 3, 20, 28))
    assert not {"Conv", "ConvTranspose", "Concat", "MaxPool"} & {*operators_in(graph)}


def test_it_takes_a_classifier_up_to_its_last_product():
    graph = assert_as_on_cpu(convnets.mobilenet((64, 64)), picture(2, 3, 64, 64))
    assert [node.op_type for node in graph.nodes() if not node.domain] == ["Reshape", "MatMul"]


@pytest.mark.parametrize("size", [(7, 7), (14, 13), (28, 28)])
def test_many_channels_of_few_pixels(size):
    """Blocks then share out the channels, and much of a window lies on padding."""
    net = Builder(size, channels=96)
    x = net.instance_norm(net.conv(net.relu(net.conv("x", 576, 1)), 576, group=576))
    x = net.conv(net.conv(net.conv(x, 256, 1), 256), 200, stride=2)
    assert_as_on_cpu(net.model(x), picture(2, 96, *size))


def test_it_takes_opset_6():
    net = Builder(opset=6)
    y = net.op("LeakyRelu", net.conv(net.relu(net.conv("x", 8)), 8))
    assert operators_in(assert_as_on_cpu(net.model(y), picture(1, 3, 9, 9))) == ["FastConv"] * 2


def test_auto_prefers_it_only_where_it_takes_a_node(model, monkeypatch):
    monkeypatch.setattr("ortc.runtime.probe.names", lambda: ["fastconv", "cpu"])
    net = Builder()
    assert ortc.Session(model, "auto").providers[0] == "fastconv"
    assert ortc.Session(net.model(net.relu("x")), "auto").providers == ("cpu",)


def test_another_cpu_is_told_that_it_is_unavailable(model):
    with only(0), pytest.raises(ortc.EPFail, match="AVX2"):
        ortc.Session(model, ["fastconv"])


def test_results_repeat_whatever_the_threads(model, session):
    expected = ortc.Session(model, ["fastconv"], threads=1).run(X)
    with ThreadPoolExecutor(3) as pool:
        for results in pool.map(session.run, [X] * 6):
            assert_close(results, expected, share=0)


def test_pickling(session):
    copy = pickle.loads(pickle.dumps(session))
    assert copy.placement() == session.placement()
    assert_close(copy.run(X), session.run(X), share=0)


def test_binding(session):
    (name, expected), *_ = session.run(X).items()
    output = np.zeros_like(expected)
    session.bind(X, {name: output}).run()
    np.testing.assert_array_equal(output, expected)


def test_a_timeout_stops_it(session):
    with pytest.raises(TimeoutError):
        session.run(picture(1, 3, 900, 900), timeout=0.001)


@runtime_from(25)
def test_profiles_and_placement_keep_the_names_of_nodes():
    net = Builder(channels=64)
    y = net.relu(net.conv("x", 64))
    net.graph.nodes("Conv")[0].name = "first"
    session = ortc.Session(net.model(y), ["fastconv"])
    assert session.placement() == {"fastconv": [("first", "FastConv")]}
    with session.profile() as profile:
        session.run(picture(1, 64, 8, 8))
    nodes = [(event.name, event.provider) for event in profile.events if event.op_type]
    assert nodes == [("first", "fastconv")]


def test_a_model_with_its_nodes_is_not_saved(model, tmp_path, monkeypatch):
    with pytest.raises(ortc.InvalidArgument, match="save_optimized"):
        ortc.Session(model, ["fastconv"], save_optimized=tmp_path / "model.onnx")
    monkeypatch.setattr("ortc.runtime.probe.names", lambda: ["fastconv", "cpu"])
    ortc.Session(model, "auto", save_optimized=tmp_path / "model.onnx")
    assert ortc.Session(tmp_path / "model.onnx").run(X)


def test_external_weights(model, session, tmp_path):
    onnx.save(onnx.load_from_string(model), tmp_path / "model.onnx", save_as_external_data=True)
    results = ortc.Session(tmp_path / "model.onnx", ["fastconv"]).run(X)
    assert_close(results, session.run(X), share=0)


def test_a_weight_that_is_an_input_is_taken_and_can_still_be_fed():
    net = Builder(channels=8)
    y = net.conv("x", 8)
    net.graph.make_overridable(name := net.graph.producer(y).input[1])
    model, x = net.model(y), picture(1, 8, 9, 9)
    ours, theirs = ortc.Session(model, ["fastconv"]), ortc.Session(model)
    assert set(ours.placement()) == {"fastconv"}
    for feeds in x, x | {name: net.weights(8, 8, 3, 3)}, x:
        assert_close(ours.run(feeds), theirs.run(feeds))


def test_an_empty_batch(model, session):
    (result,) = session.run(picture(0, 3, 20, 20)).values()
    assert result.shape == (0, 3, 20, 20)


def test_an_input_that_is_too_small(session):
    with pytest.raises(ortc.InvalidArgument, match="too small"):
        session.run(picture(1, 3, 3, 40))


def test_pads_that_the_model_computes():
    """As PyTorch exports them."""
    net = Builder()
    halves = net.graph.op("Reshape", [0, 0, 1, 2, 0, 0, 1, 2], [2, 4])
    pads = net.graph.op("Cast", net.graph.op("Reshape", halves, [-1]), to=7)
    y = net.conv(net.op("Pad", net.conv("x", 8), pads, mode="reflect"), 8)
    assert "Pad" not in operators_in(assert_as_on_cpu(net.model(y), picture(1, 3, 9, 9)))


@pytest.mark.parametrize("size, is_taken", [((6, 8), True), ("hw", False)])
def test_a_resize_that_rounds_is_taken_only_if_its_factor_is_certain(size, is_taken):
    net = Builder(size)
    net.graph.proto.input[0].type.tensor_type.shape.dim[0].dim_value = 1
    target = [1, 8, 12, 16] if is_taken else [1, 8, 512, 512]
    y = net.conv(net.op("Resize", net.conv("x", 8), "", "", target), 4)
    graph = assert_as_on_cpu(net.model(y), picture(1, 3, 6, 8))
    assert ("Resize" not in operators_in(graph)) == is_taken


def test_a_subgraph_reads_an_inner_tensor():
    net = Builder()
    inner = net.relu(net.conv("x", 8))
    branch = onnx.helper.make_graph(
        [onnx.helper.make_node("Neg", [inner], ["negated"])],
        "branch",
        [],
        [onnx.helper.make_tensor_value_info("negated", onnx.TensorProto.FLOAT, None)],
    )
    choice = make_node("If", [net.graph.add_constant(np.array(True))], "chosen")
    for name in "then_branch", "else_branch":
        attribute = onnx.helper.make_attribute(name, branch)
        choice.attribute.add().ParseFromString(attribute.SerializeToString())
    net.graph.add_node(choice)
    assert_as_on_cpu(net.model("chosen", net.conv(inner, 4)), picture(1, 3, 9, 9))


def test_a_declared_shape_that_is_out_of_date():
    net = Builder((6, 8))
    y = net.conv("x", 8)
    stale = onnx.helper.make_tensor_value_info(y, onnx.TensorProto.FLOAT, [1, 8, 3, 16])
    net.graph.proto.value_info.add().ParseFromString(stale.SerializeToString())
    cosine = net.op("Cos", y)
    model = net.model(net.op("Reshape", cosine, net.graph.op("Shape", cosine)))
    assert_as_on_cpu(model, picture(1, 3, 6, 8))


def test_an_input_whose_only_free_axis_becomes_a_height():
    net = Builder(channels=1)
    del net.graph.proto.input[:]
    net.graph.add_input("x", ElementType.FLOAT32, ("time", 16))
    y = net.op(
        "Conv",
        net.op("Unsqueeze", "x", [0, 1]),
        net.weights(4, 1, 3, 3),
        strides=[9, 1],
        channels=4,
    )
    y = net.op("Conv", y, net.weights(8, 4, 3, 3), strides=[2, 2], auto_pad="SAME_UPPER")
    model = net.model(y)
    for time in 3, 12, 21, 200:
        assert "FastConv" in operators_in(assert_as_on_cpu(model, picture(time, 16)))


def test_a_normalization_of_three_axes_ahead_of_a_convolution():
    net = Builder(size=[8], channels=4)
    net.graph.proto.input[0].type.tensor_type.shape.dim[0].dim_value = 4
    model = net.model(net.conv(net.op("Unsqueeze", net.instance_norm("x"), [0]), 3))
    assert_as_on_cpu(model, picture(4, 4, 8))


@pytest.mark.parametrize(
    "cut",
    [
        lambda net, x: net.transposed(x, 8, pads=[2] * 4),
        lambda net, x: net.op("Pad", net.op("Sin", x), [0, 0, -2, -2] * 2),
    ],
    ids=["ConvTranspose", "Pad"],
)
def test_a_crop_that_leaves_nothing_is_an_error(cut):
    net = Builder()
    model = net.model(net.conv(cut(net, net.conv("x", 8)), 8, pad=2))
    with pytest.raises(ortc.InvalidArgument, match="too small"):
        ortc.Session(model, ["fastconv"]).run(picture(1, 3, 2, 2))


def test_a_slice_may_leave_nothing():
    net = Builder()
    y = net.op("Slice", net.conv("x", 8), [2], [-2], [2])
    assert_as_on_cpu(net.model(y, net.op("ReduceMean", y, axes=[2, 3])), picture(1, 3, 3, 3))


def test_outputs_keep_the_name_of_the_batch(session):
    assert session.outputs[0].shape == ("batch", 3, None, None)


def test_a_model_loads_even_if_the_runtime_refuses_its_rewrite():
    """Some releases can't infer a Resize of a known rank to the size of an unknown one."""
    net = Builder()
    net.graph.proto.input[0].type.tensor_type.ClearField("shape")
    y, op = net.conv("x", 8, pad=0), net.graph.op
    parts = op("Slice", op("Shape", y), [0], [2]), op("Slice", op("Shape", "x"), [2], [4])
    model = net.model(op("Resize", y, "", "", op("Concat", *parts, axis=0), mode="cubic"))
    x = picture(1, 3, 8, 8)
    assert_close(ortc.Session(model, ["fastconv"]).run(x), ortc.Session(model).run(x))


def test_a_rewrite_that_fails_half_way_costs_only_its_gain(model, monkeypatch, caplog):
    def fail(graph):
        graph.replace(graph.nodes("Conv"), [])
        raise RuntimeError("half-way")

    monkeypatch.setattr("ortc.rewrite.fastconv.rewrite", fail)
    assert_close(ortc.Session(model, ["fastconv"]).run(X), ortc.Session(model).run(X), share=0)
    assert "half-way" in caplog.text
