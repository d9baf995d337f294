"""Session.run and Binding.run beside the official package."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
from harness import CANDY, Row, time_calls

import ortc


def parse(graph: str) -> bytes:
    text = f'<ir_version: 10, opset_import: ["": 21]> g {graph}'
    return onnx.parser.parse_model(text).SerializeToString()


def relus(count: int, size: int = 5) -> bytes:
    inputs, outputs = (", ".join(f"float[{size}] {side}{i}" for i in range(count)) for side in "xy")
    nodes = " ".join(f"y{i} = Relu(x{i})" for i in range(count))
    return parse(f"({inputs}) => ({outputs}) {{ {nodes} }}")


def run(
    work: str,
    model: bytes | Path | str,
    feeds: dict[str, object],
    target: float,
    calls: int,
    rest: float = 0,
) -> Row:
    ours, theirs = ortc.Session(model), onnxruntime.InferenceSession(model)
    for a, b in zip(ours.run(feeds).values(), theirs.run(None, feeds), strict=True):
        np.testing.assert_array_equal(a, b)
    contenders = {"ours": lambda: ours.run(feeds), "theirs": lambda: theirs.run(None, feeds)}
    times = time_calls(contenders, calls, rest=rest)
    return Row(f"`Session.run`, {work}", "official `run`", **times, target=target)


def bound(x: np.ndarray) -> Row:
    y, their_y = np.zeros_like(x), np.zeros_like(x)
    ours = ortc.Session(relus(1)).bind({"x0": x}, {"y0": y})
    session = onnxruntime.InferenceSession(relus(1))
    theirs = session.io_binding()
    theirs.bind_cpu_input("x0", x)
    theirs.bind_output("y0", "cpu", 0, np.float32, x.shape, their_y.ctypes.data)
    contenders = {"ours": lambda: ours.run(), "theirs": lambda: session.run_with_iobinding(theirs)}
    times = time_calls(contenders, 5000)
    assert y.tolist() == their_y.tolist() == x.clip(0).tolist()
    return Row("`Binding.run`, one Relu", "`run_with_iobinding`", **times, target=0.75)


def small() -> Iterator[Row]:
    x = np.float32([-2, -1, 0, 1, 2])
    yield run("one Relu", relus(1), {"x0": x}, 0.6, calls=5000)
    yield run("8 in and 8 out", relus(8), {f"x{i}": x + i for i in range(8)}, 0.65, calls=2000)
    yield bound(x)


def values() -> Iterator[Row]:
    """What it costs to hand over many or large values."""
    for name, size, calls in ("4 kB", 1000, 200), ("190 kB", 47_500, 20), ("2 MB", 500_000, 2):
        feeds = {f"x{i}": np.ones(size, np.float32) for i in range(60)}
        row = run(f"60 outputs of {name}", relus(60, size), feeds, 1, calls, rest=0.05)
        yield row._replace(noise=0.03)
    words = np.array([f"word {i}" for i in range(500_000)], object)
    identity = "({0} x) => ({0} y) {{ y = Identity(x) }}".format
    yield run("500,000 strings", parse(identity("string[N]")), {"x": words}, 1.5, calls=1)
    tensors = [np.full(4, i, np.float32) for i in range(20_000)]
    model = parse(identity("seq(float[4])"))
    yield run("a sequence of 20,000 tensors", model, {"x": tensors}, 1.5, calls=1)


def large() -> Iterator[Row]:
    from huggingface_hub import hf_hub_download

    random = np.random.default_rng(0)
    ids = random.integers(0, 30000, (1, 128))
    feeds = {"input_ids": ids, "attention_mask": np.ones_like(ids), "token_type_ids": ids * 0}
    minilm = hf_hub_download("Xenova/all-MiniLM-L6-v2", "onnx/model.onnx")
    yield run("MiniLM, 128 tokens", minilm, feeds, 1, calls=10, rest=0.1)._replace(noise=0.03)
    picture = random.uniform(0, 255, (1, 3, 720, 720)).astype(np.float32)
    yield run("Candy", CANDY, {"inputImage": picture}, 1, calls=1, rest=0.1)._replace(noise=0.03)


GROUPS = [small, values, large]
