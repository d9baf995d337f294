"""Picture-to-picture models with random weights, and pictures for them."""

import numpy as np
from PIL import Image

from .models import identity, model

SAME = identity("float[1, 3, H, W]")
INVERT = model(
    "(float[1, 3, H, W] x) => (float[1, 3, H, W] y) { y = Sub(top, x) }", top=np.float32(255)
)


def noise(height, width, channels=3, seed=0):
    return np.random.default_rng(seed).integers(0, 256, (height, width, channels), np.uint8)


def pixels(path, mode="RGB"):
    with Image.open(path) as image:
        return np.asarray(image.convert(mode), int)


def weights(seed=0, **shapes):
    random = np.random.default_rng(seed)
    return {name: random.normal(0, 0.2, shape).astype(np.float32) for name, shape in shapes.items()}


def pytorch_like(upsampling):
    """As fast-neural-style exports it, at 224x224. `upsampling` is "scales" or "sizes"."""
    resize = {"scales": '"", twice', "sizes": '"", "", full'}[upsampling]
    constant = {"scales": {"twice": np.float32([1, 1, 2, 2])}, "sizes": {"full": [1, 8, 224, 224]}}
    return model(
        f"""(float[1, 3, 224, 224] input1) => (float[1, 3, 224, 224] output1) {{
            p1 = Pad<mode = "reflect">(input1, one)
            c1 = Conv<strides = [2, 2]>(p1, w1)
            n1 = InstanceNormalization(c1, scale, shift)
            r1 = Relu(n1)
            up = Resize<mode = "nearest">(r1, {resize})
            p2 = Pad<mode = "reflect">(up, four)
            c2 = Conv(p2, w2)
            bright = Mul(c2, gain)
            output1 = Add(bright, grey)
        }}""",
        opset=17,
        one=[0, 0, 1, 1] * 2,
        four=[0, 0, 4, 4] * 2,
        gain=np.float32(30),
        grey=np.float32(128),
        **constant[upsampling],
        **weights(w1=(8, 3, 3, 3), scale=8, shift=8, w2=(3, 8, 9, 9)),
    )
