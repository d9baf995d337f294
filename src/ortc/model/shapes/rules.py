"""Each operator's output shapes. A rule raises Misfit where it sees that the runtime would fail."""

import math
from collections.abc import Callable
from typing import Any, TypeAlias

from . import kinds, products
from .free import Free, apply, differ, is_fixed, unknown
from .known import Dims, Misfit, broadcast, with_axis
from .step import TO_THE_END, Step, normal_axes, sliced

# It gives the shape of the node's first output, or a list of several. The others stay unknown.
Rule: TypeAlias = Callable[[Step], Dims | list[Dims]]


def _elementwise(step: Step) -> Dims:
    """Before opset 7, the second input was stretched to fit the first."""
    return step.shape if step.opset < 7 or step.setting("broadcast") else broadcast(*step.inputs)


def _convolution(step: Step) -> Dims:
    if differ(step.shape[1], step.weights[1] * step.setting("group", 1)):
        raise Misfit(f"the weights {step.weights} are not for {step.shape[1]} channels")
    sides = []
    for side, (size, stride, before, after) in zip(step.shape[2:], step.windows(), strict=True):
        room = side + before + after - size
        if is_fixed(room) and room < 0:
            raise Misfit("the kernel is larger than the picture")
        sides.append(room // stride + 1)
    return (step.shape[0], step.weights[0], *sides)


def _pool(step: Step) -> list[Dims]:
    if step.setting("auto_pad", "").startswith("SAME") and max(step.setting("dilations", [1])) > 1:
        raise ValueError("the runtime's releases pad a dilated pool in different ways")
    sides, rounds_up = [], step.setting("ceil_mode", 0)
    for side, (size, stride, before, after) in zip(step.shape[2:], step.windows(), strict=True):
        room = side + before + after - size
        always_fits = is_fixed(before, after) and before + after + 1 >= size
        if not rounds_up and (stride == 1 or always_fits):
            sides.append(room // stride + 1)
        else:
            sides.append(apply(_pooled_length, room, stride, side + before, rounds_up))
    return [(*step.shape[:2], *sides)] * 2


def _pooled_length(room: int, stride: int, end: int, rounds_up: int) -> int:
    """The runtime rounds towards zero, so a window may be a little larger than the picture."""
    if not rounds_up:
        return int(room / stride) + 1
    count = -(-room // stride) + 1
    return count - ((count - 1) * stride >= end)


def _transposed_convolution(step: Step) -> Dims:
    sides = [
        (side - 1) * window.stride + window.size - window.pad_before - window.pad_after
        for side, window in zip(step.shape[2:], step.transposed_windows(), strict=True)
    ]
    if differ(step.shape[1], step.weights[0]) or 0 in sides:
        raise Misfit(f"the weights {step.weights} do not fit {step.shape}")
    return (step.shape[0], step.weights[1] * step.setting("group", 1), *sides)


def _padded(step: Step) -> Dims:
    sides = []
    for side, (before, after) in zip(step.shape, step.pads(), strict=True):
        if step.setting("mode") == "reflect" and is_fixed(side, before, after):
            kept = side + min(0, before) + min(0, after)
            if max(before, after) >= max(1, kept):
                raise Misfit("the picture is too small to reflect")
        sides.append(side + before + after)
    return tuple(sides)


def _sliced(step: Step) -> Dims:
    return tuple(
        side if cut == (0, TO_THE_END, 1) else apply(_slice_length, side, *cut)
        for side, cut in zip(step.shape, step.slices(), strict=True)
    )


def _slice_length(side: int, start: int, end: int, stride: int) -> int:
    return len(sliced(side, start, end, stride))


def _shuffled(step: Step) -> Dims:
    (batch, channels, height, width), block = step.shape, step.setting("blocksize")
    if step.operator == "DepthToSpace":
        return batch, _divided(channels, block**2), height * block, width * block
    return batch, channels * block**2, _divided(height, block), _divided(width, block)


def _divided(length: int, divisor: int) -> int:
    if is_fixed(length, divisor) and length % divisor:
        raise Misfit(f"{length} is no multiple of {divisor}")
    return length // divisor


def _reduced(step: Step) -> Dims:
    axes, keep = step.mixed_axes(), step.setting("keepdims", 1)
    sides = enumerate(step.shape)
    return tuple(1 if axis in axes else side for axis, side in sides if keep or axis not in axes)


def _reshaped(step: Step) -> Dims:
    wanted = step.numbers("shape", 1)
    if step.tensors[0] is None:
        return tuple(side if _is_length(side) else unknown() for side in wanted)
    copies = not step.setting("allowzero")
    sides: list[Any] = [
        step.shape[axis] if side == 0 and copies else side for axis, side in enumerate(wanted)
    ]
    # A computed number may turn out to be 0 or -1, which are no lengths here.
    sides = [s if is_fixed(s) or s.is_length else unknown(s.typical, s.results) for s in sides]
    if -1 in sides:
        old, new = list(step.shape), [side for side in sides if side != -1]
        for side in [side for side in new if not is_fixed(side)]:
            if side in old:
                old.remove(side)
                new.remove(side)
        sides[sides.index(-1)] = _divided(math.prod(old), math.prod(new))
    if differ(math.prod(sides), math.prod(step.shape)):
        raise Misfit(f"{step.shape} cannot become {wanted}")
    return tuple(sides)


def _is_length(number: int | Free) -> bool:
    return number.is_length if isinstance(number, Free) else number > 0


def _flattened(step: Step) -> Dims:
    axis = step.setting("axis", 1)
    return math.prod(step.shape[:axis]), math.prod(step.shape[axis:])


def _squeezed(step: Step) -> Dims:
    if not (axes := step.axes(1)):
        if not is_fixed(*step.shape):
            raise ValueError("a free axis goes if its length is 1")
        return tuple(side for side in step.shape if side != 1)
    if any(differ(step.shape[axis], 1) for axis in axes):
        raise Misfit("only an axis of length 1 can be squeezed")
    return tuple(side for axis, side in enumerate(step.shape) if axis not in axes)


def _unsqueezed(step: Step) -> Dims:
    sides, axes = list(step.shape), step.numbers("axes", 1)
    for axis in sorted(normal_axes(axes, len(sides) + len(axes))):
        sides.insert(axis, 1)
    return tuple(sides)


def _joined(step: Step) -> Dims:
    is_quantized = step.operator != "Concat"  # then each part has a scale and a zero point
    shapes = step.inputs[2::3] if is_quantized else step.inputs
    (axis,) = normal_axes([step.setting("axis", 0)], len(shapes[0]))
    filled = [shape for shape in shapes if 0 not in shape] or shapes
    others = list(zip(*(with_axis(shape, axis, 1) for shape in filled), strict=True))
    if any(differ(*lengths) for lengths in others):
        raise Misfit(f"the shapes {shapes} cannot be joined")
    sides = tuple(next(filter(is_fixed, lengths), lengths[0]) for lengths in others)
    return with_axis(sides, axis, sum(shape[axis] for shape in shapes))


def _split(step: Step) -> list[Dims]:
    axis, count = step.axis(0), len(step.node.output)
    share = (step.shape[axis] + count - 1) // count
    even = [*[share] * (count - 1), step.shape[axis] - share * (count - 1)]
    parts = step.numbers("split", 1) or even
    if differ(sum(parts), step.shape[axis]):
        raise Misfit("the parts do not add up")
    return [with_axis(step.shape, axis, part) for part in parts]


def _tiled(step: Step) -> Dims:
    return tuple(side * count for side, count in zip(step.shape, step.values(1), strict=True))


def _range_length(start: float, limit: float, delta: float) -> int:
    return max(0, math.ceil((limit - start) / delta))


def _range(step: Step) -> Dims:
    (start,), (limit,), (delta,) = map(step.values, range(3))
    if (start, delta) == (0, 1) and not is_fixed(limit) and limit.is_length:
        return (limit,)
    return (apply(_range_length, start, limit, delta),)


def _one_hot(step: Step) -> Dims:
    (axis,) = normal_axes([step.setting("axis", -1)], len(step.shape) + 1)
    return (*step.shape[:axis], apply(int, *step.values(1)), *step.shape[axis:])


def _quantized_global_pool(step: Step) -> Dims:
    ones = (1,) * (len(step.shape) - 2)
    if step.setting("channels_last"):
        return (step.shape[0], *ones, step.shape[-1])
    return (*step.shape[:2], *ones)


def _skip_normalization(step: Step) -> list[Dims]:
    """The result, its mean, its inverse deviation, and the sum before normalization."""
    statistic = (*step.shape[:-1], 1)
    return [step.shape, statistic, statistic, step.shape]


def _gather_nd(step: Step) -> Dims:
    *outer, depth = step.tensor(1).shape
    return (*outer, *step.shape[step.setting("batch_dims", 0) + depth :])


def _top_k(step: Step) -> list[Dims]:
    (count,) = step.values(1) if step.has(1) else [step.setting("k")]
    return [with_axis(step.shape, step.axis(-1), count)] * 2


def _affine_grid(step: Step) -> Dims:
    batch, _, *sides = step.values(1)
    return (batch, *sides, len(sides))


def _regions(step: Step) -> Dims:
    sides = step.setting("output_height", 1), step.setting("output_width", 1)
    return (step.inputs[1][0], step.shape[1], *sides)


_SAME_SHAPE = kinds.POINTWISE | kinds.WHOLE_PICTURE | kinds.AXIS_NORMS | kinds.AXIS_SUMS
_SAME_SHAPE |= kinds.names("""
    EyeLike Hardmax ReverseSequence RotaryEmbedding Scatter ScatterElements ScatterND Trilu
    com.microsoft.GroupNorm com.microsoft.QLinearSoftmax com.microsoft.RotaryEmbedding
""")
RULES: dict[str, Rule] = {
    **dict.fromkeys(_SAME_SHAPE, lambda step: step.shape),
    **dict.fromkeys(kinds.BROADCASTING, _elementwise),
    **dict.fromkeys(kinds.CONVOLUTIONS | {"DeformConv"}, _convolution),
    **dict.fromkeys(kinds.POOLS, _pool),
    **dict.fromkeys(kinds.REDUCTIONS | kinds.GLOBAL_POOLS, _reduced),
    **dict.fromkeys(kinds.RESIZES, lambda step: tuple(step.resizing()[1])),
    **dict.fromkeys(kinds.SHUFFLES, _shuffled),
    **products.RULES,
    "AffineGrid": _affine_grid,
    "BatchNormalization": lambda step: [step.shape, *[step.weights] * 4],
    "Concat": _joined,
    "ConstantOfShape": lambda step: tuple(step.values(0)),
    "ConvTranspose": _transposed_convolution,
    "Crop": _padded,
    "Dropout": lambda step: [step.shape] * 2,
    "DynamicQuantizeLinear": lambda step: [step.shape, (), ()],
    "Expand": lambda step: broadcast(step.shape, tuple(step.values(1))),
    "Flatten": _flattened,
    "Gather": lambda step: with_axis(step.shape, step.axis(0), *step.inputs[1]),
    "GatherElements": lambda step: step.tensor(1).shape,
    "GatherND": _gather_nd,
    "GridSample": lambda step: (*step.shape[:2], *step.tensor(1).shape[1:-1]),
    "NonMaxSuppression": lambda step: (unknown(), 3),
    "NonZero": lambda step: (len(step.shape) or unknown(), unknown()),
    "OneHot": _one_hot,
    "Pad": _padded,
    "RandomNormal": lambda step: tuple(step.setting("shape")),
    "RandomUniform": lambda step: tuple(step.setting("shape")),
    "Range": _range,
    "Reshape": _reshaped,
    "RoiAlign": _regions,
    "Shape": lambda step: (len(step.sides_read()),),
    "Size": lambda step: (),
    "Slice": _sliced,
    "Split": _split,
    "Squeeze": _squeezed,
    "Tile": _tiled,
    "TopK": _top_k,
    "Transpose": lambda step: tuple(step.shape[axis] for axis in step.permutation()),
    "Unsqueeze": _unsqueezed,
    "com.microsoft.QLinearConcat": _joined,
    "com.microsoft.QLinearGlobalAveragePool": _quantized_global_pool,
    "com.microsoft.SkipLayerNormalization": _skip_normalization,
    "com.microsoft.SkipSimplifiedLayerNormalization": _skip_normalization,
}
