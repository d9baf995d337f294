"""Estimates of time, which choose a method and decide whether a region is worth taking.

The unit is one multiply-add at the CPU's full rate. The figures are fitted to timings of single
layers on AVX2, and are the same on every machine, so that a model is always rewritten alike.
"""

from .operations import Add, Concatenate, Convolve, DepthToSpace, Move, Normalize, Operation, Pool
from .shapes import Shape

_LANES = 8
_COPY = 10  # for an element that passes through memory
_TRANSPOSE = 12  # more, for one that changes its layout
_FETCH = 10  # for a weight that comes from memory
_TRANSFORM = 200  # for one channel of a tile, to Winograd's points or back
_NODE = 200_000  # for waking the threads
# Winograd's weights are 36 matrices. These are the most elements of one, for 3x3 and for others.
_MOST_WEIGHTS, _MOST_WIDENED_WEIGHTS = 2**20, 2**18


def _whole_vectors(channels: int) -> int:
    return -(-channels // _LANES) * _LANES


def _cells(conv: Convolve) -> int:
    return conv.shape.size[0] * conv.shape.size[1] // conv.upscale**2


def _direct(conv: Convolve) -> float:
    weights = conv.taps * conv.channels * _whole_vectors(conv.outputs) / conv.upscale**2
    return weights * (1.1 * _cells(conv) + _FETCH)


def _winograd(conv: Convolve, together: int) -> float:
    step = together * conv.stride
    depth, outputs = step**2 * conv.channels, _whole_vectors(together**2 * conv.outputs)
    limit = _MOST_WEIGHTS if step == 1 else _MOST_WIDENED_WEIGHTS
    if max(conv.kernel) > 2 * step + conv.stride or depth * outputs > limit:
        return float("inf")
    down, across = (-(-side // (4 * together * conv.upscale)) for side in conv.shape.size)
    tiles = down * across
    return 36 * depth * outputs * (1.2 * tiles + _FETCH) + tiles * (depth + outputs) * _TRANSFORM


def best_method(conv: Convolve) -> tuple[float, int]:
    """The lowest cost, and the `winograd` of the layer that has it."""
    return min([(_direct(conv), 0), *((_winograd(conv, n), n) for n in range(1, 5))])


def ours(operation: Operation) -> float:
    """What the kernels take. Most operations are done on the way into a layer or out of one."""
    elements = operation.shape.elements
    if isinstance(operation, Convolve):
        read = operation.channels * _cells(operation) * operation.stride**2
        return best_method(operation)[0] + (read + elements) * _COPY + _NODE
    if isinstance(operation, Pool):
        return (operation.stride**2 + 1) * elements * _COPY + _NODE
    return 3 * elements * _COPY + _NODE if isinstance(operation, Add) else 0


def theirs(operation: Operation) -> float:
    """What the CPU provider takes. It folds most activations and sums into its convolutions."""
    elements = operation.shape.elements
    if isinstance(operation, Convolve):
        inputs = (
            operation.channels
            if operation.channels < _LANES
            else _whole_vectors(operation.channels)
        )
        weights = operation.taps * inputs * _whole_vectors(operation.shape.channels or 0)
        slowness = 1.5 if operation.transposed else 1.05
        return weights * (slowness * _cells(operation) + _FETCH) + elements * _COPY + _NODE
    if isinstance(operation, Pool):
        return ours(operation)
    if isinstance(operation, Normalize):
        return elements * (4 * _COPY + 2 * _TRANSPOSE)
    return 2 * elements * _COPY if isinstance(operation, Move | Concatenate | DepthToSpace) else 0


def border(shape: Shape) -> float:
    """What it costs for a tensor to enter a region or leave it."""
    return shape.elements * (_COPY + _TRANSPOSE)
