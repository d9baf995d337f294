"""OrtValue, IOBinding and SparseTensor. A test that takes `ort` runs on both packages."""

import gc
import itertools
import threading
import weakref

import numpy as np
import pytest

import ortc
from ortc import compat

from support.models import COUNTER, RELU, SUM_AND_DIFFERENCE, identity, model, proto
from support.process import prints

X = np.float32([-1, 2])
PASS_THROUGH = model("(float[2] x) => (float[2] x, float[2] y) { y = Relu(x) }")


def test_a_value_shares_its_array(ort):
    array = np.float32([[1, 2, 3]])
    value = ort.OrtValue.ortvalue_from_numpy(array)
    facts = value.shape(), value.data_type(), value.element_type(), value.tensor_size_in_bytes()
    assert facts == ([1, 3], "tensor(float)", 1, 12)
    assert (value.device_name(), value.data_ptr()) == ("cpu", array.ctypes.data)
    assert value.is_tensor() and not value.is_sparse_tensor() and not value.is_tensor_sequence()
    value.update_inplace(np.float32([4, 5, 6]))
    assert array.tolist() == value.numpy().tolist() == [[4, 5, 6]]


def test_other_ways_to_make_a_value(ort):
    assert ort.OrtValue.ortvalue_from_numpy(np.eye(2)[::-1]).numpy().tolist() == [[0, 1], [1, 0]]
    assert ort.OrtValue.ortvalue_from_numpy(np.array(1.0)).shape() == []
    for kind in np.float16, 10:
        empty = ort.OrtValue.ortvalue_from_shape_and_type([2, 0], kind)
        assert (empty.numpy().shape, empty.data_type()) == ((2, 0), "tensor(float16)")
    bits = ort.OrtValue.ortvalue_from_numpy_with_onnx_type(np.uint16([0x3F80]), 16)
    to_float = model("(bfloat16[1] x) => (float[1] y) { y = Cast<to = 1>(x) }")
    assert ort.InferenceSession(to_float).run(None, {"x": bits}) == [1]


def test_dlpack_and_copies():
    array = X.copy()
    for source in array, array.__dlpack__():
        value = compat.OrtValue.from_dlpack(source)
        assert np.shares_memory(np.from_dlpack(value), array)
    compat.copy_tensors([compat.OrtValue.ortvalue_from_numpy(-X)], [value])
    assert np.asarray(value).tolist() == [1, -2]


def test_a_value_refuses_what_would_be_wrong_or_crash():
    value = compat.OrtValue.ortvalue_from_numpy(X.copy())
    frozen = compat.OrtValue.ortvalue_from_numpy(np.frombuffer(bytes(8), np.float32))
    binding = compat.InferenceSession(PASS_THROUGH).io_binding()
    assert not frozen.numpy().flags.writeable
    for misuse, cause in [
        (lambda: value.update_inplace(np.float64([1, 2])), "got float64"),
        (lambda: value.update_inplace(np.float32([1, 2, 3])), r"got float32\[3\]"),
        (lambda: frozen.update_inplace(X), "writable"),
        (lambda: value.ortvalue_from_numpy_with_onnx_type(np.uint8([1]), 1), "cannot hold"),
        (lambda: value.ortvalue_from_numpy(X, "tpu"), "unknown device"),
        (lambda: value.from_dlpack(np.ones(4)[::2]), "contiguous"),
        (lambda: value.as_sparse_tensor(), "not a sparse"),
        (lambda: binding.bind_ortvalue_output("y", frozen), "writable"),
        (lambda: binding.bind_ortvalue_output("x", value), "also an input"),
        (lambda: binding.bind_input("x", "cpu", 0, np.float32, [2], 0), "at the address 0"),
        (lambda: binding.bind_cpu_input("z", X), "unknown input"),
        (lambda: binding.bind_output("z"), "unknown output"),
        (lambda: compat.InferenceSession(RELU).run_with_iobinding(binding), "another session"),
    ]:
        with pytest.raises(ortc.InvalidArgument, match=cause):
            misuse()


