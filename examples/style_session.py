"""Style transfer on a Session: python style_session.py candy.onnx in.png out.png"""

import sys

import numpy as np
from PIL import Image

import ortc

model, source, target = sys.argv[1:]
pixels = np.asarray(Image.open(source).convert("RGB").resize((720, 720)))
with ortc.Session(model) as session:
    planes = ortc.hwc_to_chw(pixels[None], swap_rb=True)  # Candy takes BGR
    (styled,) = session.run({session.inputs[0].name: planes}).values()
Image.fromarray(ortc.chw_to_hwc(styled[0], swap_rb=True)).save(target)
