"""The peer of ortc-style: python official_style.py candy.onnx INPUT OUTPUT"""

import sys
from pathlib import Path

import numpy as np
import onnxruntime
from PIL import Image

model, source, target = map(Path, sys.argv[1:])
session = onnxruntime.InferenceSession(model)
jobs = [(source, target)]
if source.is_dir():
    target.mkdir(exist_ok=True)
    jobs = [(path, target / path.name) for path in sorted(source.iterdir())]
for source, target in jobs:
    pixels = np.asarray(Image.open(source).convert("RGB"))
    x = np.ascontiguousarray(pixels[None, :, :, ::-1].transpose(0, 3, 1, 2), np.float32)
    (y,) = session.run(None, {session.get_inputs()[0].name: x})
    Image.fromarray(y[0, ::-1].transpose(1, 2, 0).round().clip(0, 255).astype(np.uint8)).save(
        target
    )
