"""Estimates of time, which choose a method and decide whether a region is worth taking.

The unit is one multiply-add at the CPU's full rate. The figures are fitted to timings of single
layers with 16 lanes; with fewer, arithmetic weighs more, which favours the kernels. They are the
same on every machine, so that a model is always rewritten alike.
"""

import math
from typing import NamedTuple

from .operations import Add, Concatenate, Convolve, DepthToSpace, Move, Normalize, Operation, Pool
from .shapes import Shape

_LANES = 16
_COPY = 20  # for an element that passes through memory
_TRANSPOSE = 25  # more, for one that changes its layout
_FETCH = 20  # for a weight that comes from memory
_TRANSFORM = 500  # for one channel of a tile, to Winograd's points or back
_NODE = 500_000  # for waking the threads
# Winograd's weights are 36 matrices. These are the most elements of one, for 3x3 and for others.
_MOST_WEIGHTS, _MOST_WIDENED_WEIGHTS = 2**20, 2**18


class Method(NamedTuple):
    cost: float
    winograd: int = 0  # this and the next are explained in csrc/kernels/layer.h
    nested: bool = False


def _whole_vectors(channels: int) -> int:
    return -(-channels // _LANES) * _LANES


def _cells(conv: Convolve) -> int:
    return conv.shape.size[0] * conv.shape.size[1] // conv.upscale**2


def _direct(conv: Convolve) -> Method:
    # A transposed convolution's empty taps are skipped only where a phase fills a panel of weights.
    is_sparse = conv.transposed and (conv.shape.channels or 0) >= 64
    taps = conv.taps / conv.upscale**2 if is_sparse else conv.kernel[0] * conv.kernel[1]
    return Method(
        taps * conv.channels * _whole_vectors(conv.outputs) * (1.1 * _cells(conv) + _FETCH)
    )


def _winograd(conv: Convolve, side: int, nested: bool) -> Method:
    step, outputs = side * conv.stride, _whole_vectors(side**2 * conv.outputs)
    square = 2 * step - conv.stride if nested else step
    products = step**2 * conv.channels * outputs
    weights = products // side**2 if nested else products
    reach = 3 * step if nested else 2 * step + conv.stride
    if max(conv.kernel) > reach or weights > (
        _MOST_WEIGHTS if step == 1 else _MOST_WIDENED_WEIGHTS
    ):
        return Method(math.inf)
    down, across = (-(-length // (4 * side * conv.upscale)) for length in conv.shape.size)
    transforms = (square * _whole_vectors(square * conv.channels) + outputs) * _TRANSFORM
    slowness = 1.5 if weights > 2**13 else 1.2  # more weights don't stay in the cache
    cost = down * across * (36 * products * slowness + transforms) + 36 * weights * _FETCH
    return Method(cost, side, nested)


def best_method(conv: Convolve) -> Method:
    ways = [_winograd(conv, side, nested=False) for side in range(1, 5)]
    if conv.outputs % _LANES == 0 and conv.upscale == 1 and max(conv.kernel) > 3:
        ways += [_winograd(conv, side, nested=True) for side in range(1, 5)]
    return min(_direct(conv), *ways)


def ours(operation: Operation) -> float:
    """What the kernels take. Most operations are done on the way into a layer or out of one."""
    elements = operation.shape.elements
    if isinstance(operation, Convolve):
        read = operation.channels * _cells(operation) * operation.stride**2
        return best_method(operation).cost + (read + elements) * _COPY + _NODE
    if isinstance(operation, Pool):
        return (operation.stride**2 + 1) * elements * 2 * _COPY + _NODE
    return 3 * elements * _COPY + _NODE if isinstance(operation, Add) else 0


def theirs(operation: Operation) -> float:
    """What the CPU provider takes. It folds most activations and sums into its convolutions."""
    elements = operation.shape.elements
    if isinstance(operation, Convolve):
        channels, outputs = operation.channels, _whole_vectors(operation.shape.channels or 0)
        inputs = channels if channels < _LANES else _whole_vectors(channels)
        slowness = 2.0 if operation.transposed else 1.05
        # It fetches the weights while it multiplies.
        products = operation.taps * inputs * outputs * max(slowness * _cells(operation), _FETCH)
        return products + outputs * math.prod(operation.shape.size) * _COPY / 2 + _NODE
    if isinstance(operation, Pool):
        return ours(operation) / 2
    if isinstance(operation, Normalize):
        return elements * (4 * _COPY + 2 * _TRANSPOSE)
    return 2 * elements * _COPY if isinstance(operation, Move | Concatenate | DepthToSpace) else 0


def border(shape: Shape) -> float:
    """What it costs for a tensor to enter a region or leave it."""
    return shape.elements * (_COPY + _TRANSPOSE)