def test_run_with_ort_values(ort):
    session, x = ort.InferenceSession(SUM_AND_DIFFERENCE), ort.OrtValue.ortvalue_from_numpy(X)
    results = session.run_with_ort_values(["difference", "sum"], {"a": x, "b": x})
    assert [value.numpy().tolist() for value in results] == [[0, 0], [-2, 4]]
    assert session.run(["sum"], {"a": results[1], "b": X})[0].tolist() == [-3, 6]


def test_a_sequence_goes_from_one_session_to_the_next(ort):
    split = model("(float[2] x) => (seq(float[1]) y) { y = SplitToSequence(x) }")
    feeds = {"x": ort.OrtValue.ortvalue_from_numpy(X)}
    (parts,) = ort.InferenceSession(split).run_with_ort_values(None, feeds)
    assert parts.is_tensor_sequence() and parts.data_type() == "seq(tensor(float))"
    (same,) = ort.InferenceSession(identity("seq(float[1])")).run(None, {"x": parts})
    assert [part.tolist() for part in same] == [[-1], [2]]


def test_a_binding_mixes_buffers_and_allocated_outputs(ort):
    session, a, total = ort.InferenceSession(SUM_AND_DIFFERENCE), X.copy(), np.zeros(2, "f")
    binding = session.io_binding()
    binding.bind_input("a", "cpu", 0, np.float32, a.shape, a.ctypes.data)
    binding.bind_cpu_input("b", np.float32([1, 0, 1])[::2])
    binding.bind_output("difference")
    binding.bind_output("sum", "cpu", 0, np.float32, [2], total.ctypes.data)
    binding.synchronize_inputs()
    session.run_with_iobinding(binding)
    binding.synchronize_outputs()
    first = binding.copy_outputs_to_cpu()
    a += 10
    session.run_with_iobinding(binding, ort.RunOptions())
    assert [y.tolist() for y in first] == [[-2, 1], [0, 3]]
    assert [y.numpy().tolist() for y in binding.get_outputs()] == [[8, 11], [10, 13]]
    assert total.tolist() == [10, 13]
    binding.clear_binding_outputs()
    binding.clear_binding_inputs()
    for name in "ab":
        binding.bind_cpu_input(name, np.ones(3, "f"))
    binding.bind_output("sum")
    session.run_with_iobinding(binding)
    assert [y.tolist() for y in binding.copy_outputs_to_cpu()] == [[2, 2, 2]]


def test_an_output_holds_the_inputs_only_if_it_shares_their_memory():
    array = X.copy()
    alive = weakref.ref(array)
    feeds = {"x": compat.OrtValue.ortvalue_from_numpy(array)}
    x, y = compat.InferenceSession(PASS_THROUGH).run_with_ort_values(None, feeds)
    del array, feeds
    gc.collect()
    assert alive() is not None and x.numpy().tolist() == [-1, 2]
    del x
    assert alive() is None and y.numpy().tolist() == [0, 2]


def test_terminate_stops_a_bound_run(ort):
    session, options = ort.InferenceSession(COUNTER), ort.RunOptions()
    options.log_severity_level = 4
    binding = session.io_binding()
    binding.bind_cpu_input("steps", np.array(2**62))
    binding.bind_output("y")
    threading.Timer(0.05, setattr, [options, "terminate", True]).start()
    with pytest.raises(Exception, match="terminate flag"):
        session.run_with_iobinding(binding, options)


def sparse_product():
    built = proto(
        "(sparse_tensor(float[2, 2]) a, float[2, 1] b) => (float[2, 1] y)"
        "{ y = com.microsoft.SparseToDenseMatMul(a, b) }"
    )
    built.opset_import.add(domain="com.microsoft", version=1)
    return built.SerializeToString()


