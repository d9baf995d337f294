"""Values that stay where they are: `keep`, NumPy and DLPack, and buffers that are shared."""

import gc

import numpy as np
import pytest

import ortc
from ortc.raw import api, ffi, lib, out, own

from support import missing
from support.models import RELU, SUM_AND_DIFFERENCE, identity, model

X = np.float32([-1, 2])
STEP = model("(float[N] past) => (float[N] present) { present = Add(past, past) }")


@pytest.fixture(params=["cpu", "webgpu", pytest.param("cuda", marks=pytest.mark.gpu)])
def device(request):
    if reason := ortc.check_providers()[request.param]:
        missing(reason)
    return request.param


def test_a_kept_output_feeds_the_next_run_and_outlives_its_session(device):
    with ortc.Session(STEP, [device]) as session:
        value = X
        for _ in range(3):
            value = session.run({"past": value}, keep=["present"])["present"]
    del session
    gc.collect()
    assert (value.device, value.device_id, value.shape, value.dtype) == (device, 0, (2,), "f")
    assert np.asarray(value).tolist() == [-8, 16]
    assert ortc.Session(RELU, [device]).run({"x": value})["y"].tolist() == [0, 16]


def test_only_the_named_outputs_are_kept(device):
    session, feeds = ortc.Session(SUM_AND_DIFFERENCE, [device]), {"a": X, "b": X}
    for outputs in None, ["sum"]:
        results = session.run(feeds, outputs, keep=["difference"])
        assert list(map(type, results.values())) == [np.ndarray, ortc.Value]
        assert [np.asarray(value).tolist() for value in results.values()] == [[-2, 4], [0, 0]]
    assert {type(value) for value in session.run(feeds, keep=True).values()} == {ortc.Value}


def test_what_cannot_be_kept():
    session = ortc.Session(identity("string[1]"))
    assert session.run({"x": ["a"]}, keep=True)["y"].tolist() == ["a"]
    with pytest.raises(ortc.InvalidArgument, match="'y' is string"):
        session.run({"x": ["a"]}, keep=["y"])
    with pytest.raises(ortc.InvalidArgument, match="unknown output 'z'"):
        session.run({"x": ["a"]}, keep=["z"])
    with pytest.raises(TypeError, match="list"):
        session.run({"x": ["a"]}, keep="y")


@pytest.mark.parametrize(
    "graph",
    [
        "(float[N] x) => (float[N] x) {}",
        "(float[N] x) => (float[N] y) { y = Identity(x) }",
        "(float[N] x) => (float[N] y) { o = Optional(x) y = OptionalGetElement(o) }",
        "(float[N] x) => (float[N] y) { s = SequenceConstruct(x) y = SequenceAt(s, zero) }",
    ],
)
@pytest.mark.parametrize("keep", [True, False])
def test_an_output_never_shares_an_inputs_memory(graph, keep):
    x = np.ones(10_000, "f")
    (y,) = ortc.Session(model(graph, zero=0), log_level=50).run({"x": x}, keep=keep).values()
    x[:] = 0
    assert np.asarray(y).all()


def test_numpy_and_dlpack_share_a_values_memory():
    value = ortc.Session(RELU).run({"x": X}, keep=True)["y"]
    array, through_dlpack, copy = np.asarray(value), np.from_dlpack(value), value.numpy()
    value.copy_from([5, 6])
    del value
    gc.collect()
    assert (array.tolist(), through_dlpack.tolist(), copy.tolist()) == ([5, 6], [5, 6], [0, 2])


@pytest.mark.parametrize("shape", [(), (0, 3), (2, 3)])
def test_an_empty_value(device, shape):
    value = ortc.Value.empty(shape, np.float32, device)
    value.copy_from(ortc.Value(np.ones(shape, "f"), device))
    assert np.array_equal(value, np.ones(shape))
    with pytest.raises(ortc.InvalidArgument, match="negative"):
        ortc.Value.empty([-1], np.float32, device)


def test_device_memory_is_not_passed_off_as_the_hosts(device):
    if device != "cpu":
        with pytest.raises((BufferError, RuntimeError), match=f"{device}|Unsupported device"):
            np.from_dlpack(ortc.Value(X, device))
        with pytest.raises(ValueError, match="needs a copy"):
            np.asarray(ortc.Value(X, device), copy=False)
    twin = ortc.Value.from_handle(ortc.Value(X, device).handle)
    gc.collect()
    assert (twin.device, twin.numpy().tolist()) == (device, [-1, 2])


