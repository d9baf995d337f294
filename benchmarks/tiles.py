"""ortc-style on a 12-megapixel photo: in tiles, as by default, and in one run."""

import tempfile
from collections.abc import Iterator
from pathlib import Path

import numpy as np
from harness import DATA, FISH, Row, script, time_processes
from PIL import Image


def tiles() -> Iterator[Row]:
    with tempfile.TemporaryDirectory() as name:
        # BMP, so that no encoder's time hides the difference.
        photo, tiled, whole = (Path(name, f"{stem}.bmp") for stem in ("photo", "tiled", "whole"))
        Image.open(FISH).convert("RGB").resize((4000, 3000)).save(photo)
        style = [script("ortc-style"), DATA / "zoo/janai_superultra_2x.onnx", photo]
        commands = {"ours": [*style, tiled], "theirs": [*style, whole, "--tile", "off"]}
        seconds, memory = time_processes(commands, rounds=3)
        difference = np.asarray(Image.open(tiled), np.int16) - Image.open(whole)
        assert difference.shape == (6000, 8000, 3)
        assert abs(difference).max() <= 1
    yield Row("`ortc-style`, 2× upscaler, 12 megapixels", "one whole run", **seconds, target=1.2)
    yield Row("its peak memory", "the limit", memory["ours"], 1e9, target=1, unit="B")


GROUPS = [tiles]
