"""Following the picture's height and width through one node of a network."""

import math
from collections.abc import Callable
from fractions import Fraction
from typing import NamedTuple, TypeAlias

from ...model.shapes import Step, kinds


class Span(NamedTuple):
    """Where the picture's height or width lies in a tensor."""

    axis: int
    pitch: Fraction  # pixels of the picture from one element to the next
    start: int  # the elements from `start` up to `stop` are not spoiled
    stop: int
    skew: Fraction = Fraction(0)  # how many more pixels were cropped at the start than at the end

    def scaled(self, factor: Fraction, radius: int = 0) -> "Span":
        start, stop = (self.start + radius) * factor, (self.stop - radius) * factor
        pitch = self.pitch / factor
        return self._replace(pitch=pitch, start=math.ceil(start), stop=math.floor(stop))


Spans: TypeAlias = tuple[Span, Span]


def follow(step: Step, inputs: list[Spans | None]) -> Spans | None:
    """The spans of a node's outputs. None if it mixes up the places in the picture."""
    if step.operator in kinds.BROADCASTING | {"Concat"}:
        rows, columns = (_merged(step, inputs, index) for index in range(2))
    elif inputs[0] and not any(inputs[1:]) and step.operator in _RULES:
        rows, columns = (_RULES[step.operator](step, span) for span in inputs[0])
    else:
        return None
    if not (rows and columns) or rows.axis == columns.axis:
        return None
    return _clipped(step, rows), _clipped(step, columns)


def _clipped(step: Step, span: Span) -> Span:
    side = step.outputs[0][span.axis]
    return span._replace(start=max(0, span.start), stop=min(side, span.stop))


def _merged(step: Step, inputs: list[Spans | None], index: int) -> Span | None:
    result, parts = step.outputs[0], []
    for spans, shape in zip(inputs, step.inputs, strict=True):
        if spans:
            span = spans[index]
            axis = span.axis + len(result) - len(shape)
            if shape[span.axis] != result[axis]:
                return None
            parts.append(span._replace(axis=axis))
    if len({(span.axis, span.pitch) for span in parts}) > 1:
        return None
    start, stop = max(span.start for span in parts), min(span.stop for span in parts)
    return parts[0]._replace(start=start, stop=stop)


def _windowed(step: Step, span: Span) -> Span | None:
    if span.axis < 2:
        return span if span.axis == 0 else None
    size, stride, pad, _ = step.windows()[span.axis - 2]
    start, stop = -(-(span.start + pad) // stride), (span.stop + pad - size) // stride + 1
    return span._replace(pitch=span.pitch * stride, start=start, stop=stop)


def _transposed_convolution(step: Step, span: Span) -> Span | None:
    if span.axis < 2:
        return None
    size, stride, pad, _ = step.transposed_windows()[span.axis - 2]
    start, stop = (span.start - 1) * stride + size - pad, span.stop * stride - pad
    return span._replace(pitch=span.pitch / stride, start=start, stop=stop)


def _cut(step: Step, span: Span) -> Span | None:
    cut, side = step.cuts()[span.axis], step.shape[span.axis]
    if cut.step < 1:
        return None
    start, stop = (-((cut.start - index) // cut.step) for index in (span.start, span.stop))
    skew = span.skew + (max(0, cut.start) - max(0, side - cut.stop)) * span.pitch
    return Span(span.axis, span.pitch * cut.step, start, stop, skew)


def _resized(step: Step, span: Span) -> Span | None:
    scale = step.resizing()[0][span.axis]
    if scale == 1:
        return span
    factor = Fraction(scale).limit_denominator(64)
    if not math.isclose(factor, scale, rel_tol=1e-6):
        return None
    radius = 2 if step.setting("mode") == "cubic" else 1
    return span.scaled(factor, math.ceil(radius / min(Fraction(1), factor)))


def _shuffled(step: Step, span: Span) -> Span | None:
    if span.axis < 2:
        return None
    return span.scaled(Fraction(step.outputs[0][span.axis], step.shape[span.axis]))


def _reshaped(step: Step, span: Span) -> Span | None:
    """The axis may take in the axes after it, or be split into blocks, as in a pixel shuffle."""
    old, new = step.shape, step.outputs[0]
    outer, side = math.prod(old[: span.axis]), old[span.axis]
    for axis, length in enumerate(new):
        if math.prod(new[:axis]) == outer and (length > 1 or side == 1):
            factor = Fraction(length, side)
            is_whole = 1 in (factor.numerator, factor.denominator)
            return span.scaled(factor)._replace(axis=axis) if is_whole else None
    return None


def _mixed(step: Step, span: Span) -> Span | None:
    axes = step.mixed_axes()
    if span.axis in axes:
        return None
    dropped = len(step.outputs[0]) < len(step.shape)
    return span._replace(axis=span.axis - sum(dropped and axis < span.axis for axis in axes))


def _product(step: Step, span: Span) -> Span | None:
    """A product with weights mixes the last axis, which then holds the channels."""
    by_matrix = len(step.inputs[1]) == 2 and span.axis < len(step.shape) - 1
    return span if by_matrix else None


def _gathered(step: Step, span: Span) -> Span | None:
    axis = step.axis(0)
    if span.axis == axis:
        return None
    return span._replace(axis=span.axis + (len(step.inputs[1]) - 1) * (axis < span.axis))


def _repeated(step: Step, span: Span) -> Span | None:
    axis = span.axis + len(step.outputs[0]) - len(step.shape)
    return span._replace(axis=axis) if step.outputs[0][axis] == step.shape[span.axis] else None


_MIXING = kinds.REDUCTIONS | kinds.GLOBAL_POOLS | kinds.AXIS_NORMS | kinds.AXIS_SUMS
_RULES: dict[str, Callable[[Step, Span], Span | None]] = {
    **dict.fromkeys(kinds.POINTWISE | kinds.WHOLE_PICTURE, lambda step, span: span),
    **dict.fromkeys(kinds.CONVOLUTIONS | kinds.POOLS, _windowed),
    **dict.fromkeys(kinds.CUTS, _cut),
    **dict.fromkeys(kinds.RESIZES, _resized),
    **dict.fromkeys(kinds.SHUFFLES, _shuffled),
    **dict.fromkeys(kinds.RESHAPES, _reshaped),
    **dict.fromkeys(kinds.PRODUCTS, _product),
    **dict.fromkeys(_MIXING, _mixed),
    **dict.fromkeys(["Expand", "Split", "Tile"], _repeated),
    "ConvTranspose": _transposed_convolution,
    "Gather": _gathered,
    "Transpose": lambda step, span: span._replace(axis=step.permutation().index(span.axis)),
}
