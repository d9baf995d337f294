"""What changes a model as it loads or runs: weights, adapters, more outputs, saved models."""

import gc
import pickle
import weakref

import numpy as np
import onnx
import pytest

import ortc
from ortc.raw import api

from support import missing, package
from support.models import RELU, model, proto, save, with_external_data

X = np.float32([[1, 2]])
# The optimisers would fold the Transpose, with the model's own weights.
LINEAR = model(
    "(float[1, 2] x) => (float[1, 2] y) { t = Transpose(w) hidden = MatMul(x, t) y = Neg(hidden) }",
    w=np.eye(2, dtype="f"),
)


@pytest.mark.parametrize("provider", ["cpu", "fastconv", "webgpu"])
def test_initializers_replace_weights(provider, caplog):
    if reason := ortc.check_providers()[provider]:
        missing(reason)
    session = ortc.Session(LINEAR, [provider], initializers={"w": np.float32([[1, 2], [3, 4]])})
    gc.collect()
    for each in session, pickle.loads(pickle.dumps(session)):
        assert each.run({"x": X})["y"].tolist() == [[-5, -11]]
    assert "Initializer" not in caplog.text


def test_sessions_share_an_initializers_memory():
    weights = np.zeros((2, 2), "f")
    sessions = [ortc.Session(LINEAR, initializers={"w": weights}) for _ in range(2)]
    weights[:] = 1
    assert [session.run({"x": X})["y"].tolist() for session in sessions] == [[[-3, -3]]] * 2


@pytest.mark.parametrize(
    ("weights", "cause"),
    [
        ({"v": np.eye(2, dtype="f")}, "'v'.* no weight"),
        ({"w": np.eye(3, dtype="f")}, r"expected the shape \[2, 2\]"),
        ({"w": np.eye(2)}, "expected float32"),
    ],
)
def test_an_initializer_that_does_not_fit(weights, cause):
    with pytest.raises(ortc.InvalidArgument, match=cause):
        ortc.Session(LINEAR, initializers=weights)


def test_expose_adds_outputs():
    results = ortc.Session(LINEAR, expose=["hidden", "y", "x"]).run({"x": X})
    assert {name: value.tolist() for name, value in results.items()} == {
        "y": [[-1, -2]],
        "hidden": [[1, 2]],
        "x": [[1, 2]],
    }
    with pytest.raises(ortc.InvalidArgument, match=r"no tensor 'hiden'.*'hidden'"):
        ortc.Session(LINEAR, expose=["hiden"])


def test_an_edited_model_finds_its_external_data(tmp_path):
    results = ortc.Session(with_external_data(tmp_path), expose=["w"]).run(
        {"x": np.ones(1024, "f")}
    )
    assert (results["w"][5], results["y"][5]) == (5, 6)


def write_optimized(source, target):
    ortc.Session(source, optimization="extended", save_optimized=target)


@pytest.mark.parametrize(
    ("write", "name"),
    [(write_optimized, "out.onnx"), (write_optimized, "out.ort"), (ortc.compile_model, "out.onnx")],
)
def test_a_written_model_stands_alone(tmp_path, write, name):
    old, new = tmp_path / "old", tmp_path / "new"
    old.mkdir(), new.mkdir()
    save(new / name, b"replaced")
    write(with_external_data(old), new / name)
    (old / "weights.bin").unlink()
    assert ortc.Session(new / name).run({"x": np.ones(1024, "f")})["y"][5] == 6
    assert ((new / name).read_bytes()[4:8] == b"ORTM") == name.endswith(".ort")
    assert {path.name for path in new.iterdir()} <= {name, f"{name}.data"}


@pytest.mark.parametrize("write", [write_optimized, ortc.compile_model])
def test_writing_harms_neither_the_model_nor_an_old_result(tmp_path, write):
    source, target = save(tmp_path / "m.onnx", LINEAR), save(tmp_path / "out.onnx", b"old")
    with pytest.raises(ortc.InvalidArgument, match="part of the model"):
        write(source, source)
    with pytest.raises(ortc.InvalidProtobuf, match="cut off"):
        write(LINEAR[:-9], target)
    with pytest.raises(ortc.InvalidArgument, match="no folder"):
        write(source, tmp_path / "absent/out.onnx")
    assert {p.name: p.read_bytes() for p in tmp_path.iterdir()} == {
        "m.onnx": LINEAR,
        "out.onnx": b"old",
    }


