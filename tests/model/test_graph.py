import numpy as np
import onnx
import pytest

import ortc
from ortc.model.graph import Graph
from ortc.model.nodes import attribute, make_node, operator_of

from support.models import COUNTER, model, proto, with_external_data

CHAIN = model(
    "(float[2] x) => (float[2] y) { a = Add(x, w) b = Neg(a) v = Identity(w) y = Mul(b, v) }",
    w=np.float32([1, 2]),
)


def run(graph, **feeds):
    return ortc.Session(graph.serialize()).run(feeds)["y"].tolist()


def test_questions():
    graph = Graph.load(CHAIN)
    assert [node.op_type for node in graph.nodes()] == ["Add", "Neg", "Identity", "Mul"]
    assert graph.producer("b").op_type == graph.sole_user("a").op_type == "Neg"
    assert graph.sole_user("w") is graph.sole_user("y") is graph.producer("x") is None
    assert graph.constant("v").tolist() == [1, 2]
    assert graph.constant("a") is None


def test_replaced_nodes_are_put_in_order_and_unused_weights_go():
    graph = Graph.load(CHAIN)
    graph.replace(graph.nodes("Add"), [make_node("Identity", [graph.op("Abs", "x")], "a")])
    graph.replace(graph.nodes("Mul"), [make_node("Relu", [graph.op("Add", "b", 5.0)], "y")])
    built = graph.to_model()
    onnx.checker.check_model(built.SerializeToString())
    assert "w" not in [tensor.name for tensor in built.graph.initializer]
    assert run(graph, x=[-1, 9]) == [4, 0]


def test_a_subgraph_counts_as_a_user():
    graph = Graph.load(
        model("""(float x, bool c) => (float y) {
            a = Neg(x)
            y = If(c) <then_branch = t () => (float p) { p = Abs(a) },
                       else_branch = e () => (float q) { q = Neg(a) }>
        }""")
    )
    assert graph.sole_user("a").op_type == "If"
    assert run(graph, x=3, c=False) == 3


def test_fresh_names_are_not_the_models():
    taken = Graph.load(COUNTER).fresh_name()
    built = onnx.load_from_string(COUNTER)
    built.graph.node[1].attribute[0].g.node[0].name = taken
    assert Graph.load(built.SerializeToString()).fresh_name() != taken


@pytest.mark.parametrize(("ir_version", "is_constant"), [(3, True), (8, False)])
def test_a_weight_that_is_an_input_is_constant_only_in_old_models(ir_version, is_constant):
    built = proto("(float x, float w) => (float y) { y = Add(x, w) }", 9, w=np.float32(2))
    built.ir_version = ir_version
    graph = Graph.load(built.SerializeToString())
    assert (graph.constant("w") is not None) == is_constant
    assert run(graph, x=1) == 3


def test_attributes_come_back_as_they_were_given():
    values = {"a": 1, "b": 0.5, "c": "é", "d": [1, 2], "e": [0.5, 1.0]}
    node = make_node("my.domain.Op", ["x"], "y", **values)
    assert {name: attribute(node, name) for name in values} == values
    assert (node.domain, operator_of(node)) == ("my.domain", "my.domain.Op")


def test_external_data(tmp_path):
    path = with_external_data(tmp_path)
    assert Graph.load(path).constant("w").tolist() == list(range(1024))
    with pytest.raises(ortc.InvalidArgument, match="from its path"):
        Graph.load(path.read_bytes()).constant("w")
    (tmp_path / "weights.bin").write_bytes(b"short")
    with pytest.raises(ortc.InvalidProtobuf, match="cut off"):
        Graph.load(path).constant("w")


@pytest.mark.posix
def test_external_data_behind_links(tmp_path):
    blobs, snapshot = tmp_path / "blobs", tmp_path / "snapshot"
    blobs.mkdir(), snapshot.mkdir()
    (snapshot / "model.onnx").symlink_to(with_external_data(blobs))
    (snapshot / "weights.bin").symlink_to(blobs / "weights.bin")
    assert run(Graph.load(snapshot / "model.onnx"), x=[0] * 1024) == list(range(1024))

    (snapshot / "weights.bin").unlink()
    (snapshot / "weights.bin").symlink_to((blobs / "weights.bin").rename(tmp_path / "private"))
    with pytest.raises(ortc.InvalidArgument, match="outside its folder"):
        Graph.load(snapshot / "model.onnx").constant("w")
