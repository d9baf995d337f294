"""Each output's element type, and the arithmetic that exporters write around shapes."""

import math
import operator
import re
import struct
from collections.abc import Callable, Sequence
from functools import reduce
from itertools import product
from typing import Any

from ...types import ElementType
from . import kinds
from .free import apply, is_fixed
from .known import NO_ANSWER, STORAGE, Dims, Known, Values, is_small, padded, stored
from .step import Step

_INTEGERS = ElementType.INT32, ElementType.INT64
_ELEMENTS = {
    **dict.fromkeys(
        kinds.names("Equal Greater GreaterOrEqual IsInf IsNaN Less LessOrEqual"), ElementType.BOOL
    ),
    **dict.fromkeys(
        kinds.names("ArgMax ArgMin NonMaxSuppression NonZero Shape Size"), ElementType.INT64
    ),
}
_LIKE_SECOND_INPUT = kinds.names(
    "CastLike Conv ConvTranspose RMSNormalization SimplifiedLayerNormalization Where"
)
_OTHER_ELEMENT = re.compile("uantize|QLinear|QGemm|Integer|Random|Bernoulli|EyeLike|OneHot")


def output(step: Step, index: int) -> Known:
    """All that is known of an output, once its shape is."""
    shape, element = step.outputs[index], _element(step, index)
    if step.operator in _RULES and element in STORAGE and is_small(shape):
        try:
            values = _RULES[step.operator](step, index)
            if len(values) == math.prod(shape):
                return Known(shape, element, [_held(value, element) for value in values])
        except NO_ANSWER:
            pass
    return Known(shape, element)


def _element(step: Step, index: int) -> int:
    name = step.operator
    if name == "Cast":
        return int(step.setting("to"))
    if name == "ConstantOfShape":
        return int(fill.data_type if (fill := step.setting("value")) else ElementType.FLOAT32)
    if (index and name != "Split") or _OTHER_ELEMENT.search(name):
        return ElementType.UNDEFINED
    source = step.tensors[1 if name in _LIKE_SECOND_INPUT else 0]
    return _ELEMENTS.get(name, source.element if source else ElementType.UNDEFINED)


def _held(value: Any, element: int) -> Any:
    """The value as a tensor of this type holds it. An overflow raises."""
    if not is_fixed(value):
        return value if element in _INTEGERS else apply(_held, value, element)
    code = f"<{STORAGE[element][0]}"
    (held,) = struct.unpack(code, struct.pack(code, value))
    if element == ElementType.FLOAT16 and held != value:
        raise ValueError("the CPU may or may not round between two nodes")
    return held


def _given(step: Step, index: int) -> Values:
    if (values := step.tensor(index).values) is None:
        raise ValueError("the values are unknown")
    return values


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
    "GreaterOrEqual": operator.ge,
    "Less": operator.lt,
    "LessOrEqual": operator.le,
    "Max": lambda *values: max(values),
    "Min": lambda *values: min(values),
    "Mod": operator.mod,
    "Mul": operator.mul,
    "Neg": operator.neg,
    "Not": operator.not_,
    "Or": operator.or_,
    "Pow": math.pow,
    "Reciprocal": lambda value: 1 / value,
    "Round": lambda value: float(round(value)),
    "Sqrt": math.sqrt,
    "Sub": operator.sub,
    "Where": lambda condition, a, b: a if condition else b,
}


def _elementwise(step: Step, _: int) -> Values:
    columns = [_expanded(step, index) for index in range(len(step.tensors))]
    if step.setting("fmod") or step.setting("broadcast"):
        raise ValueError("ortc does not compute this form")
    return [_computed(step, operands) for operands in zip(*columns, strict=True)]


def _computed(step: Step, operands: Sequence[Any]) -> Any:
    """As much as can be is kept of what is known about free lengths."""
    name, (first, *others) = step.operator, operands
    if not is_fixed(*operands):
        if step.tensor(0).element in _INTEGERS and name in ("Add", "Sub", "Mul", "Neg"):
            return _ELEMENTWISE[name](*operands)
        if name == "Where" and is_fixed(first):
            return _ELEMENTWISE[name](*operands)
        is_length = step.tensor(0).element in _INTEGERS and not is_fixed(first) and first.is_length
        if is_length and name == "Equal" and others == [-1]:  # as PyTorch exports `expand`
            return False
        if is_length and name == "Div" and is_fixed(*others) and others[0] > 0:
            return first // others[0]
    elif any(value != value for value in operands):
        raise ValueError("the runtime's kernels differ in what they make of NaN")
    return apply(_ELEMENTWISE[name], *operands)


