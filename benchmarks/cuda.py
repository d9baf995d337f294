"""On an NVIDIA card: whole commands and single calls, beside the official package."""

import shutil
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import onnx.parser
from harness import CANDY, DATA, FISH, Row, script, time_calls, time_processes
from PIL import Image

import ortc

UPSCALER = DATA / "zoo/janai_superultra_2x.onnx"
PEER = [sys.executable, Path(__file__).with_name("official_cuda.py")]


def commands(provider: str, rounds: int = 5, files: int = 48) -> Iterator[Row]:
    with tempfile.TemporaryDirectory() as name:
        (photos := Path(name, "photos")).mkdir()
        for number in range(files):
            shutil.copy(FISH, photos / f"{number}.png")
        jobs = {
            "Candy, 720²": (CANDY, FISH, "bgr", 255),
            "a 2× upscaler, 720²": (UPSCALER, FISH, "rgb", 1),
            f"Candy, a folder of {files}": (CANDY, photos, "bgr", 255),
        }
        for work, (model, source, *convention) in jobs.items():
            ours, theirs = (Path(name, f"{who} {model.stem} {source.name}") for who in "ab")
            seconds, _ = time_processes(
                {
                    "ours": [script("ortc-style"), model, source, ours, provider],
                    "theirs": [*PEER, model, source, theirs, provider, *convention],
                },
                rounds,
            )
            a, b = (path / "0.png" if path.is_dir() else path for path in (ours, theirs))
            assert abs(np.asarray(Image.open(a), int) - Image.open(b)).mean() < 1  # TF32 rounds
            yield Row(f"`ortc-style` on {provider}, {work}", "a script", **seconds)


def smallest_call(provider: str) -> Iterator[Row]:
    import onnxruntime

    text = '<ir_version: 9, opset_import: ["": 19]> g (float[2] x) => (float[2] y) { y = Relu(x) }'
    model, feeds = onnx.parser.parse_model(text).SerializeToString(), {"x": np.float32([-1, 2])}
    onnxruntime.preload_dlls()
    ours = ortc.Session(model, provider)
    theirs = onnxruntime.InferenceSession(model, providers=[provider])
    assert theirs.get_providers()[0] == provider
    calls = {"ours": lambda: ours.run(feeds), "theirs": lambda: theirs.run(None, feeds)}
    yield Row(f"the smallest run on {provider}", "official", **time_calls(calls, 500))


def cuda() -> Iterator[Row]:
    if reason := ortc.check_providers()["cuda"]:
        print(f"the group cuda is left out: {reason}", file=sys.stderr)
        return
    yield from commands("CUDAExecutionProvider")
    yield from smallest_call("CUDAExecutionProvider")


GROUPS = [cuda]
