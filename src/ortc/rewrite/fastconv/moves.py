"""Reading the operators that only move values: reshapes, padding, cuts, resizes and joins."""

from itertools import accumulate

import numpy as np

from ...model.shapes import Step
from ...model.shapes.free import is_fixed
from ...model.shapes.step import TO_THE_END, sliced
from .forms import NCHW, NHWC, Held, Roles
from .limits import MAX_BORDER, MAX_CHANNELS, MAX_STRIDE, MAX_VIEWS, require
from .pictures import Joined, Move, Moved, Upscaled, selected
from .reader import Reader, extent_of, moved_extent, reads

_PADDINGS = {"constant": "zeros", "reflect": "reflect", "edge": "edge"}
_COORDINATES = "asymmetric", "half_pixel", "pytorch_half_pixel", "align_corners"
# For a whole factor, these ways to find the nearest pixel all repeat each one.
_REPEATING = {
    ("tf_half_pixel_for_nn", "floor"),
    ("half_pixel", "round_prefer_floor"),
    ("half_pixel", "round_prefer_ceil"),
    ("pytorch_half_pixel", "round_prefer_floor"),
    ("pytorch_half_pixel", "round_prefer_ceil"),
}


def _held(reader: Reader, step: Step, roles: Roles = NCHW) -> Held:
    """A node's first input. One that the kernels don't compute is taken to have these roles."""
    if (held := reader.held.get(step.node.input[0])) and held.picture.follows_convolution:
        return held
    return Held.of(reader.picture(step, 0, roles), roles)


@reads("Transpose", "perm")
def _transpose(reader: Reader, step: Step) -> Held:
    order = step.permutation()
    picture, form = _held(reader, step, NHWC if order == [0, 3, 1, 2] else NCHW)
    return Held(picture, tuple(form[axis] for axis in order))


@reads("Reshape Flatten Squeeze Unsqueeze", "allowzero axis axes")
def _reshape(reader: Reader, step: Step) -> Held:
    return reader.held[step.node.input[0]].reshaped(step.outputs[0])


def _padded(held: Held, step: Step, roles: Roles, kind: str, pads: list[tuple[int, int]]) -> Held:
    own = {role: pair for role, pair in zip(roles, pads, strict=True) if any(pair)}
    require(own.keys() <= {"H", "W"} and held.fits(roles))
    (top, bottom), (left, right) = own.get("H", (0, 0)), own.get("W", (0, 0))
    sides = top, left, bottom, right
    require(max(map(abs, sides)) <= MAX_BORDER)
    require(min(sides) >= 0 or (kind == "zeros" and max(sides) <= 0))
    extent = moved_extent(held.picture, step, roles)
    may_be_empty = step.operator == "Slice" and not is_fixed(*extent[1:])
    move = Move(kind, (top, left), (bottom, right), may_be_empty=may_be_empty)
    return Held.of(Moved(held.picture, move, extent), roles)


@reads("Pad Crop", "mode pads value border")
def _pad(reader: Reader, step: Step) -> Held:
    kind, roles = _PADDINGS[step.setting("mode", "constant")], reader.roles(step)
    require(kind != "zeros" or step.operator == "Crop" or step.pad_value() == 0)
    require(min(step.setting("border", [0])) >= 0)
    return _padded(Held.of(reader.picture(step, 0, roles), roles), step, roles, kind, step.pads())


def _cut(held: Held, axis: int, places: range | list[int]) -> Held:
    """Along an axis of channels."""
    require(len(places) > 0 and all(digit.role == "C" for digit in held.form[axis]))
    grid = held.channel_grid().take(places, axis)
    require(grid.size <= MAX_CHANNELS)
    return held.with_channels(grid)