def _picked(
    values: Values, shape: Dims, indices: Sequence[Sequence[int]], order: Sequence[int] = ()
) -> Values:
    """The values at these indices of each axis, with the axes in this order."""
    if not all(indices):
        return []
    offsets = [
        [index * math.prod(shape[axis + 1 :]) for index in indices[axis]]
        for axis in order or range(len(indices))
    ]
    return [values[sum(parts)] for parts in product(*offsets)]


def _whole(shape: Dims) -> list[Sequence[int]]:
    return [range(side) for side in shape]


def _expanded(step: Step, index: int) -> Values:
    """An input's values, repeated to fill the output."""
    values, shape = _given(step, index), step.outputs[0]
    own = padded(step.tensor(index).shape, len(shape))
    if own == shape or 0 in shape:
        return values if own == shape else []
    indices = [[i % old for i in range(new)] for old, new in zip(own, shape, strict=True)]
    return _picked(values, own, indices)


def _along(step: Step, chosen: Sequence[int]) -> Values:
    """The first input's values at these indices of the node's axis."""
    values, indices, axis = _given(step, 0), _whole(step.shape), step.axis(0)
    indices[axis] = [indices[axis][index] for index in chosen]
    return _picked(values, step.shape, indices)


def _part(step: Step, index: int) -> Values:
    lengths = [shape[step.axis(0)] for shape in step.outputs]
    return _along(step, range(sum(lengths[:index]), sum(lengths[: index + 1])))


def _joined(step: Step, _: int) -> Values:
    rows = math.prod(step.shape[: step.axis(0)]) if math.prod(step.outputs[0]) else 0
    parts = list(map(step.values, range(len(step.tensors))))
    return [
        value
        for row in range(rows)
        for part in parts
        for value in part[row * len(part) // rows : (row + 1) * len(part) // rows]
    ]


def _cast(step: Step, _: int) -> Values:
    values, to = _given(step, 0), _element(step, 0)
    if to in _INTEGERS and step.tensor(0).element in _INTEGERS:
        return values
    convert = int if to in _INTEGERS else bool if to == ElementType.BOOL else float
    return [apply(convert, value) for value in values]


def _filled(step: Step, _: int) -> Values:
    (value,) = (stored(fill).values or ()) if (fill := step.setting("value")) else [0.0]
    return [value] * math.prod(step.outputs[0])


def _range(step: Step, _: int) -> Values:
    (start,), (delta,) = _given(step, 0), _given(step, 2)
    if step.tensor(0).element not in _INTEGERS:
        raise ValueError("the runtime's rounding errors add up")
    return [start + index * delta for index in range(step.outputs[0][0])]


def _reduction(function: Callable[[Any, Any], Any]) -> Callable[[Step, int], Values]:
    def rule(step: Step, _: int) -> Values:
        if step.tensor(0).element not in _INTEGERS:
            raise ValueError("the result depends on the order of the runtime's sums")
        return [reduce(function, _given(step, 0))]

    return rule


# Each takes the step and the index of an output.
_RULES: dict[str, Callable[[Step, int], Values]] = {
    **dict.fromkeys(_ELEMENTWISE, _elementwise),
    **dict.fromkeys(kinds.RESHAPES | {"Identity"}, lambda step, _: _given(step, 0)),
    **dict.fromkeys(["Expand", "Tile"], lambda step, _: _expanded(step, 0)),
    **dict.fromkeys(["Cast", "CastLike"], _cast),
    "Concat": _joined,
    "ConstantOfShape": _filled,
    "Gather": lambda step, _: _along(step, _given(step, 1)),
    "Range": _range,
    "ReduceMax": _reduction(max),
    "ReduceMin": _reduction(min),
    "ReduceProd": _reduction(operator.mul),
    "ReduceSum": _reduction(operator.add),
    "Shape": lambda step, _: step.sides_read(),
    "Size": lambda step, _: [math.prod(step.shape)],
    "Slice": lambda step, _: _picked(_given(step, 0), step.shape, step.cuts()),
    "Split": _part,
    "Transpose": lambda step, _: _picked(
        _given(step, 0), step.shape, _whole(step.shape), step.permutation()
    ),
}
