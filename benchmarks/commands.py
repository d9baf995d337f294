"""Whole processes: ortc-style and ortc info beside their peers, and how their cost grows."""

import shutil
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import onnx
from harness import CANDY, FISH, Row, script, time_processes
from PIL import Image

import ortc

STYLE = [script("ortc-style"), CANDY]
PEER = [sys.executable, Path(__file__).with_name("official_style.py"), CANDY]


def folder_of(picture: Path, count: int, parent: Path) -> Path:
    folder = parent / str(count)
    folder.mkdir()
    for number in range(count):
        shutil.copy(picture, folder / f"{number}.png")
    return folder


def assert_within_one_level(a: Path, b: Path) -> None:
    assert abs(np.asarray(Image.open(a), int) - Image.open(b)).max() <= 1


def style() -> Iterator[Row]:
    with tempfile.TemporaryDirectory() as name:
        ours, theirs = Path(name, "ours.png"), Path(name, "theirs.png")
        commands = {"ours": [*STYLE, FISH, ours], "theirs": [*PEER, FISH, theirs]}
        seconds, memory = time_processes(commands, rounds=21)
        assert_within_one_level(ours, theirs)
        yield Row("`ortc-style`, Candy, 720²", "a script", **seconds, target=0.48)
        yield Row("its peak memory", "a script", **memory, target=1, unit="B")


def folder() -> Iterator[Row]:
    with tempfile.TemporaryDirectory() as name:
        photos, ours, theirs = folder_of(FISH, 16, Path(name)), Path(name, "a"), Path(name, "b")
        commands = {"ours": [*STYLE, photos, ours], "theirs": [*PEER, photos, theirs]}
        seconds, _ = time_processes(commands, rounds=5)
        for path in theirs.iterdir():
            assert_within_one_level(ours / path.name, path)
        yield Row("`ortc-style`, a folder of 16", "the script's loop", **seconds, target=0.35)


def full_size() -> Iterator[Row]:
    with tempfile.TemporaryDirectory() as name:
        Image.open(FISH).resize((4000, 3000)).save(photo := Path(name, "photo.jpg"))
        command = [*STYLE, photo, Path(name, "styled.jpg"), "--size", "full"]
        _, memory = time_processes({"ours": command}, rounds=1)
    work = "peak memory, Candy, 12 megapixels with `--size full`"
    yield Row(work, "the limit", memory["ours"], 2e9, target=1, unit="B")


def growth() -> Iterator[Row]:
    with tempfile.TemporaryDirectory() as name:
        small, large, out = (Path(name, file) for file in ("small.png", "large.png", "out.png"))
        Image.open(FISH).resize((600, 600)).save(small)
        Image.open(FISH).resize((2000, 1800)).save(large)
        seconds, _ = time_processes(
            {"ours": [*STYLE, large, out], "theirs": [*STYLE, small, out]}, 3
        )
        yield Row("`ortc-style`, 3.6 megapixels", "a tenth of them", **seconds, target=12)
        many, few = ([*STYLE, folder_of(small, n, Path(name)), Path(name, "o")] for n in (50, 5))
        seconds, memory = time_processes({"ours": many, "theirs": few}, rounds=1)
        yield Row("`ortc-style`, 50 files", "5 files", **seconds, target=12)
        yield Row("its peak memory", "5 files", **memory, target=1.1, unit="B")


def info() -> Iterator[Row]:
    model = onnx.ModelProto(ir_version=10)
    for number in range(250):
        weights = np.full(10**6, number, np.float32)
        model.graph.initializer.append(onnx.numpy_helper.from_array(weights, f"w{number}"))
        model.graph.node.add(
            op_type="Add", input=[f"x{number}", f"w{number}"], output=[f"x{number + 1}"]
        )
    with tempfile.TemporaryDirectory() as name:
        onnx.save(model, path := Path(name, "model.onnx"))
        assert ortc.ModelInfo.load(path).weight_bytes == 10**9
        load = [sys.executable, "-c", "import onnx, sys; onnx.load(sys.argv[1])", path]
        seconds, memory = time_processes(
            {"ours": [script("ortc"), "info", path], "theirs": load}, 5
        )
    yield Row("`ortc info`, 1 GB model", "`onnx.load`", **seconds, target=0.15)
    yield Row("its peak memory", "the limit", memory["ours"], 100e6, target=1, unit="B")


GROUPS = [style, folder, full_size, growth, info]