@reads("Slice", "starts ends axes")
def _slice(reader: Reader, step: Step) -> Held:
    held, pads = _held(reader, step), [(0, 0)] * len(step.shape)
    for axis, (side, cut) in enumerate(zip(step.shape, step.slices(), strict=True)):
        require(is_fixed(*cut))
        start, end, stride = cut
        if cut == (0, TO_THE_END, 1) or (is_fixed(side) and sliced(side, *cut) == range(side)):
            continue
        if all(digit.role == "C" for digit in held.form[axis]):
            held = _cut(held, axis, sliced(side, *cut))
        elif is_fixed(side):
            places = sliced(side, *cut)
            require(places and stride == 1)
            pads[axis] = -places.start, places.stop - side
        else:
            require(stride == 1 and start >= 0 and (end < 0 or end >= 2**31))
            pads[axis] = -start, min(end, 0)
    if not any(map(any, pads)):
        return held
    return _padded(held, step, held.roles or (), "zeros", pads)


@reads("Split", "axis split num_outputs")
def _split(reader: Reader, step: Step) -> list[Held]:
    held, axis = reader.held[step.node.input[0]], step.axis(0)
    lengths = [shape[axis] for shape in step.outputs]
    ends = zip(lengths, accumulate(lengths), strict=True)
    return [_cut(held, axis, range(end - length, end)) for length, end in ends]


@reads("Gather", "axis")
def _gather(reader: Reader, step: Step) -> Held:
    require(len(step.inputs[1]) <= 1 and is_fixed(*step.values(1)))
    axis = step.axis(0)
    picture, form = held = _cut(_held(reader, step), axis, step.values(1))
    return held if step.inputs[1] else Held(picture, form[:axis] + form[axis + 1 :])


@reads("Concat", "axis")
def _concatenation(reader: Reader, step: Step) -> Held:
    roles = reader.roles(step)
    require(roles[step.axis(1)] == "C" and len(step.tensors) <= MAX_VIEWS)
    parts = [reader.picture(step, index, roles) for index in range(len(step.tensors))]
    joined = Joined(parts, extent_of(step.outputs[0], roles))
    require(joined.channels <= MAX_CHANNELS)
    return Held.of(joined, roles)


@reads("DepthToSpace", "blocksize mode")
def _depth_to_space(reader: Reader, step: Step) -> Held:
    x, factor = reader.picture(step, 0, NCHW), step.setting("blocksize")
    mode = step.setting("mode", "DCR")
    require(0 < factor <= MAX_STRIDE and x.channels % factor**2 == 0 and mode in ("DCR", "CRD"))
    if mode == "CRD":
        x = selected(x, np.arange(x.channels).reshape(-1, factor**2).T.ravel().tolist())
    return Held.of(Upscaled(x, factor), NCHW)


@reads(
    "Resize Upsample",
    "mode scales coordinate_transformation_mode nearest_mode cubic_coeff_a extrapolation_value"
    " exclude_outside antialias keep_aspect_ratio_policy axes",
)
def _resize(reader: Reader, step: Step) -> Held:
    (mode, coordinates, rounding), (scales, sides) = step.resize_modes(), step.resizing()
    require(scales[:2] == [1, 1] and mode in ("nearest", "linear"))
    require(not step.setting("antialias") and not step.setting("exclude_outside"))
    x = reader.picture(step, 0, NCHW)
    is_whole = all(is_fixed(scale) and scale >= 1 and scale % 1 == 0 for scale in scales)
    if x.is_pixel or (mode == "nearest" and is_whole and (coordinates, rounding) in _REPEATING):
        mode, coordinates, rounding = "nearest", "asymmetric", "floor"
    require(coordinates in _COORDINATES and (mode == "linear" or rounding == "floor"))
    move = Move(mode, coordinates=coordinates)
    if is_whole or not step.numbers("sizes", 3):
        require(is_fixed(*scales) and min(scales) > 0)
        may_shrink = step.operator == "Resize" and (mode == "linear" or step.opset >= 11)
        require(may_shrink or min(scales) >= 1)
        move = move._replace(scale=(scales[2], scales[3]))
    elif is_fixed(*sides[2:]):
        require(min(sides[2:]) > 0 and max(sides[2:]) < 2**24)
        move = move._replace(sizes=(sides[2], sides[3]))
    else:
        require(not step.setting("axes"))
        move = move._replace(sizes=step.node.input[3])
    return Held.of(Moved(x, move, moved_extent(x, step)), NCHW)
