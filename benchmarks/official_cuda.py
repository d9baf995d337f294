"""The peer of ortc-style on a card: official_cuda.py MODEL INPUT OUTPUT PROVIDER bgr|rgb WHITE"""

import sys
from pathlib import Path

import numpy as np
import onnxruntime
from PIL import Image

model, source, target = map(Path, sys.argv[1:4])
provider, step, white = sys.argv[4], -1 if sys.argv[5] == "bgr" else 1, float(sys.argv[6])
onnxruntime.preload_dlls()
session = onnxruntime.InferenceSession(model, providers=[provider])
assert session.get_providers()[0] == provider  # or it has fallen back to the CPU
(port,) = session.get_inputs()
jobs = [(source, target)]
if source.is_dir():
    target.mkdir(exist_ok=True)
    jobs = [(path, target / path.name) for path in sorted(source.iterdir())]
for source, target in jobs:
    x = np.asarray(Image.open(source).convert("RGB"))[None, :, :, ::step].transpose(0, 3, 1, 2)
    x = np.ascontiguousarray(x, np.float32) * np.float32(white / 255)
    (y,) = session.run(None, {port.name: x.astype(np.float16) if "16" in port.type else x})
    pixels = y[0, ::step].transpose(1, 2, 0) * np.float32(255 / white)
    Image.fromarray(pixels.round().clip(0, 255).astype(np.uint8)).save(target)
