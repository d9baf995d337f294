import gc

import numpy as np
import pytest

import ortc

from support.models import COUNTER, RELU, SUM_AND_DIFFERENCE, identity, model


def test_each_run_reads_and_writes_the_callers_buffers():
    x, y = np.zeros(3, np.float32), np.zeros(3, np.float32)
    binding = ortc.Session(RELU).bind({"x": x}, {"y": y})
    gc.collect()
    for value in 1, 2:
        x[:] = value, -value, 0
        binding.run()
        assert y.tolist() == [value, 0, 0]


def test_values_can_be_bound():
    x, y = ortc.Value(np.float32([-1, 2])), ortc.Value.zeros([2], np.float32)
    binding = ortc.Session(RELU).bind({"x": x}, {"y": y})
    x.copy_from([3, -4])
    binding.run()
    assert y.numpy().tolist() == [3, 0]
    assert repr(y) == "<ortc.Value float32[2] on cpu>"
    with pytest.raises(ortc.InvalidArgument, match=r"expected the shape \[2\], got \[3\]"):
        x.copy_from([1, 2, 3])


@pytest.mark.parametrize(
    "graph",
    [
        "(float[2] x) => (float[2] x) {}",
        "(float[2] x) => (float[2] y) { y = Identity(x) }",
        "(float[2] x) => (float[2] y) { y = Constant<value = float[2] {1, 2}>() }",
        "(float[2] x) => (float[2] y) { o = Optional(x) y = OptionalGetElement(o) }",
    ],
)
def test_an_output_that_no_node_computes_is_written_too(graph):
    session, y = ortc.Session(model(graph)), np.zeros(2, np.float32)
    binding = session.bind({"x": np.float32([1, 2])}, {session.outputs[0].name: y})
    for _ in range(2):
        y[:] = 0
        binding.run()
        assert y.tolist() == [1, 2]


@pytest.mark.parametrize(
    ("buffer", "cause"),
    [
        (np.zeros((3, 2), np.float32).T, "C-contiguous"),
        (np.zeros((2, 3), ">f4"), "native byte order"),
        (np.zeros((2, 3)), "expected float32"),
        (np.zeros((3, 3), np.float32), "expected the shape"),
        (np.frombuffer(bytes(24), np.float32).reshape(2, 3), "read-only"),
        ([[0.0] * 3] * 2, "an array or a Value"),
    ],
)
def test_a_buffer_that_would_not_get_the_result_is_refused(buffer, cause):
    with pytest.raises(ortc.InvalidArgument, match=f"output 'y': .*{cause}"):
        ortc.Session(identity("float[2, 3]")).bind({"x": np.ones((2, 3), "f")}, {"y": buffer})


def test_overlapping_buffers_are_refused():
    a, b = np.zeros(4, np.float32), np.zeros(3, np.float32)
    with pytest.raises(ortc.InvalidArgument, match="'sum' shares its memory with 'a'"):
        ortc.Session(SUM_AND_DIFFERENCE).bind({"a": a[:3], "b": b}, {"sum": a[1:]})


def test_a_buffer_of_the_wrong_free_size_is_an_error_and_stays_untouched():
    y = np.zeros(8, np.float32)
    with pytest.raises(ortc.OrtError, match=r"(?i)shape"):
        ortc.Session(RELU).bind({"x": np.ones(4, np.float32)}, {"y": y[:2]}).run()
    assert not y.any()


def test_a_bound_run_has_a_timeout():
    binding = ortc.Session(COUNTER).bind({"steps": np.array(2**62)}, {"y": np.zeros((), "f")})
    with pytest.raises(TimeoutError):
        binding.run(timeout=0.01)
