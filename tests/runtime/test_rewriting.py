"""What happens to a graph on its way into the runtime."""

import pickle
import pickletools
from contextlib import closing

import numpy as np
import pytest

import ortc
from ortc import compat
from ortc.model.graph import Graph
from ortc.runtime.core import Core
from ortc.runtime.options import Options
from ortc.runtime.probe import resolve

from support.models import RELU, model, save, with_external_data

rng = np.random.default_rng(0)
X, W, OTHER = (rng.random(shape, "f") for shape in [(1, 64, 32, 32), *[(64, 64, 3, 3)] * 2])
OPEN_WEIGHT = model(
    "(float[1,64,32,32] x, float[64,64,3,3] w) => (float[1,64,30,30] y) { y = Conv(x, w) }", w=W
)


def assert_convolved(y, weights):
    windows = np.lib.stride_tricks.sliding_window_view(X, (3, 3), axis=(2, 3))
    np.testing.assert_allclose(y, np.einsum("nihwyx,oiyx->nohw", windows, weights), rtol=1e-3)


def test_a_graph_stays_as_it_is():
    graph = Graph.load(OPEN_WEIGHT)
    graph.proto.input[0].doc_string = "BGR"
    before = graph.serialize()
    with closing(Core(graph, resolve("fastconv"), Options())) as core:
        assert set(core.placement()) == {"fastconv"}
        assert core.signature.inputs[0].description == "BGR"
        assert_convolved(core.run({"x": X})["y"], W)
    assert graph.serialize() == before


def test_a_graph_finds_its_external_data(tmp_path):
    core = Core(Graph.load(with_external_data(tmp_path)), resolve("cpu"), Options())
    assert core.run({"x": np.zeros(1024, "f")})["y"][-1] == 1023


@pytest.mark.parametrize(
    ("source", "options", "is_taken"),
    [
        (OPEN_WEIGHT, {}, True),
        (RELU, {}, False),
        (OPEN_WEIGHT, {"initializers": {"w": W}}, False),
    ],
    ids=["convolution", "nothing to take", "shared weights"],
)
def test_an_offer_of_fastconv_is_taken_where_it_helps(source, options, is_taken):
    core = Core(source, resolve("cpu", offer_fastconv=True), Options(**options))
    assert core.providers == (("fastconv", "cpu") if is_taken else ("cpu",))


def test_fastconv_takes_a_weight_that_is_an_input_until_it_is_fed(tmp_path):
    path = save(tmp_path / "model.onnx", OPEN_WEIGHT)
    session, y = ortc.Session(path, "fastconv"), np.empty((1, 64, 30, 30), "f")
    path.unlink()
    assert set(session.placement()) == {"fastconv"}
    assert session.overridable_initializers == ortc.Session(OPEN_WEIGHT).overridable_initializers
    earlier = session.bind({"x": X}, {"y": y})
    assert_convolved(session.run({"x": X})["y"], W)
    assert_convolved(session.run({"x": X, "w": OTHER})["y"], OTHER)
    assert_convolved(session.run({"x": X})["y"], W)
    earlier.run()
    assert_convolved(y, W)


def test_a_weight_that_fastconv_took_can_be_bound():
    y = np.empty((1, 64, 30, 30), "f")
    ortc.Session(OPEN_WEIGHT, "fastconv").bind({"x": X, "w": OTHER}, {"y": y}).run()
    assert_convolved(y, OTHER)
    binding = ortc.Session(OPEN_WEIGHT, "fastconv").bind({"x": X}, {"y": y})
    binding.set("w", 2 * W)
    binding.run()
    assert_convolved(y, 2 * W)

    session = compat.InferenceSession(OPEN_WEIGHT, providers=["fastconv"])
    values = {"x": X, "w": compat.OrtValue.ortvalue_from_numpy(OTHER)}
    assert_convolved(session.run_with_ort_values(None, values)[0].numpy(), OTHER)


def test_a_pickle_names_only_what_is_public(tmp_path):
    session = ortc.Session(save(tmp_path / "model.onnx", RELU), [("cpu", {"use_arena": 0})])
    operations = pickletools.genops(pickle.dumps(session, protocol=2))
    names = {name for operation, name, _ in operations if operation.name == "GLOBAL"}
    assert names == {"ortc Session", "functools partial"}
