"""The arithmetic that exporters write around shapes, such as a size to resize to."""

import math
from collections.abc import Callable

import numpy as np

from ...model.tensors import from_proto
from ...types import ElementType
from . import kinds
from .shapes import permutation, sides_read
from .step import Step

_FLOATS = ElementType.FLOAT16, ElementType.FLOAT32, ElementType.FLOAT64


def _divide(left: np.ndarray, right: np.ndarray) -> np.ndarray:
    return np.asarray(np.divide(left, right), left.dtype)  # integers are cut towards zero


_OF_INPUTS: dict[str, Callable[..., np.ndarray]] = {
    "Abs": np.abs,
    "Add": np.add,
    "Ceil": np.ceil,
    "Div": _divide,
    "Equal": np.equal,
    "Floor": np.floor,
    "Greater": np.greater,
    "Identity": np.asarray,
    "Less": np.less,
    "Max": lambda *values: np.max(np.broadcast_arrays(*values), axis=0),
    "Min": lambda *values: np.min(np.broadcast_arrays(*values), axis=0),
    "Mod": np.mod,
    "Mul": np.multiply,
    "Neg": np.negative,
    "Not": np.logical_not,
    "Range": np.arange,
    "Reciprocal": np.reciprocal,
    "Round": np.round,
    "Sqrt": np.sqrt,
    "Sub": np.subtract,
    "Where": np.where,
}


def _cast(step: Step) -> np.ndarray:
    to = step.setting("to")
    return step.value(0).astype("f4" if to in _FLOATS else "?" if to == ElementType.BOOL else "i8")


def _filled(step: Step) -> np.ndarray:
    value = step.setting("value")
    return np.full(step.outputs[0], 0.0 if value is None else from_proto(value).item())


def _all_inputs(step: Step) -> list[np.ndarray]:
    return [step.value(index) for index in range(len(step.inputs))]


_OF_STEP: dict[str, Callable[[Step], np.ndarray]] = {
    **dict.fromkeys(kinds.RESHAPES, lambda step: step.value(0)),
    "Cast": _cast,
    "Concat": lambda step: np.concatenate(_all_inputs(step), step.axis(0)),
    "ConstantOfShape": _filled,
    "Expand": lambda step: np.broadcast_to(step.value(0), step.outputs[0]),
    "Gather": lambda step: np.take(step.value(0), step.value(1), step.axis(0)),
    "ReduceProd": lambda step: np.prod(step.value(0), tuple(step.mixed_axes())),
    "Shape": lambda step: np.array(sides_read(step), np.int64),
    "Size": lambda step: np.array(math.prod(step.shape), np.int64),
    "Slice": lambda step: step.value(0)[np.ix_(*step.cuts())],
    "Transpose": lambda step: step.value(0).transpose(permutation(step)),
}


def output_value(step: Step, index: int) -> np.ndarray:
    """The values of a node's output. Raises ValueError for an operator that is not covered."""
    with np.errstate(all="ignore"):
        if step.operator == "Split":
            axis = step.axis(0)
            ends = np.cumsum([shape[axis] for shape in step.outputs])
            value = np.split(step.value(0), ends, axis)[index]
        elif step.operator in _OF_STEP:
            value = _OF_STEP[step.operator](step)
        elif step.operator in _OF_INPUTS:
            value = _OF_INPUTS[step.operator](*_all_inputs(step))
        else:
            raise ValueError(f"ortc does not compute {step.operator}")
    return np.reshape(value, step.outputs[index])
