"""Output shapes for the operators of a dry run. A rule raises where the runtime would fail."""

import math
from collections.abc import Callable
from typing import TypeAlias

from . import kinds
from .step import Step
from .tensor import Dims, broadcast

# It gives the shape of the node's first output, or a list of several. The others stay unknown.
Rule: TypeAlias = Callable[[Step], Dims | list[Dims]]


def _with(shape: Dims, axis: int, *sides: int) -> Dims:
    return (*shape[:axis], *sides, *shape[axis + 1 :])


def _elementwise(step: Step) -> Dims:
    """Before opset 7, the second input was stretched to fit the first."""
    return step.shape if step.opset < 7 or step.setting("broadcast") else broadcast(*step.inputs)


def _windowed(step: Step) -> Dims:
    sides = []
    for side, window in zip(step.shape[2:], step.windows(), strict=True):
        room = side + window.pad_before + window.pad_after - window.size
        if room < 0:
            raise ValueError("the kernel is larger than the picture")
        count = room // window.stride + 1
        starts_inside = count * window.stride < side + window.pad_before
        if step.setting("ceil_mode") and room % window.stride and starts_inside:
            count += 1
        sides.append(count)
    channels = step.shape[1] if step.operator in kinds.POOLS else step.weights[0]
    return (step.shape[0], channels, *sides)


def _transposed_convolution(step: Step) -> Dims:
    sides = [
        (side - 1) * window.stride + window.size - window.pad_before - window.pad_after
        for side, window in zip(step.shape[2:], step.transposed_windows(), strict=True)
    ]
    return (step.shape[0], step.weights[1] * step.setting("group", 1), *sides)


def _cut(step: Step) -> Dims:
    cuts = step.cuts()
    if step.setting("mode") == "reflect":
        for cut, side in zip(cuts, step.shape, strict=True):
            if max(-cut.start, cut.stop - side) >= side:
                raise ValueError("the picture is too small to reflect")
    return tuple(map(len, cuts))


def _shuffled(step: Step) -> Dims:
    (batch, channels, height, width), block = step.shape, step.setting("blocksize")
    if step.operator == "DepthToSpace":
        return batch, channels // block**2, height * block, width * block
    if height % block or width % block:
        raise ValueError("the picture is no whole number of blocks")
    return batch, channels * block**2, height // block, width // block


def _reduced(step: Step) -> Dims:
    axes, keep = step.mixed_axes(), step.setting("keepdims", 1)
    sides = enumerate(step.shape)
    return tuple(1 if axis in axes else side for axis, side in sides if keep or axis not in axes)


def _reshaped(step: Step) -> Dims:
    sides = step.numbers("shape", 1)
    if not step.setting("allowzero"):
        sides = [side or step.shape[axis] for axis, side in enumerate(sides)]
    if -1 in sides:
        sides[sides.index(-1)] = math.prod(step.shape) // -math.prod(sides)
    if math.prod(sides) != math.prod(step.shape):
        raise ValueError(f"{step.shape} cannot become {sides}")
    return tuple(sides)


def _flattened(step: Step) -> Dims:
    axis = step.setting("axis", 1)
    return math.prod(step.shape[:axis]), math.prod(step.shape[axis:])


def _squeezed(step: Step) -> Dims:
    ones = {axis for axis, side in enumerate(step.shape) if side == 1}
    axes = {axis % len(step.shape) for axis in step.numbers("axes", 1)} or ones
    if not axes <= ones:
        raise ValueError("only an axis of length 1 can be squeezed")
    return tuple(side for axis, side in enumerate(step.shape) if axis not in axes)


def _unsqueezed(step: Step) -> Dims:
    sides, axes = list(step.shape), step.numbers("axes", 1)
    for axis in sorted(axis % (len(step.shape) + len(axes)) for axis in axes):
        sides.insert(axis, 1)
    return tuple(sides)


def _joined(step: Step) -> Dims:
    axis = step.axis(0)
    if len({_with(shape, axis) for shape in step.inputs}) > 1:
        raise ValueError(f"the shapes {step.inputs} cannot be joined")
    return _with(step.shape, axis, sum(shape[axis] for shape in step.inputs))


def _split(step: Step) -> list[Dims]:
    axis, count = step.axis(0), len(step.node.output)
    share = -(-step.shape[axis] // count)
    even = [*[share] * (count - 1), step.shape[axis] - share * (count - 1)]
    parts = step.numbers("split", 1) or even
    if sum(parts) != step.shape[axis]:
        raise ValueError("the parts do not add up")
    return [_with(step.shape, axis, part) for part in parts]


def factors(step: Step) -> tuple[Dims, Dims]:
    """The shapes of a matrix product's factors, after it has transposed them."""
    if step.setting("transBatchA") or step.setting("transBatchB"):
        raise ValueError("the batch axes are transposed")
    left, right = (
        (*shape[:-2], *shape[:-3:-1]) if step.setting(flag) else shape
        for shape, flag in [(step.shape, "transA"), (step.weights, "transB")]
    )
    return left, right


def matrix_product(step: Step) -> Dims:
    left, right = factors(step)
    if left[-1] != right[-min(2, len(right))]:
        raise ValueError(f"{left} cannot be multiplied by {right}")
    columns = right[-1:] if len(right) > 1 else ()
    return (*broadcast(left[:-2], right[:-2]), *left[-2:-1], *columns)


def _tiled(step: Step) -> Dims:
    repeats = step.numbers("repeats", 1)
    return tuple(side * count for side, count in zip(step.shape, repeats, strict=True))


def _range(step: Step) -> Dims:
    (start,), (limit,), (delta,) = (step.tensor(index).values for index in range(3))
    return (max(0, math.ceil((limit - start) / delta)),)


_SAME_SHAPE = kinds.POINTWISE | kinds.WHOLE_PICTURE | kinds.AXIS_NORMS | kinds.AXIS_SUMS
RULES: dict[str, Rule] = {
    **dict.fromkeys(_SAME_SHAPE, lambda step: step.shape),
    **dict.fromkeys(kinds.BROADCASTING, _elementwise),
    **dict.fromkeys(kinds.CONVOLUTIONS | kinds.POOLS, _windowed),
    **dict.fromkeys(kinds.REDUCTIONS | kinds.GLOBAL_POOLS, _reduced),
    **dict.fromkeys(kinds.CUTS, _cut),
    **dict.fromkeys(kinds.RESIZES, lambda step: tuple(step.resizing()[1])),
    **dict.fromkeys(kinds.SHUFFLES, _shuffled),
    **dict.fromkeys(kinds.PRODUCTS | {"Gemm"}, matrix_product),
    "Concat": _joined,
    "ConstantOfShape": lambda step: tuple(step.numbers("shape", 0)),
    "ConvTranspose": _transposed_convolution,
    "Dropout": lambda step: [step.shape] * 2,
    "DynamicQuantizeLinear": lambda step: [step.shape, (), ()],
    "Expand": lambda step: broadcast(step.shape, tuple(step.numbers("shape", 1))),
    "Flatten": _flattened,
    "Gather": lambda step: _with(step.shape, step.axis(0), *step.inputs[1]),
    "Range": _range,
    "Reshape": _reshaped,
    "Shape": lambda step: (len(step.sides_read()),),
    "Size": lambda step: (),
    "Split": _split,
    "Squeeze": _squeezed,
    "Tile": _tiled,
    "Transpose": lambda step: tuple(step.shape[axis] for axis in step.permutation()),
    "Unsqueeze": _unsqueezed,
}
