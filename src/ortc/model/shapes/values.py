"""The arithmetic that exporters write around shapes, such as a size to resize to."""

import math
import operator
from collections.abc import Callable, Sequence
from itertools import product
from typing import Any

from ...types import ElementType
from . import kinds
from .step import Step
from .tensor import Dims, Tensor, Values, float32, padded, stored

_FLOATS = ElementType.FLOAT16, ElementType.FLOAT32, ElementType.FLOAT64


def _divide(a: float, b: float) -> float:
    """Integers round towards zero."""
    return a / b if isinstance(a, float) else abs(a) // abs(b) * (1 if a * b > 0 else -1)


_ELEMENTWISE: dict[str, Callable[..., Any]] = {
    "Abs": abs,
    "Add": operator.add,
    "And": operator.and_,
    "Ceil": lambda value: float(math.ceil(value)),
    "Div": _divide,
    "Equal": operator.eq,
    "Floor": lambda value: float(math.floor(value)),
    "Greater": operator.gt,
    "Less": operator.lt,
    "Max": lambda *values: max(values),
    "Min": lambda *values: min(values),
    "Mod": operator.mod,
    "Mul": operator.mul,
    "Neg": operator.neg,
    "Not": operator.not_,
    "Or": operator.or_,
    "Reciprocal": lambda value: 1 / value,
    "Round": lambda value: float(round(value)),
    "Sqrt": math.sqrt,
    "Sub": operator.sub,
    "Where": lambda condition, a, b: a if condition else b,
}


def _elementwise(step: Step) -> Values:
    if step.setting("fmod"):
        raise ValueError("ortc does not compute fmod")
    columns = [_expanded(step.tensor(i), step.outputs[0]) for i in range(len(step.node.input))]
    results = list(map(_ELEMENTWISE[step.operator], *columns))
    if any(abs(result) > 2**63 for result in results):
        raise ValueError("the result overflows")
    return [float32(result) if isinstance(result, float) else result for result in results]


def _picked(tensor: Tensor, indices: Sequence[Sequence[int]], order: Sequence[int] = ()) -> Values:
    """The values at these indices of each axis, with the axes in this order."""
    if not (values := tensor.values):
        return values
    offsets = [
        [index * math.prod(tensor.shape[axis + 1 :]) for index in indices[axis]]
        for axis in order or range(len(indices))
    ]
    return [values[sum(parts)] for parts in product(*offsets)]


def _whole(shape: Dims) -> list[Sequence[int]]:
    return [range(side) for side in shape]


def _expanded(tensor: Tensor, shape: Dims) -> Values:
    if 0 in shape:
        return []
    own = padded(tensor.shape, len(shape))
    indices = [[i % old for i in range(new)] for old, new in zip(own, shape, strict=True)]
    return _picked(Tensor(own, lambda: tensor.values), indices)


def _along(step: Step, chosen: Sequence[int]) -> Values:
    """The first input's values at these indices of the node's axis."""
    indices, axis = _whole(step.shape), step.axis(0)
    indices[axis] = [indices[axis][index] for index in chosen]
    return _picked(step.tensor(0), indices)


def _joined(step: Step) -> Values:
    rows = math.prod(step.shape[: step.axis(0)]) if math.prod(step.outputs[0]) else 0
    parts = [step.tensor(index).values for index in range(len(step.node.input))]
    return [
        value
        for row in range(rows)
        for part in parts
        for value in part[row * len(part) // rows : (row + 1) * len(part) // rows]
    ]


def _cast(step: Step) -> Values:
    to = step.setting("to")
    convert = float32 if to in _FLOATS else bool if to == ElementType.BOOL else int
    return list(map(convert, step.tensor(0).values))


def _filled(step: Step) -> Values:
    fill = step.setting("value")
    return [stored(fill).values[0] if fill else 0.0] * math.prod(step.outputs[0])


def _range(step: Step) -> Values:
    (start,), (delta,) = step.tensor(0).values, step.tensor(2).values
    return [start + index * delta for index in range(step.outputs[0][0])]


_RULES: dict[str, Callable[[Step], Values]] = {
    **dict.fromkeys(_ELEMENTWISE, _elementwise),
    **dict.fromkeys(kinds.RESHAPES | {"Identity"}, lambda step: step.tensor(0).values),
    "Cast": _cast,
    "Concat": _joined,
    "ConstantOfShape": _filled,
    "Expand": lambda step: _expanded(step.tensor(0), step.outputs[0]),
    "Gather": lambda step: _along(step, step.tensor(1).values),
    "Range": _range,
    "ReduceProd": lambda step: [math.prod(step.tensor(0).values)],
    "Shape": Step.sides_read,
    "Size": lambda step: [math.prod(step.shape)],
    "Slice": lambda step: _picked(step.tensor(0), step.cuts()),
    "Transpose": lambda step: _picked(step.tensor(0), _whole(step.shape), step.permutation()),
}


def output_values(step: Step, index: int) -> Values:
    """The values of one of a node's outputs. Raises LookupError for an operator without a rule."""
    if step.operator == "Split":
        lengths = [shape[step.axis(0)] for shape in step.outputs]
        return _along(step, range(sum(lengths[:index]), sum(lengths[: index + 1])))
    return _RULES[step.operator](step)