def test_sparse_tensors(ort):
    cpu, values, make = ort.OrtDevice.make("cpu", 0), np.float32([3, 4]), ort.SparseTensor
    pairs, columns, starts = np.int64([[0, 1], [1, 0]]), np.int64([1, 0]), np.int64([0, 1, 2])
    coo = make.sparse_coo_from_numpy([2, 2], values, pairs, cpu)
    csr = make.sparse_csr_from_numpy([2, 2], values, columns, starts, cpu)
    assert coo.as_coo_view().indices().tolist() == pairs.tolist()
    assert csr.as_csrc_view().inner().tolist() == [1, 0]
    assert csr.as_csrc_view().outer().tolist() == [0, 1, 2]
    assert (int(coo.format()), int(csr.format())) == (1, 2)
    session = ort.InferenceSession(sparse_product())
    b = ort.OrtValue.ortvalue_from_numpy(np.float32([[1], [10]]))
    for tensor in coo, csr:
        assert (tensor.dense_shape(), tensor.data_type()) == ([2, 2], "sparse_tensor(float)")
        a = ort.OrtValue.ort_value_from_sparse_tensor(tensor)
        assert a.as_sparse_tensor().values().tolist() == [3, 4]
        (y,) = session.run_with_ort_values(None, {"a": a, "b": b})
        assert y.numpy().tolist() == [[30], [4]]
    texts = make.sparse_coo_from_numpy([2, 2], np.array(["a", "bc"]), pairs, cpu)
    assert texts.values().tolist() == ["a", "bc"]


def test_sparse_indices_outside_the_shape_are_refused():
    cpu, make = compat.OrtDevice.make("cpu", 0), compat.SparseTensor
    for indices in [0, 4], [[0, 0], [0, 2]], [-1, 0], [0, 1, 2]:
        with pytest.raises(ortc.InvalidArgument, match="indices"):
            make.sparse_coo_from_numpy([2, 2], X, np.int64(indices), cpu)
    for columns, starts in ([0, 2], [0, 1, 2]), ([0, 1], [0, 1, 3]), ([0, 1], [0, 2, 1]):
        with pytest.raises(ortc.InvalidArgument, match="indices"):
            make.sparse_csr_from_numpy([2, 2], X, np.int64(columns), np.int64(starts), cpu)


def test_ctrl_c_stops_a_bound_run():
    code = """
        session = ortc.compat.InferenceSession(COUNTER)
        binding = session.io_binding()
        binding.bind_cpu_input("steps", np.array(2**62))
        binding.bind_output("y")
        soon(press_ctrl_c)
        try:
            session.run_with_iobinding(binding)
        except KeyboardInterrupt:
            print("stopped")
    """
    assert prints(code) == ["stopped"]


def test_pytorch_takes_bfloat16_as_its_onnx_program_does(ort):
    torch = pytest.importorskip("torch", reason="it needs PyTorch")
    x = ort.OrtValue.ortvalue_from_numpy_with_onnx_type(np.uint16([0x3F80, 0x4000]), 16)
    (y,) = ort.InferenceSession(identity("bfloat16[2]")).run_with_ort_values(None, {"x": x})
    taken = torch.from_dlpack(y._get_c_value())
    assert (taken.dtype, taken.tolist()) == (torch.bfloat16, [1, 2])


def test_an_adapter_with_any_byte_damaged_is_read_or_refused(tmp_path):
    adapter, path = compat.AdapterFormat(), tmp_path / "style.onnx_adapter"
    adapter.set_parameters({"w": compat.OrtValue.ortvalue_from_numpy(np.ones((2, 3), "f"))})
    adapter.export_adapter(path)
    whole, refused = path.read_bytes(), 0
    source = model("(float[A, B] w) => (float[A, B] y) { y = Neg(w) }", w=np.zeros((1, 1), "f"))
    session = ortc.Session(source, log_level=50)
    for at, byte in itertools.product(range(len(whole)), [0, 0x1B, 0x80, 0xFF]):
        path.write_bytes(whole[:at] + bytes([byte]) + whole[at + 1 :])
        try:
            compat.AdapterFormat.read_adapter(path)
        except ortc.InvalidArgument:
            refused += 1
            with pytest.raises(ortc.InvalidProtobuf, match="damaged"):
                session.run({}, adapters=[ortc.Adapter(path)])
    assert refused > len(whole)


def test_types_that_numpy_lacks_cross_dlpack():
    bits = np.uint16([0x3F80, 0x4000])
    value = compat.OrtValue.ortvalue_from_numpy_with_onnx_type(bits, 16)
    twin = compat.OrtValue.from_dlpack(value._get_c_value().__dlpack__())
    assert (twin.data_type(), twin.data_ptr()) == ("tensor(bfloat16)", bits.ctypes.data)