def test_the_optimized_model_is_optimized(tmp_path):
    write_optimized(LINEAR, tmp_path / "out.onnx")
    assert "Transpose" not in ortc.ModelInfo.load(tmp_path / "out.onnx").operators


def test_what_configure_returns_lives_as_long_as_the_session():
    class Borrowed:
        pass

    references = []

    def configure(options):
        references.append(weakref.ref(borrowed := Borrowed()))
        return borrowed

    session = ortc.Session(RELU, configure=configure)
    gc.collect()
    assert references[0]() is not None
    session.close()
    assert references[0]() is None


def test_a_session_pickles_with_a_function_of_the_c_api():
    session = pickle.loads(pickle.dumps(ortc.Session(RELU, configure=api.DisableMemPattern)))
    assert session.run({"x": [-1, 1]})["y"].tolist() == [0, 1]


def test_adapters_apply_to_one_run(tmp_path):
    import onnxruntime

    built = proto(
        "(float[1, 2] x, float[2, R] a, float[R, 2] b) => (float[1, 2] y)"
        "{ low = MatMul(x, a) delta = MatMul(low, b) y = Add(x, delta) }",
        a=np.zeros((2, 0), "f"),
        b=np.zeros((0, 2), "f"),
    )
    weights = {"a": np.ones((2, 1), "f"), "b": np.float32([[10, 20]])}
    form, path = onnxruntime.AdapterFormat(), tmp_path / "style.onnx_adapter"
    form.set_parameters(
        {n: onnxruntime.OrtValue.ortvalue_from_numpy(w) for n, w in weights.items()}
    )
    form.export_adapter(str(path))

    session = ortc.Session(built.SerializeToString(), log_level=50)
    for adapter in ortc.Adapter(path.read_bytes()), pickle.loads(pickle.dumps(ortc.Adapter(path))):
        assert session.run({"x": X}, adapters=[adapter])["y"].tolist() == [[31, 62]]
        assert session.run({"x": X})["y"].tolist() == [[1, 2]]
    with pytest.raises(ortc.OrtError, match="Invalid input name"):
        ortc.Session(LINEAR, log_level=50).run({"x": X}, adapters=[adapter])
    with pytest.raises(TypeError, match="list of ortc.Adapter"):
        session.run({"x": X}, adapters=[path])
    for damaged in b"", b"text that is no adapter", path.read_bytes()[:-40]:
        with pytest.raises(ortc.InvalidProtobuf, match="no adapter"):
            ortc.Adapter(damaged)


@pytest.mark.parametrize("form", ["coo", "csr", "csc", "lil"])
@pytest.mark.parametrize("dense", [[[0, 2, 0], [3, 0, 4]], [[0, 0, 0], [0, 0, 0]]])
def test_scipys_sparse_arrays_in_and_out(form, dense):
    package("scipy")
    from scipy import sparse

    built = proto("""(sparse_tensor(float[2, 3]) a, float[3, 1] b) => (float[2, 1] y) {
        y = com.microsoft.SparseToDenseMatMul(a, b)
    }""")
    built.opset_import.append(onnx.helper.make_opsetid("com.microsoft", 1))
    built.graph.output.append(built.graph.input[0])
    session, b = ortc.Session(built.SerializeToString()), np.float32([[1], [10], [100]])
    a = sparse.coo_array(np.float32(dense)).asformat(form)
    results = session.run({"a": a, "b": b})
    assert results["y"].tolist() == (np.float32(dense) @ b).tolist()
    assert results["a"].toarray().tolist() == dense
    for wrong, cause in (a.astype(float), "float32"), (a.T, "shape"), (a.toarray(), "sparse array"):
        with pytest.raises(ortc.InvalidArgument, match=cause):
            session.run({"a": wrong, "b": b})
