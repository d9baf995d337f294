"""Reading means and normalisations. Those that are spelt out are means and arithmetic."""

import math

import numpy as np

from ...model.nodes import make_node
from ...model.shapes import Step
from ...model.shapes.free import is_fixed
from ...types import ElementType
from .forms import NCHW, Held, lengths_of
from .limits import require
from .pictures import Applied, Convolved, Delegated, Joined, Picture, Statistic
from .pointwise import affine, combined
from .reader import Reader, reads


def mean_of(x: Picture) -> Picture:
    """Over the pixels. That of the squared distances from the mean is the variance."""
    if x.is_pixel:
        return x
    if isinstance(x, Joined):
        return Joined([mean_of(part) for part in x.inputs], (x.extent[0], 1, 1))
    is_square = isinstance(x, Applied) and x.opcode == "multiply" and x.inputs[1:] == x.inputs[:1]
    if is_square and (values := _before_centering(x.inputs[0])):
        return Statistic(values, "variance")
    return Statistic(x, "mean")


def _before_centering(x: Picture) -> Picture | None:
    """The picture that `x` is, less each channel's mean."""
    match x:
        case Applied(opcode="subtract", inputs=[values, Statistic(kind="mean", group=1) as mean]):
            return values if mean.inputs == [values] else None
    return None


@reads("GlobalAveragePool")
def _global_average(reader: Reader, step: Step) -> Held:
    return Held.of(mean_of(reader.picture(step, 0, NCHW)), NCHW)


@reads("ReduceMean ReduceSum", "axes keepdims noop_with_empty_axes")
def _reduction(reader: Reader, step: Step) -> Held:
    require(reader.follows_convolution(step.node.input[0]))
    roles, axes = reader.roles(step), step.mixed_axes()
    x = reader.picture(step, 0, roles)
    lengths = {role: length for role, length in lengths_of(x).items() if length != 1}
    reduced = {roles[axis] for axis in axes} & lengths.keys()
    require("N" not in reduced)
    if reduced - {"C"}:
        require(reduced >= lengths.keys() & {"H", "W"})
        x = mean_of(x)
    if "C" in reduced:
        x = Convolved(x, np.full((1, x.channels, 1, 1), 1 / x.channels), 1)
    if step.operator == "ReduceSum":
        require(is_fixed(count := math.prod(lengths[role] for role in reduced)))
        x = affine(x, count)
    if not step.setting("keepdims", 1):
        roles = tuple(role for axis, role in enumerate(roles) if axis not in axes)
    return Held.of(x, roles)


@reads("BatchNormalization", "epsilon momentum spatial training_mode")
def _batch_normalization(reader: Reader, step: Step) -> Held:
    require(step.setting("spatial", 1) == 1 and not step.setting("training_mode"))
    roles = NCHW[: len(step.shape)]
    x = reader.picture(step, 0, roles)
    scale, shift, mean, variance = (reader.vector(step, i, x.channels) for i in range(1, 5))
    variance = variance + step.setting("epsilon", 1e-5)
    require(variance.min() > 0 and np.isfinite([scale, shift, mean]).all())
    scale = scale / np.sqrt(variance)
    return Held.of(affine(x, scale, shift - mean * scale), roles)


def _normalized(x: Picture, group: int, step: Step) -> Picture:
    spread = Statistic(x, "inverse_spread", group, float(step.setting("epsilon", 1e-5)))
    return combined("multiply", combined("subtract", x, Statistic(x, "mean", group)), spread)


@reads("InstanceNormalization", "epsilon")
def _instance_normalization(reader: Reader, step: Step) -> Held:
    """With the pixels of several channels along its last axis, it normalises groups."""
    held = reader.held.get(step.node.input[0])
    if held is None or len(held.form) == 4:
        held = Held.of(reader.picture(step, 0, NCHW), NCHW)
    x, (batch, groups, *rest) = held
    require({digit.role for digit in batch} <= {"N"} and len(groups) <= 1 and rest)
    require(all(digit.role != "N" for axis in rest for digit in axis))
    role, count, group = groups[0] if groups else ("C", 1, x.channels)
    require(role == "C" and count * group == x.channels)
    scale, shift = (np.repeat(reader.vector(step, index, count), group) for index in (1, 2))
    return Held(affine(_normalized(x, group, step), scale, shift), held.form)


@reads("GroupNormalization", "epsilon num_groups")
def _group_normalization(reader: Reader, step: Step) -> Held:
    require(step.opset >= 21)  # before, a group had one scale
    x = reader.picture(step, 0, NCHW)
    group, rest = divmod(x.channels, step.setting("num_groups"))
    require(group > 0 and not rest)
    scale, shift = (reader.vector(step, index, x.channels) for index in (1, 2))
    return Held.of(affine(_normalized(x, group, step), scale, shift), NCHW)


@reads("Softmax LayerNormalization", "axis epsilon")
def _along_channels(reader: Reader, step: Step) -> Held:
    require(reader.follows_convolution(step.node.input[0]))
    roles = reader.roles(step)
    x = reader.picture(step, 0, roles)
    require([roles[axis] for axis in step.mixed_axes() if step.shape[axis] != 1] == ["C"])
    require(all(shape == (x.channels,) for shape in step.inputs[1:]))
    require(all(step.tensor(i).element == ElementType.FLOAT32 for i in range(1, len(step.tensors))))
    node = make_node(step.operator, step.node.input[1:], [], axis=3)
    node.attribute.extend(entry for entry in step.node.attribute if entry.name != "axis")
    return Held.of(Delegated(x, node), roles)
