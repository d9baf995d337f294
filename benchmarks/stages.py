"""The work around a network that does nothing, which sets the pace on a fast GPU."""

import os
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import onnx.parser
from harness import DATA, Row, script, time_processes
from PIL import Image

NOTHING = """<ir_version: 10, opset_import: ["": 21]>
    nothing (float[1, 3, H, W] x) => (float[1, 3, H, W] y) { y = Identity(x) }"""
WORK = "`ortc-style`, 48 JPEGs of 1080p, an empty network"


def on_cores(count: int, command: list[object]) -> list[object]:
    cores = ",".join(map(str, sorted(os.sched_getaffinity(0))[:count]))
    return ["/usr/bin/env", "taskset", "--cpu-list", cores, *command]


def stages() -> Iterator[Row]:
    with tempfile.TemporaryDirectory() as name:
        model, photos, ours, theirs = (Path(name, part) for part in ("m.onnx", "in", "a", "b"))
        onnx.save(onnx.parser.parse_model(NOTHING), model)
        photos.mkdir()
        photo = np.asarray(Image.open(DATA / "images/photos/1080.jpg").resize((1920, 1080)))
        for number in range(48):
            shifted = Image.fromarray(np.roll(photo, 40 * number, axis=1))
            shifted.save(photos / f"{number}.jpg", quality=90)
        style = [script("ortc-style"), model, photos, ours]
        loop = [sys.executable, Path(__file__).with_name("pillow_loop.py"), photos]
        cores = len(os.sched_getaffinity(0))
        counts = sorted({1, 2, cores, *(n for n in (4, 8, 16, 32) if n < cores)})
        commands = {str(count): on_cores(count, style) for count in counts}
        commands |= {"same": [*loop, theirs, "4:4:4"], "less": [*loop, Path(name, "c"), "4:2:0"]}
        seconds, _ = time_processes(commands, rounds=7)
        for path in theirs.iterdir():
            assert np.array_equal(Image.open(path), Image.open(ours / path.name))
    yield Row(WORK, "a Pillow loop", seconds["2"], seconds["same"], target=0.95)
    yield Row("", "the loop, writing 4:2:0", seconds["2"], seconds["less"])
    for count in counts[1:]:
        yield Row(f"the same on {count} cores", "one core", seconds[str(count)], seconds["1"])


GROUPS = [stages]
