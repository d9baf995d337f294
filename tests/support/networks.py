"""Picture-to-picture models with random weights, and pictures for them."""

import numpy as np
from PIL import Image

import ortc
from ortc.style import Styler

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


def chain(*steps, shape="1, 3, H, W", result="float[]", opset=17, metadata=None, **constants):
    """A model of steps, in each of which @ is the step before, and x the picture."""
    names = ["x", *(f"v{index}" for index in range(1, len(steps))), "y"]
    body = " ".join(
        f"{name} = {step.replace('@', before)}"
        for before, name, step in zip(names, names[1:], steps, strict=False)
    )
    used = {
        name: np.float32(value) if isinstance(value, float) else value
        for name, value in constants.items()
    }
    return model(f"(float[{shape}] x) => ({result} y) {{ {body} }}", opset, metadata, **used)


def blur(size, channels=3):
    """The weights of a box filter."""
    return np.eye(channels, dtype="f")[:, :, None, None] * np.full((size, size), size**-2, "f")


def plain_run(source, picture, span_in=(0, 255), span_out=None, **feeds):
    """What a script gets from one run of an NCHW model on the whole picture, in levels."""
    (low, high), (out_low, out_high) = span_in, span_out or span_in
    x = (picture.transpose(2, 0, 1)[None] / 255 * (high - low) + low).astype("f")
    with ortc.Session(source, threads=1, log_level=50) as session:
        (y,) = session.run({session.inputs[0].name: x, **feeds}).values()
    return ((y[0].transpose(1, 2, 0) - out_low) / (out_high - out_low) * 255).clip(0, 255)


def restyle(source, picture, progress=None, **options):
    return np.atleast_3d(Styler(source, **options)(picture, progress=progress))


def photo(height, width):
    """Smooth, with some grain."""
    smooth = Image.fromarray(noise(4, 5, seed=1)).resize((width, height), Image.Resampling.BICUBIC)
    return (np.asarray(smooth) * 0.7 + noise(height, width) * 0.2 + 10).astype(np.uint8)
