"""What only a real card can show: whether memory is ready when it is read, and what happens then.

`pytest -m gpu` runs these on CUDA. Those that take `device` also run on software WebGPU, which
checks the tests themselves, and is no run on a GPU.
"""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import ortc
from ortc import compat
from ortc.style import Styler

from support import data, python
from support.models import RELU, model

gpu = pytest.mark.gpu
# With the identity for `e`, y is x, after enough work for an early read to see something else.
SLOW = model("""(float[N, N] x, float[N, N] e) => (float[N, N] y) {
    a = MatMul(x, e) b = MatMul(a, e) c = MatMul(b, e) y = MatMul(c, e)
}""")


@pytest.fixture
def side(device):
    return 4096 if device == "cuda" else 32


@pytest.fixture
def torch():
    torch = pytest.importorskip("torch")
    return torch if torch.cuda.is_available() else pytest.skip("it needs PyTorch for CUDA")


def late(torch, number):
    """A tensor full of `number`, which the current stream has not written yet."""
    x, eye = torch.zeros(4096, 4096, device="cuda"), torch.eye(4096, device="cuda")
    for _ in range(20):
        x = x @ eye
    return x + number


def test_a_kept_value_is_ready(device, side):
    session, eye = ortc.Session(SLOW, device), ortc.Value(np.eye(side, dtype="f"), device)
    for number in range(1, 6):
        x = ortc.Value(np.full((side, side), number, "f"), device)
        assert (session.run({"x": x, "e": eye}, keep=True)["y"].numpy() == number).all()


@pytest.mark.parametrize("size", [16, 16_000, 250_000])
def test_an_upload_is_ready(device, size):
    x, y = ortc.Value.zeros([size], "f", device), ortc.Value.zeros([size], "f", device)
    binding = ortc.Session(RELU, device).bind({"x": x}, {"y": y})
    for number in range(1500 if device == "cuda" else 3):
        x.copy_from(np.full(size, number, "f"))
        binding.run()
        assert (y.numpy() == number).all()


def test_a_captured_graph_computes_anew(device, side):
    option = {"cuda": "enable_cuda_graph", "webgpu": "enableGraphCapture"}[device]
    session = ortc.Session(SLOW, [(device, {option: True})])
    x, y, eye = (ortc.Value(np.eye(side, dtype="f"), device) for _ in range(3))
    binding = session.bind({"x": x, "e": eye}, {"y": y})
    for number in range(1, 5):
        x.copy_from(np.full((side, side), number, "f"))
        binding.run()
        assert (y.numpy() == number).all()


def test_an_operator_in_python_runs_between_the_devices_nodes(device):
    cube = ortc.operator("local", "Cube", inputs=["f"], outputs=["f"])(lambda x: x**3)
    source = model("(float[N] x) => (float[N] y) { a = Relu(x) b = local.Cube(a) y = Neg(b) }")
    session = ortc.Session(source, device, operators=[cube])
    assert session.run({"x": [-1, 2]})["y"].tolist() == [0, -8]
    assert {"Relu", "Neg"} <= {operator for _, operator in session.placement()[device]}


def test_a_timeout_stops_a_run(device, side):
    source = model("""(float[N, N] x, int64 n) => (float[N, N] y) {
        y = Loop(n, "", x) <body = b (int64 i, bool c, float[N, N] p) => (bool d, float[N, N] q) {
            d = Identity(c) q = MatMul(p, p)
        }>
    }""")
    session, x = ortc.Session(source, device), np.eye(side, dtype="f")
    with pytest.raises(TimeoutError):
        session.run({"x": x, "n": 2**62}, timeout=0.2)
    assert np.array_equal(session.run({"x": x, "n": 1})["y"], x)


@gpu
def test_threads_share_candy():
    session = ortc.Session(data("style/candy.onnx"), "cuda")
    inputs = np.random.default_rng(0).random((4, 1, 3, 720, 720), "f") * 255

    def run(number):
        return session.run({"inputImage": inputs[number % 4]})["outputImage"]

    expected = list(map(run, range(4)))
    with ThreadPoolExecutor(4) as pool:
        for number, y in enumerate(pool.map(run, range(64))):
            np.testing.assert_allclose(y, expected[number % 4], atol=0.5)


@gpu
@pytest.mark.parametrize("shares_stream", [False, True])
def test_pytorchs_tensors_go_in_and_out_on_any_stream(torch, shares_stream):
    with torch.cuda.stream(stream := torch.cuda.Stream()):
        options = {"user_compute_stream": stream.cuda_stream} if shares_stream else {}
        session, eye = ortc.Session(SLOW, [("cuda", options)]), torch.eye(4096, device="cuda")
        kept = session.run({"x": late(torch, 1), "e": eye}, keep=True)["y"]
        y = torch.from_dlpack(kept)
        assert y.is_cuda and (y == 1).all()
        y.copy_(late(torch, 2))
        assert (kept.numpy() == 2).all()

        x = torch.empty_like(y)
        binding = session.bind({"x": x, "e": eye}, {"y": y})
        x.copy_(late(torch, 3))
        binding.run()
        assert (y == 3).all()
        with pytest.raises(ortc.InvalidArgument, match="contiguous"):
            session.run({"x": x.T, "e": eye})


@gpu
def test_compat_shares_pytorchs_memory(torch):
    session = compat.InferenceSession(RELU, providers=["CUDAExecutionProvider"])
    x, y = torch.tensor([-1.0, 2.0], device="cuda"), torch.zeros(2, device="cuda")
    binding = session.io_binding()
    binding.bind_ortvalue_input("x", compat.OrtValue.from_dlpack(x))
    binding.bind_output("y", "cuda", 0, np.float32, (2,), y.data_ptr())
    session.run_with_iobinding(binding)
    assert (y.tolist(), compat.get_device()) == ([0, 2], "GPU")
    assert torch.from_dlpack(binding.get_outputs()[0]).data_ptr() == y.data_ptr()


@gpu
@pytest.mark.posix
def test_a_forked_child_is_refused_and_its_parent_goes_on():
    code = f"""
        import os, ortc
        session = ortc.Session({RELU!r}, "cuda")
        if not (child := os.fork()):
            for use in lambda: session, lambda: ortc.Session({RELU!r}, "cuda"):
                try:
                    use().run({{"x": [1]}})
                except ortc.EPFail as error:
                    print("spawn" in str(error))
            raise SystemExit
        print(os.waitpid(child, 0)[1], session.run({{"x": [1]}})["y"][0])
    """
    assert python(code).stdout.split() == ["True", "True", "0", "1.0"]


@gpu
def test_running_out_of_memory_is_one_line_and_leaves_the_session_usable():
    session = ortc.Session(RELU, [("cuda", {"gpu_mem_limit": 2**26})])
    with pytest.raises(ortc.OrtError, match=r"^cuda ran out of memory[^\n]*gpu_mem_limit$"):
        session.run({"x": np.zeros(2**25, "f")})
    assert session.run({"x": [1]})["y"] == 1


@gpu
def test_sizes_that_come_again_take_no_more_memory(torch):
    styler, free = Styler(data("style/candy.onnx"), "cuda"), []
    for _ in range(3):
        for size in (720, 720), (1536, 2048), (2048, 1536), (1365, 2048):
            styler(np.zeros((*size, 3), np.uint8))
        free.append(torch.cuda.mem_get_info()[0])
    assert free[2] > free[1] - 2**26
