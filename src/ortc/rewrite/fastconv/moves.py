"""Reading the operators that only move pixels: padding, crops, upsampling and depth-to-space."""

from .layers import MAX_SOURCES, Step, StepKind
from .operations import Concatenate, DepthToSpace, Move
from .reader import MAX_BORDER, MAX_CHANNELS, MAX_STRIDE, Reader, require
from .shapes import Shape

_PADDINGS = {"constant": StepKind.ZEROS, "reflect": StepKind.REFLECT, "edge": StepKind.EDGE}
_TO_THE_END = 2**31 - 1
# For a whole factor, these ways to find the nearest pixel all repeat each one.
_REPEATING = {
    ("asymmetric", "floor"),
    ("tf_half_pixel_for_nn", "floor"),
    ("half_pixel", "round_prefer_floor"),
    ("half_pixel", "round_prefer_ceil"),
    ("pytorch_half_pixel", "round_prefer_floor"),
    ("pytorch_half_pixel", "round_prefer_ceil"),
}


def _move(node: Reader, kind: StepKind, *sides: int) -> Move:
    require(max(map(abs, sides)) <= MAX_BORDER)
    step = Step(kind, *sides)
    shape = Shape(node.channels(), step.size_after(node.shape.size), node.shape.exact)
    require(min(shape.size) > 0 or not shape.exact)
    return Move([node.source], shape, step)


def pad(node: Reader) -> Move:
    if node.graph.opset < 11:
        pads, is_zero = node.integers("pads"), node.number("value", 0.0) == 0
    else:
        pads, is_zero = node.indices(1), not node.constant(2, 0).any()
    mode = node.word("mode", "constant")
    require(mode in _PADDINGS and len(pads) == 8 and not any(pads[:2] + pads[4:6]))
    require(min(pads) >= 0 or (mode == "constant" and max(pads) == 0))
    require(is_zero or mode != "constant")
    return _move(node, _PADDINGS[mode], *pads[2:4], *pads[6:])


def crop(node: Reader) -> Move:
    left, top, right, bottom = node.integers("border", count=4)
    require(min(left, top, right, bottom) >= 0)
    return _move(node, StepKind.ZEROS, -top, -left, -bottom, -right)


def slice_(node: Reader) -> Move:
    if node.graph.opset < 10:
        starts, ends = node.integers("starts"), node.integers("ends")
        axes = node.integers("axes", range(len(starts)))
    else:
        starts, ends = node.indices(1), node.indices(2)
        axes = node.indices(3, range(len(starts)))
        require(node.indices(4, [1] * len(starts)) == [1] * len(starts))
    require(all(-4 <= axis < 4 for axis in axes))
    require(len(starts) == len(ends) == len(axes) == len({axis % 4 for axis in axes}))
    sides = [0] * 4
    for axis, start, end in zip(axes, starts, ends, strict=True):
        if start == 0 and end >= _TO_THE_END:
            continue
        axis = axis % 4 - 2
        require(axis >= 0 and start >= 0)
        if 0 <= end < _TO_THE_END:
            require(node.shape.exact)
            end -= node.shape.size[axis]
        sides[axis], sides[axis + 2] = -start, min(end, 0)
    return _move(node, StepKind.ZEROS, *sides)


def resize(node: Reader) -> Move:
    require(node.word("mode", "nearest") == "nearest")
    if node.graph.opset < 9:
        scales = node.numbers("scales")
    elif node.graph.opset < 11 or node.node.op_type == "Upsample":
        scales = node.constant(1).ravel().tolist()
    else:
        coordinates = node.word("coordinate_transformation_mode", "half_pixel")
        require((coordinates, node.word("nearest_mode", "round_prefer_floor")) in _REPEATING)
        node.ignore("cubic_coeff_a", "extrapolation_value")
        require(not node.integer("exclude_outside", 0) and not node.integer("antialias", 0))
        require(node.word("keep_aspect_ratio_policy", "stretch") == "stretch")
        scales = node.constant(2, []).ravel().tolist()
        require(not (scales and node.input(3)))
        scales = scales or _scales_for(node, node.indices(3))
    require(len(scales) == 4 and scales[:2] == [1, 1])
    require(all(scale in range(1, MAX_STRIDE + 1) for scale in scales))
    return _move(node, StepKind.REPEAT, *map(int, scales[2:] * 2))


def _scales_for(node: Reader, sizes: list[int]) -> list[float]:
    require(len(sizes) == 4 and node.shape.exact and node.shapes.batch(node.source) == sizes[0])
    before = sizes[0], node.channels(), *node.shape.size
    require(all(before))
    return [new / old for new, old in zip(sizes, before, strict=True)]


def depth_to_space(node: Reader) -> DepthToSpace:
    factor, mode = node.integer("blocksize"), node.word("mode", "DCR")
    require(
        0 < factor <= MAX_STRIDE and node.channels() % factor**2 == 0 and mode in ("DCR", "CRD")
    )
    size = node.shape.size[0] * factor, node.shape.size[1] * factor
    shape = Shape(node.channels() // factor**2, size, node.shape.exact)
    return DepthToSpace([node.source], shape, factor, channels_first=mode == "CRD")


def concatenation(node: Reader) -> Concatenate:
    inputs = [node.input(index) for index in range(len(node.node.input))]
    channels = [node.shapes[name].channels or 0 for name in inputs]
    require(node.integer("axis") in (1, -3) and len(inputs) <= MAX_SOURCES)
    require(all(channels) and sum(channels) <= MAX_CHANNELS)
    return Concatenate(inputs, node.shape._replace(channels=sum(channels)))
