"""Whole networks on fastconv, beside the official package and OpenVINO."""

import sys
import tempfile
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path
from timeit import timeit

import numpy as np
import onnxruntime
from harness import CANDY, DATA, Row, time_calls

import ortc

sys.path.append(str(Path(__file__).parents[1] / "tests"))
from support import convnets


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


def compare(
    work: str, model: Path, target: float, side: int = 256, white: int = 1
) -> Iterator[Row]:
    ours = ortc.Session(model, ["fastconv"])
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
    times = time_calls(contenders, calls=max(1, round(0.1 / seconds)), rounds=6, rest=0.1)
    yield Row(work, "official", times["ours"], times["official"], target)
    if "OpenVINO" in times:
        yield Row("", "OpenVINO", times["ours"], times["OpenVINO"])


def built(work: str, build: Callable[[], bytes], target: float, side: int) -> Iterator[Row]:
    with tempfile.TemporaryDirectory() as folder:
        (model := Path(folder, "model.onnx")).write_bytes(build())
        yield from compare(work, model, target, side)


def networks() -> Iterator[Row]:
    yield from compare("Candy", CANDY, 0.35, white=255)
    yield from built("fast-neural-style", convnets.fast_neural_style, 0.4, 512)
    yield from built("compact upscaler", convnets.compact_upscaler, 0.45, 256)
    yield from built("ESRGAN's dense blocks", convnets.dense_blocks, 0.55, 128)
    yield from built("U-Net", convnets.u_net, 0.6, 256)


def other_networks() -> Iterator[Row]:
    """Those that fastconv need not speed up, and must not slow down."""
    from huggingface_hub import hf_hub_download

    yield from built("ResNet-50", convnets.resnet, 1.05, 224)
    yield from built("MobileNetV2", convnets.mobilenet, 1.05, 224)
    minilm = Path(hf_hub_download("Xenova/all-MiniLM-L6-v2", "onnx/model.onnx"))
    yield from compare("MiniLM, 128 tokens", minilm, 1.05, 128)
    for model in sorted(DATA.glob("zoo/*.onnx")):
        yield from compare(f"`{model.stem}`", model, 1.05)


GROUPS = [networks, other_networks]
