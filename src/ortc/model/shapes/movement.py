"""Rules for operators that make, move or select values."""

import math
from collections.abc import Sequence

from .step import (
    MOST_VALUES,
    Rule,
    Step,
    Tensor,
    broadcast,
    expanded,
    float32,
    for_each,
    picked,
    stored,
)


def _vector(values: Sequence[float]) -> Tensor:
    return Tensor([len(values)], values if len(values) <= MOST_VALUES else None)


def _whole(tensor: Tensor) -> list[Sequence[int]]:
    return [range(size) for size in tensor.shape]


def _constant(step: Step) -> Tensor:
    value = step.get(step.node.attribute[0].name)
    if isinstance(value, list):
        return _vector(value)
    return Tensor([], [value]) if isinstance(value, int | float) else stored(value)


def _constant_of_shape(step: Step) -> Tensor:
    fill = step.get("value")
    return expanded(Tensor([], stored(fill).values if fill else [0.0]), step.values(0))


def _range(step: Step) -> Tensor:
    (start,), (limit,), (delta,) = map(step.values, range(3))
    if isinstance(start, int):
        return _vector(range(start, limit, delta))
    return Tensor([max(0, math.ceil((limit - start) / delta))])


def _reshape(step: Step) -> Tensor:
    (old, values), shape = step[0], list(step.get("shape", None, 1))
    if not step.get("allowzero"):
        shape = [size or old[axis] for axis, size in enumerate(shape)]
    if -1 in shape:
        shape[shape.index(-1)] = math.prod(old) // -math.prod(shape)
    if math.prod(shape) != math.prod(old):
        raise ValueError
    return Tensor(shape, values)


def _flatten(step: Step) -> Tensor:
    (shape, values), axis = step[0], step.get("axis", 1)
    return Tensor([math.prod(shape[:axis]), math.prod(shape[axis:])], values)


def _squeeze(step: Step) -> Tensor:
    shape, values = step[0]
    ones = [axis for axis, size in enumerate(shape) if size == 1]
    axes = {axis % len(shape) for axis in step.get("axes", ones, 1)}
    return Tensor([size for axis, size in enumerate(shape) if axis not in axes], values)


def _unsqueeze(step: Step) -> Tensor:
    shape, axes = list(step[0].shape), step.get("axes", None, 1)
    for axis in sorted(axis % (len(shape) + len(axes)) for axis in axes):
        shape.insert(axis, 1)
    return Tensor(shape, step[0].values)


def _transpose(step: Step) -> Tensor:
    return picked(step[0], _whole(step[0]), step.get("perm", range(len(step[0].shape))[::-1]))


def _concat(step: Step) -> Tensor:
    parts, axis = step.inputs(), step.get("axis", 1)
    shape = list(parts[0].shape)
    shape[axis] = sum(part.shape[axis] for part in parts)
    if math.prod(shape[:axis]) != 1 or any(part.values is None for part in parts):
        return Tensor(shape)
    return Tensor(shape, _vector([value for part in parts for value in part.values or ()]).values)


def _split(step: Step) -> list[Tensor]:
    axis, count, indices = step.get("axis", 0), len(step.node.output), _whole(step[0])
    rest, parts = indices[axis], []
    for size in step.get("split", [-(-len(rest) // count)] * count, 1):
        indices[axis], rest = rest[:size], rest[size:]
        parts.append(picked(step[0], indices))
    return parts


def _slice(step: Step) -> Tensor:
    starts, ends, indices = step.get("starts", None, 1), step.get("ends", None, 2), _whole(step[0])
    axes, strides = step.get("axes", range(len(starts)), 3), step.get("steps", [1] * len(ends), 4)
    for axis, start, end, stride in zip(axes, starts, ends, strides, strict=True):
        indices[axis] = indices[axis][start:end:stride]
    return picked(step[0], indices)


def _gather(step: Step) -> Tensor:
    data, chosen, indices = step[0], step[1], _whole(step[0])
    axis = step.get("axis", 0) % len(data.shape)
    shape = [*data.shape[:axis], *chosen.shape, *data.shape[axis + 1 :]]
    if data.values is None or chosen.values is None:
        return Tensor(shape)
    indices[axis] = [indices[axis][index] for index in chosen.values]
    return Tensor(shape, picked(data, indices).values)


def _gather_nd(step: Step) -> Tensor:
    *outer, depth = step[1].shape
    return Tensor([*outer, *step[0].shape[step.get("batch_dims", 0) + depth :]])


def _pad(step: Step) -> Tensor:
    shape, pads = list(step[0].shape), step.get("pads", None, 1)
    axes = step.get("axes", range(len(shape)), 3)
    for axis, before, after in zip(axes, pads[: len(axes)], pads[len(axes) :], strict=True):
        shape[axis] += before + after
    return Tensor(shape)


def _crop(step: Step) -> Tensor:
    batch, channels, height, width = step[0].shape
    left, top, right, bottom = step.get("border")
    size = step.get("scale") or [height - top - bottom, width - left - right]
    return Tensor([batch, channels, *size])


def _resize(step: Step) -> Tensor:
    shape = list(step[0].shape)
    axes = step.get("axes", range(len(shape)))
    if step.has(3) and step.values(3):
        if step.get("keep_aspect_ratio_policy", "stretch") != "stretch":
            raise LookupError
        sizes = step.values(3)
    else:
        scales = step.get("scales", None, 2 if step.opset >= 11 else 1)
        sizes = [int(float32(shape[a] * scale)) for a, scale in zip(axes, scales, strict=True)]
    for axis, size in zip(axes, sizes, strict=True):
        shape[axis] = size
    return Tensor(shape)


def _depth_to_space(step: Step) -> Tensor:
    (batch, channels, height, width), block = step[0].shape, step.get("blocksize")
    return Tensor([batch, channels // block**2, height * block, width * block])


def _space_to_depth(step: Step) -> Tensor:
    (batch, channels, height, width), block = step[0].shape, step.get("blocksize")
    return Tensor([batch, channels * block**2, height // block, width // block])


def _tile(step: Step) -> Tensor:
    return Tensor([size * times for size, times in zip(step[0].shape, step.values(1), strict=True)])


RULES: dict[str, Rule] = {
    "Concat": _concat,
    "Constant": _constant,
    "ConstantOfShape": _constant_of_shape,
    "Crop": _crop,
    "DepthToSpace": _depth_to_space,
    "Expand": lambda step: expanded(step[0], broadcast([step[0].shape, step.values(1)])),
    "Flatten": _flatten,
    "Gather": _gather,
    "GatherElements": lambda step: Tensor(step[1].shape),
    "GatherND": _gather_nd,
    "GridSample": lambda step: Tensor([*step[0].shape[:2], *step[1].shape[1:-1]]),
    "Identity": lambda step: step[0],
    "Pad": _pad,
    "Range": _range,
    "Reshape": _reshape,
    "Shape": lambda step: _vector(step[0].shape[step.get("start") : step.get("end")]),
    "Size": lambda step: Tensor([], [math.prod(step[0].shape)]),
    "Slice": _slice,
    "SpaceToDepth": _space_to_depth,
    "Split": _split,
    "Squeeze": _squeeze,
    "Tile": _tile,
    "Transpose": _transpose,
    "Unsqueeze": _unsqueeze,
    **for_each("RandomNormal RandomUniform", lambda step: Tensor(step.get("shape"))),
    **for_each("Resize Upsample", _resize),
}
