"""Adapters, compiled models and quantised weights, against the official package's."""

import numpy as np
import onnx
import onnxruntime
import pytest
from onnxruntime.capi import _pybind_state as official

import ortc
from ortc import compat
from ortc.compat import quantizers

from support.models import model, save, with_external_data

X = np.float32([-1, 2])


@pytest.mark.parametrize("writer", [onnxruntime, compat], ids=["official", "ortc"])
def test_an_adapter_from_either_package_is_read_and_run(ort, writer, tmp_path):
    path, weights = str(tmp_path / "a.onnx_adapter"), {"w": X * 10, "b": np.int64([[7]])}
    written = writer.AdapterFormat()
    written.set_adapter_version(3)
    written.set_model_version(4)
    written.set_parameters({n: writer.OrtValue.ortvalue_from_numpy(w) for n, w in weights.items()})
    written.export_adapter(path)

    read = ort.AdapterFormat.read_adapter(path)
    versions = read.get_format_version(), read.get_adapter_version(), read.get_model_version()
    assert versions == (1, 3, 4)
    assert read.get_parameters()["b"].numpy().tolist() == [[7]]

    source = model(
        "(float[2] x, float[2] w, int64[1, 1] b) => (float[2] y, int64[1, 1] c)"
        "{ y = Add(x, w) c = Neg(b) }",
        w=X * 0,
        b=np.int64([[0]]),
    )
    quiet, adapter, options = ort.SessionOptions(), ort.LoraAdapter(), ort.RunOptions()
    quiet.log_severity_level = 3
    adapter.Load(path)
    options.add_active_adapter(adapter)
    outputs = ort.InferenceSession(source, quiet).run(None, {"x": X}, options)
    assert [y.tolist() for y in outputs] == [[-11, 22], [[-7]]]


def test_a_cut_off_adapter_is_refused(tmp_path):
    adapter, path = compat.AdapterFormat(), tmp_path / "a.onnx_adapter"
    adapter.set_parameters({"wxyz": compat.OrtValue.ortvalue_from_numpy(X)})
    adapter.export_adapter(path)
    whole = path.read_bytes()
    for length in range(0, whole.index(b"wxyz") + 4, 3):
        path.write_bytes(whole[:length])
        with pytest.raises(ortc.InvalidArgument, match="no adapter file, or is damaged"):
            compat.AdapterFormat.read_adapter(path)


def test_the_compiler_writes_files_bytes_and_streams(ort, tmp_path):
    source = model("(float[2] x) => (float[2] y) { y = Add(x, w) }", w=X)
    compiler = ort.ModelCompiler(ort.SessionOptions(), save(tmp_path / "m.onnx", source))
    compiler.compile_to_file(str(tmp_path / "out.onnx"))
    compiler.compile_to_stream((parts := []).append)
    for compiled in tmp_path / "out.onnx", compiler.compile_to_bytes(), b"".join(parts):
        assert ort.InferenceSession(compiled).run(None, {"x": X})[0].tolist() == [-2, 4]
    with pytest.raises(Exception, match="ZeroDivisionError"):
        compiler.compile_to_stream(lambda _: 1 / 0)


def test_the_compiler_places_weights(ort, tmp_path):
    def place(name, value, old):
        assert (name, old.byte_size) == ("w", 4096)
        (tmp_path / "mine.bin").write_bytes((value.numpy() * 2).tobytes())
        return ort.OrtExternalInitializerInfo("mine.bin", 0, 4096)

    source, target = with_external_data(tmp_path), str(tmp_path / "out.onnx")
    for options, last in [
        ({"get_initializer_location_func": place}, 2046),
        ({"external_initializers_file_path": "other.bin"}, 1023),
    ]:
        (tmp_path / "out.onnx").unlink(missing_ok=True)
        ort.ModelCompiler(ort.SessionOptions(), source, **options).compile_to_file(target)
        assert onnx.load(target, load_external_data=False).graph.initializer[0].external_data
        assert ort.InferenceSession(target).run(None, {"x": np.zeros(1024, "f")})[0][-1] == last


def test_the_compiler_never_replaces_its_input(tmp_path):
    source = with_external_data(tmp_path)
    with pytest.raises(ortc.InvalidArgument, match="part of the model"):
        compat.ModelCompiler(compat.SessionOptions(), source).compile_to_file(source)


def weights_of(rows, columns, dtype):
    weights = np.random.default_rng(0).normal(size=(rows, columns)).astype(dtype)
    weights[:32, 0], weights[:, 1] = 0, abs(weights[:, 1])
    return weights


def assert_same_arrays(name, arrays, *numbers):
    ours, theirs = ([array.copy() for array in arrays] for _ in range(2))
    assert getattr(quantizers, name)(*ours, *numbers) == getattr(official, name)(*theirs, *numbers)
    for mine, expected in zip(ours, theirs, strict=True):
        np.testing.assert_array_equal(mine, expected)


@pytest.mark.parametrize("flag", [False, True])
@pytest.mark.parametrize("dtype", [np.float32, np.float16])
class TestQuantizers:
    @pytest.mark.parametrize("bits", [2, 4, 8])
    def test_matmul_nbits(self, bits, dtype, flag):
        packed, scales = np.zeros((7, 3, 4 * bits), np.uint8), np.zeros((7, 3), dtype)
        zero_points = np.zeros((7, -(-3 * bits // 8)), np.uint8)
        arrays = packed, weights_of(96, 7, dtype), scales, zero_points
        assert_same_arrays(f"quantize_matmul_{bits}bits", arrays, 32, 7, 88, flag)

    @pytest.mark.parametrize("columns", [7, 8])
    def test_qdq(self, columns, dtype, flag):
        packed, zero_points = (np.zeros((rows * columns + 1) // 2, np.uint8) for rows in (91, 3))
        arrays = packed, weights_of(91, columns, dtype), np.zeros((3, columns), dtype), zero_points
        assert_same_arrays("quantize_qdq_matmul_4bits", arrays, 32, columns, 91, flag)

    def test_bnb4(self, dtype, flag):
        arrays = np.zeros(350, np.uint8), weights_of(100, 7, dtype), np.zeros(22, dtype)
        assert_same_arrays("quantize_matmul_bnb4", arrays, 32, int(flag), 7, 100)
