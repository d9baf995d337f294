"""The `demo` model: a painterly filter made of ONNX operators. It is not a trained network."""

from functools import cache

import numpy as np

from ..model.graph import Graph
from ..model.nodes import make_node
from ..types import ElementType

_RADIUS = 6
_BRISTLES = 151  # the side of the tiled noise that leaves brush marks
_LUMA = np.array([0.299, 0.587, 0.114])


class _Painter(Graph):
    """Colour is held as [3, 1, H, W], so that one filter serves each channel."""

    def average(self, planes: str, kernels: np.ndarray) -> str:
        padded = self.op("Pad", planes, [0, 0, _RADIUS, _RADIUS] * 2, mode="edge")
        return self.op("Conv", padded, (kernels / kernels.sum((1, 2), keepdims=True))[:, None])

    def brightness(self, colour: str) -> str:
        return self.op("ReduceSum", self.op("Mul", colour, _LUMA.reshape(3, 1, 1, 1)), [0])

    def calmest(self, colour: str, guide: str, kernels: np.ndarray) -> str:
        """Average each pixel over the kernels under which `guide` varies least (Kuwahara)."""
        mean = self.average(guide, kernels)
        squares = self.average(self.op("Mul", guide, guide), kernels)
        variance = self.op("Add", self.op("Sub", squares, self.op("Mul", mean, mean)), 1e-4)
        # In a GPU's TF32 or float16, rounding can make it negative, and its logarithm NaN.
        variance = self.op("Max", variance, 5e-5)
        weights = self.op("Softmax", self.op("Mul", self.op("Log", variance), -4.0), axis=1)
        return self.op("ReduceSum", self.op("Mul", self.average(colour, kernels), weights), [1])

    def bristles(self, like: str) -> str:
        cells = np.arange(_BRISTLES**2, dtype=np.float64).reshape(1, 1, _BRISTLES, _BRISTLES)
        noise = cells**3 % 1009 / 1009 - 0.5
        tiled = self.add_constant(
            (noise + np.roll(noise, 1, 2) + np.roll(noise, 1, 3)).astype("f4")
        )
        for axis in 2, 3:
            indices = self.op("Range", 0, self.op("Gather", self.op("Shape", like), axis), 1)
            tiled = self.op("Gather", tiled, self.op("Mod", indices, _BRISTLES), axis=axis)
        return tiled


def _paint(g: _Painter, picture: str) -> str:
    y, x = np.mgrid[-_RADIUS : _RADIUS + 1, -_RADIUS : _RADIUS + 1]
    angles = np.arange(8).reshape(8, 1, 1) * np.pi / 8

    def blob(sigma: float) -> np.ndarray:
        return np.array([np.exp(-(x**2 + y**2) / (2 * sigma**2))])

    sectors = blob(4.5) * np.exp(5 * (np.cos(np.arctan2(y, x) - 2 * angles) - 1))
    sectors[:, _RADIUS, _RADIUS] = 0.3
    strokes = blob(4.5) * np.exp(-((y * np.cos(angles) - x * np.sin(angles)) ** 2) / 0.6)
    strokes[7] = strokes[1]  # where no direction stands out, the brush leans one way

    colour = g.op("Transpose", g.op("Div", picture, 255.0), perm=[1, 0, 2, 3])
    patches = g.calmest(colour, g.brightness(colour), sectors)
    guide = g.brightness(patches)
    grain = g.op("Add", g.op("Mul", g.bristles(picture), 0.3), 1.0)
    brushed = g.calmest(g.op("Mul", patches, grain), guide, strokes)

    grey = g.brightness(brushed)
    vivid = g.op("Add", grey, g.op("Mul", g.op("Sub", brushed, grey), 1.35))
    edges = g.op("Relu", g.op("Sub", g.average(guide, blob(2.2)), g.average(guide, blob(0.8))))
    ink = g.op("Sub", 1.05, g.op("Mul", g.op("Tanh", g.op("Mul", edges, 14.0)), 0.55))
    return g.op("Transpose", g.op("Mul", g.op("Mul", vivid, ink), 255.0), perm=[1, 0, 2, 3])


@cache
def demo_model() -> bytes:
    painter, shape = _Painter.new("demo"), (1, 3, "height", "width")
    picture = painter.add_input("picture", ElementType.FLOAT32, shape)
    painter.add_node(make_node("Identity", [_paint(painter, picture)], "painting"))
    painter.add_output("painting", ElementType.FLOAT32, shape)
    for value in *painter.proto.input, *painter.proto.output:
        value.doc_string = "RGB, 0-255"
    painter.model.metadata_props.add(key="Image.Result", value="painting")
    return painter.serialize()