@pytest.mark.parametrize("owner", [own, lambda pointer: pointer])
def test_a_handle_is_adopted(owner):
    def tensor(element):
        allocator = out(api.GetAllocatorWithDefaultOptions)
        return out(api.CreateTensorAsOrtValue, allocator, [2], 1, element)

    value = ortc.Value.from_handle(owner(tensor(lib.ONNX_TENSOR_ELEMENT_DATA_TYPE_FLOAT)))
    gc.collect()
    value.copy_from(X)
    assert ortc.Session(RELU).run({"x": value})["y"].tolist() == [0, 2]
    for wrong in ffi.cast("OrtValue*", 0), own(tensor(lib.ONNX_TENSOR_ELEMENT_DATA_TYPE_STRING)):
        with pytest.raises(ortc.InvalidArgument, match="tensor of numbers"):
            ortc.Value.from_handle(wrong)
    with pytest.raises(TypeError):
        ortc.Value.from_handle(own(out(api.CreateRunOptions)))


def test_set_changes_one_buffer(device):
    first, second = ortc.Value.zeros([2], "f", device), np.zeros(2, "f")
    binding = ortc.Session(RELU, [device]).bind({"x": X}, {"y": first})
    binding.set("x", ortc.Value(np.float32([3, -4]), device))
    binding.run()
    binding.set("y", second)
    for name, buffer, cause in [("x", second, "shares"), ("z", X, "no input"), ("x", [1], "array")]:
        with pytest.raises(ortc.InvalidArgument, match=cause):
            binding.set(name, buffer)
    binding.run()
    assert first.numpy().tolist() == second.tolist() == [3, 0]


def test_in_place_shares_past_and_present(device):
    source = model(
        """(float[4] past, int64[1, 1] at, float[1] new) => (float[4] present) {
            present = ScatterND(past, at, new)
        }"""
    )
    session, cache = ortc.Session(source, [device]), ortc.Value.zeros([4], "f", device)
    inputs = {"past": cache, "at": np.int64([[0]]), "new": np.float32([7])}
    with pytest.raises(ortc.InvalidArgument, match="in_place=True"):
        session.bind(inputs, {"present": cache})
    binding = session.bind(inputs, {"present": cache}, in_place=True)
    for at in 1, 3:
        binding.set("at", np.int64([[at]]))
        binding.run()
    assert cache.numpy().tolist() == [0, 7, 0, 7]


def test_in_place_allows_no_other_overlap():
    session, memory = ortc.Session(SUM_AND_DIFFERENCE), np.zeros(8, "f")
    value = ortc.Value(X)
    for inputs, outputs in [
        ({"a": memory[:2], "b": X}, {"sum": memory[1:3]}),
        ({"a": memory[:2], "b": memory[1:3]}, {"sum": memory[:2]}),
        ({"a": memory[:2], "b": memory[1:3]}, {"sum": memory[1:3]}),
        ({"a": memory[:2], "b": X}, {"sum": memory[:2], "difference": memory[:2]}),
        ({"a": np.asarray(value)[1:], "b": X}, {"sum": value}),
    ]:
        with pytest.raises(ortc.InvalidArgument, match="shares its memory"):
            session.bind(inputs, outputs, in_place=True)


@pytest.mark.parametrize("name", ["float32", "int64", "bool", "bfloat16", "float8_e5m2"])
def test_pytorch_lends_and_takes_every_type(name):
    torch = pytest.importorskip("torch", reason="it needs PyTorch")
    given = torch.tensor([[0, 1, 1], [1, 0, 1]]).to(getattr(torch, name))
    value = ortc.Value(given.T)
    taken = torch.from_dlpack(value)
    assert (value.dtype.name, taken.dtype) == (name, given.dtype)
    assert taken.data_ptr() == np.asarray(value).ctypes.data
    del value
    gc.collect()
    assert taken.float().tolist() == given.T.float().tolist()


def test_another_librarys_tensor_is_bound_in_place():
    class Lender:
        def __init__(self, array):
            self.array = array

        def __dlpack__(self):  # from before version 1
            return self.array.__dlpack__()

    session, y = ortc.Session(RELU), np.ones(4, "f")
    session.bind({"x": Lender(X)}, {"y": Lender(y[2:])}).run()
    assert y.tolist() == [1, 1, 0, 2]
    assert session.run({"x": Lender(X[::-1])})["y"].tolist() == [2, 0]
    with pytest.raises(ortc.InvalidArgument, match="contiguous"):
        session.bind({"x": X}, {"y": Lender(y[::2])})


@pytest.mark.parametrize("keep", [True, ["b"], False])
def test_an_output_that_the_model_lists_twice_shifts_no_other(device, keep):
    source = model("""(float[2] x) => (float[2] a, float[2] a, float[2] b, float[2] a) {
        a = Neg(x) b = Abs(x)
    }""")
    session = ortc.Session(source, device)
    for outputs in None, ["b", "a"]:
        results = session.run({"x": X}, outputs, keep=keep).items()
        assert [(n, np.asarray(y).tolist()) for n, y in results] == [("a", [1, -2]), ("b", [1, 2])]
