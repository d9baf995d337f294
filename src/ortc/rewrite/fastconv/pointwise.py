"""Reading the operators that work on single values: activations, normalisation, arithmetic."""

import math

import numpy as np

from .layers import UNCHANGED, Map
from .operations import Add, AnyLayout, Normalize, Operation, Pointwise
from .reader import Reader, require
from .shapes import Shape

# Each element of the result depends on the same element of the inputs, so any layout will do.
UNARY = (
    "Abs Celu Elu Erf Exp Gelu HardSigmoid HardSwish Log Mish Neg Reciprocal Selu Sigmoid Softplus"
    " Softsign Sqrt Tanh"
).split()
BINARY = "Add Div Max Min Mul Pow Sub Sum".split()
_LARGEST = float(np.finfo(np.float32).max)


def _mapped(node: Reader, mapping: Map) -> Pointwise:
    node.channels()
    _require_finite(mapping)
    return Pointwise([node.source], node.shape, mapping)


def _require_finite(mapping: Map) -> None:
    require(all(abs(values).max() <= _LARGEST for values in mapping[:3]))


def identity(node: Reader) -> Pointwise:
    return _mapped(node, UNCHANGED)


def relu(node: Reader) -> Pointwise:
    node.channels()
    return Pointwise([node.source], node.shape, Map(low=0.0))


def leaky_relu(node: Reader) -> Pointwise:
    return _mapped(node, Map(slope=np.array([node.number("alpha", 0.01)])))


def prelu(node: Reader) -> Pointwise:
    return _mapped(node, Map(slope=node.per_channel(1)))


def clip(node: Reader) -> Pointwise:
    if node.graph.opset < 11:
        low, high = node.number("min", -math.inf), node.number("max", math.inf)
    else:
        limits = node.constant(1, -math.inf), node.constant(2, math.inf)
        require(all(limit.size == 1 for limit in limits))
        low, high = (limit.item() for limit in limits)
    require(low <= high)
    return _mapped(node, Map(low=low, high=high))


def affine(node: Reader) -> Pointwise:
    scale, shift = node.number("alpha", 1.0), node.number("beta", 0.0)
    return _mapped(node, Map(np.array([scale]), np.array([shift])))


def image_scaler(node: Reader) -> Pointwise:
    scale, shift = node.number("scale", 1.0), node.numbers("bias")
    require(len(shift) == node.channels())
    return _mapped(node, Map(np.array([scale]), np.array(shift)))


def batch_normalization(node: Reader) -> Pointwise:
    node.ignore("momentum")
    require(node.integer("spatial", 1) == 1 and not node.integer("training_mode", 0))
    scale, shift, mean, variance = map(node.vector, range(1, 5))
    variance = variance + node.number("epsilon", 1e-5)
    require(variance.min() > 0 and np.isfinite([scale, shift, mean]).all())
    scale = scale / np.sqrt(variance)
    return _mapped(node, Map(scale, shift - mean * scale))


def instance_normalization(node: Reader) -> Normalize:
    mapping = Map(node.vector(1), node.vector(2))
    _require_finite(mapping)
    return Normalize([node.source], node.shape, mapping, node.number("epsilon", 1e-5))


def unary(node: Reader) -> AnyLayout:
    node.ignore(*(entry.name for entry in node.node.attribute))  # the runtime reads them
    node.channels()
    return AnyLayout([node.source], node.shape)


def binary(node: Reader) -> Operation:
    operator, names = node.node.op_type, [node.input(0), node.input(1)]
    for index, name in enumerate(names):
        if node.is_constant(name):
            node.source = names[1 - index]
            node.shape = node.shapes[node.source]
            return _mapped(node, _with_constant(operator, node.per_channel(index), index == 0))
    first, second = (node.shapes[name] for name in names)
    require(node.channels() == second.channels)
    size = max(first.size[0], second.size[0]), max(first.size[1], second.size[1])
    shape = Shape(first.channels, size, first.exact and second.exact)
    if operator in ("Add", "Sub", "Sum"):
        return Add(names, shape, subtracts=operator == "Sub")
    return AnyLayout(names, shape)


def _with_constant(operator: str, values: np.ndarray, comes_first: bool) -> Map:
    if operator in ("Add", "Sum"):
        return Map(shift=values)
    if operator == "Mul":
        return Map(scale=values)
    if operator == "Sub":
        return Map(-np.ones(1), values) if comes_first else Map(shift=-values)
    if operator == "Div":
        require(not comes_first and values.all())
        return Map(scale=1 / values)
    require(operator in ("Max", "Min") and len(values) == 1 and not np.isnan(values[0]))
    return Map(low=values.item()) if operator == "Max" else Map(high=values.item())
