"""Whole networks on fastconv, beside the official package and OpenVINO."""

import statistics
import sys
import tempfile
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path
from timeit import repeat, timeit

import numpy as np
import onnxruntime
from harness import CANDY, DATA, Row, time_calls

import ortc
from ortc.model.work import count_work

sys.path.append(str(Path(__file__).parents[1] / "tests"))
from support import convnets

onnxruntime.set_default_logger_severity(3)


def feeds_for(session: ortc.Session, side: int, white: int) -> dict[str, np.ndarray]:
    """A free batch is 1, and any other free dimension is `side`."""
    random, feeds = np.random.default_rng(0), {}
    for value in session.inputs:
        shape = [
            size if isinstance(size, int) else side if axis else 1
            for axis, size in enumerate(value.shape or ())
        ]
        dtype = value.type.element.dtype
        feeds[value.name] = np.asarray(white * random.random(shape) + (dtype.kind == "i"), dtype)
    return feeds


def on_openvino(model: Path, feeds: Mapping[str, np.ndarray]) -> Callable[[], object]:
    sys.modules["openvino_telemetry"] = None  # it would report each import
    import openvino

    core = openvino.Core()
    network = core.read_model(model)
    network.reshape({name: list(feed.shape) for name, feed in feeds.items()})
    settings = {"INFERENCE_PRECISION_HINT": "f32", "PERFORMANCE_HINT": "LATENCY"}
    request = core.compile_model(network, "CPU", settings).create_infer_request()
    return lambda: request.infer(feeds, share_inputs=True, share_outputs=True)


def peak_rate() -> float:
    """Multiply-adds a second, in the fastest of NumPy's large matrix products on all cores."""
    matrix = np.ones((1536, 1536), np.float32)
    return len(matrix) ** 3 / min(repeat(lambda: matrix @ matrix, number=1, repeat=20))


def compare(
    work: str, model: Path, peak: float, target: float | None, side: int = 256, white: int = 1
) -> list[Row]:
    """The first row is against the official package. Without a target, the faster peer sets it.

    The last is against its multiply-adds at the peak rate, which Winograd's method can beat.
    """
    ours = ortc.Session(model, ["fastconv"], log_level=40)
    official = onnxruntime.InferenceSession(model, providers=["CPUExecutionProvider"])
    feeds = feeds_for(ours, side, white)
    for result, expected in zip(ours.run(feeds).values(), official.run(None, feeds), strict=True):
        share = max(3e-4, 2 * np.finfo(expected.dtype).eps)
        np.testing.assert_allclose(result, expected, rtol=0, atol=share * abs(expected).max())
    contenders = {"ours": lambda: ours.run(feeds), "official": lambda: official.run(None, feeds)}
    try:
        contenders["OpenVINO"] = on_openvino(model, feeds)
    except RuntimeError:
        print(f"OpenVINO cannot load {work}", file=sys.stderr)
    seconds = timeit(contenders["official"], number=1)
    rounds = 6 if seconds < 0.2 else 3
    times = time_calls(contenders, calls=max(1, round(0.1 / seconds)), rounds=rounds, rest=0.1)
    own = times.pop("ours")
    targets = {"official": target} if target else {min(times, key=times.__getitem__): 1.05}
    shapes = {name: feed.shape for name, feed in feeds.items()}
    times["peak rate"] = count_work(model, shapes=shapes).counted / peak
    return [
        Row(work if peer == "official" else "", peer, own, time, targets.get(peer))
        for peer, time in times.items()
    ]


def trained_networks() -> Iterator[Row]:
    peak, ours, theirs = peak_rate(), [], []
    print(f"the peak rate is {peak / 1e9:.0f} billion multiply-adds a second", file=sys.stderr)
    for model in CANDY, *sorted(DATA.glob("zoo/*.onnx")), *sorted(DATA.glob("wild/*.onnx")):
        work, white = ("Candy", 255) if model == CANDY else (f"`{model.stem}`", 1)
        rows = compare(work, model, peak, None, white=white)
        ours.append(rows[0].ours)
        theirs.append(rows[0].theirs)
        yield from rows
    means = map(statistics.geometric_mean, (ours, theirs))
    yield Row("the geometric mean of the trained networks", "official", *means, 0.5)


def built_networks() -> Iterator[Row]:
    """The shapes of well-known networks, with seeded weights."""
    peak = peak_rate()
    for work, build, target, side in [
        ("fast-neural-style", convnets.fast_neural_style, 0.4, 512),
        ("compact upscaler", convnets.compact_upscaler, 0.45, 256),
        ("ESRGAN's dense blocks", convnets.dense_blocks, 0.55, 128),
        ("U-Net", convnets.u_net, 0.6, 256),
        ("ResNet-50", convnets.resnet, 0.8, 224),
        ("MobileNetV2", convnets.mobilenet, 0.8, 224),
    ]:
        with tempfile.TemporaryDirectory() as folder:
            (model := Path(folder, "model.onnx")).write_bytes(build())
            yield from compare(work, model, peak, target, side)


def loads() -> Iterator[Row]:
    """Of a model of which fastconv takes nothing."""
    from huggingface_hub import hf_hub_download

    model = Path(hf_hub_download("Xenova/all-MiniLM-L6-v2", "onnx/model.onnx"))
    contenders = {
        name: lambda name=name: ortc.Session(model, [name]) for name in ("fastconv", "cpu")
    }
    times = time_calls(contenders, calls=1, rounds=7)
    yield Row("loading MiniLM with `fastconv`", "with `cpu`", times["fastconv"], times["cpu"], 1.15)


def networks() -> Iterator[Row]:
    for part in trained_networks, built_networks, loads:
        yield from part()


GROUPS = [networks]
