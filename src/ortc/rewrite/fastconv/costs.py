"""Estimates of time, which choose each convolution's method, and which layers go inside others.

The unit is one multiply-add at the CPU's full rate. All figures are fitted to timings of single
layers. They are the same on every machine, so that a model is always rewritten alike.
"""

import math

from .layers import Layer
from .limits import MAX_DEPTH

_LANES = 16
_FETCH = 20  # for a weight that comes from memory
_TRANSFORM = 500  # for one channel of a tile, to Winograd's points or back
_DIRECT = 1.1  # for a multiply-add of the direct method,
_CACHED, _UNCACHED = 1.2, 1.5  # and of Winograd's, by whether its weights stay in the cache
_MOST_CACHED_WEIGHTS = 2**13
# For the sake of memory: the most elements of each of Winograd's 36 matrices, for 3x3 and for other
# kernels. The kernels would take more.
_MOST_WEIGHTS, _MOST_WIDENED_WEIGHTS = 2**20, 2**18

_MOST_CHAINED_GAP = 4  # beyond it, a block with its overlap is too large for the cache
# A wider or smaller depthwise layer is better shared out by its channels, which a product after it
# would prevent.
_MOST_CHAINED_CHANNELS, _FEWEST_CHAINED_CELLS = 256, 700
_MOST_CHAINED_WEIGHTS = (
    2**16
)  # for one pixel, as in a squeeze-and-excitation; more need two threads


def _whole_vectors(channels: int) -> int:
    return -(-channels // _LANES) * _LANES


def _direct(layer: Layer) -> float:
    taps = math.prod(layer.window.kernel) * layer.share_of_taps
    weights = taps * layer.inputs * _whole_vectors(layer.outputs)
    return weights * (_DIRECT * math.prod(layer.cells) + _FETCH)


def _winograd(layer: Layer, side: int, nested: bool, copies: int) -> float:
    stride, gap = layer.window.stride[0], layer.window.dilation[0]
    step, outputs = side * stride, _whole_vectors(side**2 * layer.outputs)
    square, reach = (2 * step - stride, 3 * step) if nested else (step, 2 * step + stride)
    products = step**2 * layer.inputs * outputs
    weights = products // side**2 if nested else products
    if max(layer.window.kernel) > reach or (step > 1 and gap > 1):
        return math.inf
    if weights * copies > _MOST_WEIGHTS or (step > 1 and weights > _MOST_WIDENED_WEIGHTS):
        return math.inf
    tiles = math.prod(-(-length // (4 * side * gap)) * gap for length in layer.cells)
    transforms = (square * _whole_vectors(square * layer.inputs) + outputs) * _TRANSFORM
    slowness = _UNCACHED if weights > _MOST_CACHED_WEIGHTS else _CACHED
    return tiles * (36 * products * slowness + transforms) + 36 * weights * _FETCH


def best_method(layer: Layer, copies: int) -> tuple[str, int]:
    """A convolution's method, and the side of its squares. `copies` layers have its weights."""
    kernel, stride, dilation, *_ = layer.window
    ways = [(_direct(layer), "direct", 1)]
    is_square = stride[0] == stride[1] and dilation[0] == dilation[1]
    for side in range(1, 5) if is_square and layer.groups == 1 and max(kernel) > 1 else ():
        ways.append((_winograd(layer, side, False, copies), "winograd", side))
        if layer.outputs % _LANES == 0 and layer.upscale == 1 and max(kernel) > 3:
            ways.append((_winograd(layer, side, True, copies), "nested_winograd", side))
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
        is_bottleneck = 2 * inner.outputs <= inner.inputs  # cheaper to store than to overlap
        return is_plain and not is_bottleneck and max(outer.window.dilation) <= _MOST_CHAINED_GAP
    if outer.window.kernel != (1, 1) or outer.window.stride != (1, 1):
        return False
    if inner.method == "depthwise":
        is_narrow = inner.outputs * inner.window.dilation[0] <= _MOST_CHAINED_CHANNELS
        return is_narrow and math.prod(inner.cells) >= _FEWEST_CHAINED_CELLS
    weights = sum(layer.inputs * layer.outputs for layer in chain)
    return outer.cells == (1, 1) and weights < _MOST_CHAINED_WEIGHTS
