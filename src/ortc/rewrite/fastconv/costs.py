"""Estimates of time, which choose each convolution's method, and which layers go inside others.

The unit is one multiply-add at the CPU's full rate. The figures are fitted to timings of single
layers. They are the same on every machine, so that a model is always rewritten alike.
"""

import math

from .layers import Layer
from .limits import MAX_DEPTH

_LANES = 16
_FETCH = 20  # for a weight that comes from memory
_TRANSFORM = 500  # for one channel of a tile, to Winograd's points or back
# Winograd's weights are 36 matrices. These are the most elements of one, for 3x3 and for others.
_MOST_WEIGHTS, _MOST_WIDENED_WEIGHTS = 2**20, 2**18
_MOST_CHAINED_CHANNELS, _MOST_CHAINED_GAP, _FEWEST_CHAINED_CELLS = 256, 4, 700
_FEW_WEIGHTS = 2**16


def _whole_vectors(channels: int) -> int:
    return -(-channels // _LANES) * _LANES


def _direct(layer: Layer) -> float:
    taps = math.prod(layer.window.kernel) * layer.share_of_taps
    weights = taps * layer.inputs * _whole_vectors(layer.outputs)
    return weights * (1.1 * math.prod(layer.cells) + _FETCH)


def _winograd(layer: Layer, side: int, nested: bool) -> float:
    stride, gap = layer.window.stride[0], layer.window.dilation[0]
    step, outputs = side * stride, _whole_vectors(side**2 * layer.outputs)
    square = 2 * step - stride if nested else step
    products = step**2 * layer.inputs * outputs
    weights = products // side**2 if nested else products
    if max(layer.window.kernel) > (3 * step if nested else 2 * step + stride) or (
        step > 1 and gap > 1
    ):
        return math.inf
    if weights > (_MOST_WEIGHTS if step == 1 else _MOST_WIDENED_WEIGHTS):
        return math.inf
    tiles = math.prod(-(-length // (4 * side * gap)) * gap for length in layer.cells)
    transforms = (square * _whole_vectors(square * layer.inputs) + outputs) * _TRANSFORM
    slowness = 1.5 if weights > 2**13 else 1.2  # more weights don't stay in the cache
    return tiles * (36 * products * slowness + transforms) + 36 * weights * _FETCH


def best_method(layer: Layer) -> tuple[str, int]:
    """A convolution's method, and the side of its squares."""
    kernel, stride, dilation, *_ = layer.window
    ways = [(_direct(layer), "direct", 1)]
    if (
        layer.groups == 1
        and max(kernel) > 1
        and stride[0] == stride[1]
        and dilation[0] == dilation[1]
    ):
        ways += [(_winograd(layer, side, False), "winograd", side) for side in range(1, 5)]
        if layer.outputs % _LANES == 0 and layer.upscale == 1 and max(kernel) > 3:
            ways += [
                (_winograd(layer, side, True), "nested_winograd", side) for side in range(1, 5)
            ]
    return min(ways)[1:]


def goes_inside(inner: Layer, outer: Layer) -> bool:
    """Whether `outer` is faster if it computes `inner` block by block, in the cache."""
    chain = [outer, inner]
    while chain[-1].inner:
        chain.append(chain[-1].inner)
    if len(chain) > MAX_DEPTH or {layer.method for layer in chain} - {"direct", "depthwise"}:
        return False
    if outer.method == "depthwise":
        is_plain = inner.method == "direct" and not inner.inner and inner.groups == 1
        return is_plain and max(outer.window.dilation) <= _MOST_CHAINED_GAP
    if outer.window.kernel != (1, 1) or outer.window.stride != (1, 1):
        return False
    if inner.method == "depthwise":  # or else that is better shared out by its channels
        is_narrow = inner.outputs * inner.window.dilation[0] <= _MOST_CHAINED_CHANNELS
        return is_narrow and math.prod(inner.cells) >= _FEWEST_CHAINED_CELLS
    # A squeeze-and-excitation is too little work for two nodes, or for two threads.
    return outer.cells == (1, 1) and sum(own.inputs * own.outputs for own in chain) < _FEW_WEIGHTS
