"""The peer of ortc-style on a clip: python official_video.py candy.onnx INPUT OUTPUT"""

import sys

import av
import numpy as np
import onnxruntime

model, source, target = sys.argv[1:]
session = onnxruntime.InferenceSession(model)
with av.open(source) as clip, av.open(target, "w") as result:
    old = clip.streams.video[0]
    new = result.add_stream(
        "libx264", old.average_rate, {"crf": "18", "preset": "faster", "bf": "0"}
    )
    new.width, new.height, new.thread_type = old.width, old.height, "AUTO"
    for frame in clip.decode(old):
        x = np.ascontiguousarray(frame.to_ndarray(format="bgr24").transpose(2, 0, 1), np.float32)
        (y,) = session.run(None, {session.get_inputs()[0].name: x[None]})
        pixels = y[0].transpose(1, 2, 0).round().clip(0, 255).astype(np.uint8, order="C")
        result.mux(new.encode(av.VideoFrame.from_ndarray(pixels, "bgr24")))
    result.mux(new.encode(None))
