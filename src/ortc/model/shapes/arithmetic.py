"""Rules for operators that work value by value, or along an axis."""

import math
import operator
from collections.abc import Callable
from typing import Any

from ...types import ElementType
from .step import Rule, Step, Tensor, broadcast, expanded, float32, for_each


def _divide(a: float, b: float) -> float:
    """Integers round towards zero."""
    return a / b if isinstance(a, float) else abs(a) // abs(b) * (1 if a * b > 0 else -1)


# Models compute shapes with these, so their values are followed too.
_FUNCTIONS: dict[str, Callable[..., Any]] = {
    "Add": operator.add,
    "Sub": operator.sub,
    "Mul": operator.mul,
    "Div": _divide,
    "Neg": operator.neg,
    "Min": lambda *values: min(values),
    "Max": lambda *values: max(values),
    "Sqrt": math.sqrt,
    "Floor": lambda value: float(math.floor(value)),
    "Ceil": lambda value: float(math.ceil(value)),
    "Equal": operator.eq,
    "Less": operator.lt,
    "Greater": operator.gt,
    "Not": operator.not_,
    "Where": lambda condition, a, b: a if condition else b,
}


def _elementwise(step: Step) -> Tensor:
    inputs = step.inputs()
    shape = inputs[0].shape if step.opset < 7 else broadcast(tensor.shape for tensor in inputs)
    function = _FUNCTIONS.get(step.node.op_type)
    if step.node.op_type == "Mod" and not step.get("fmod"):
        function = operator.mod
    if not function or any(tensor.values is None for tensor in inputs):
        return Tensor(shape)
    columns = [expanded(tensor, shape).values or () for tensor in inputs]
    try:
        values = [float32(v) if isinstance(v, float) else v for v in map(function, *columns)]
    except (ArithmeticError, ValueError):
        return Tensor(shape)
    return Tensor(shape, values if values and max(map(abs, values)) <= 2**63 else None)


def _cast(step: Step) -> Tensor:
    (shape, values), target = step[0], step.get("to")
    casts: dict[int, Callable[[float], float]] = {
        ElementType.INT64: int,
        ElementType.INT32: int,
        ElementType.BOOL: bool,
        ElementType.FLOAT32: float32,
        ElementType.FLOAT64: float,
    }
    if values is None or target not in casts or not all(map(math.isfinite, values)):
        return Tensor(shape)
    return Tensor(shape, list(map(casts[target], values)))


def _reduce(step: Step) -> Tensor:
    shape, values = step[0]
    axes = [step.get("axis", 0)] if step.node.op_type.startswith("Arg") else step.get("axes", [], 1)
    if not axes and step.get("noop_with_empty_axes"):
        return Tensor(shape)
    axes = {axis % len(shape) for axis in axes or range(len(shape))}
    if step.get("keepdims", 1):
        reduced = [1 if axis in axes else size for axis, size in enumerate(shape)]
    else:
        reduced = [size for axis, size in enumerate(shape) if axis not in axes]
    is_product = step.node.op_type == "ReduceProd" and math.prod(reduced) == 1
    return Tensor(reduced, [math.prod(values)] if values and is_product else None)


def _top_k(step: Step) -> list[Tensor]:
    shape = list(step[0].shape)
    shape[step.get("axis", -1)] = step.values(1)[0] if step.has(1) else step.get("k")
    return [Tensor(shape)] * 2


def _skip_normalization(step: Step) -> list[Tensor]:
    """The result, its mean, its inverse deviation, and the sum before normalization."""
    whole, statistic = Tensor(step[0].shape), Tensor([*step[0].shape[:-1], 1])
    return [whole, statistic, statistic, whole]


_KEEP_SHAPE = """
    Abs Acos Acosh Affine Asin Asinh Atan Atanh BatchNormalization Bernoulli BitwiseNot CastLike
    Celu Clip Cos Cosh CumSum DequantizeLinear Elu Erf Exp Expm1 EyeLike Gelu GroupNormalization
    HardSigmoid HardSwish Hardmax ImageScaler InstanceNormalization IsInf IsNaN LRN
    LayerNormalization LeakyRelu Log Log1p LogSoftmax LpNormalization MeanVarianceNormalization
    Mish PRelu QuantizeLinear RMSNormalization RandomNormalLike RandomUniformLike Reciprocal Relu
    ReverseSequence RotaryEmbedding Round Scatter ScatterElements ScatterND Selu Shrink Sigmoid Sign
    SimplifiedLayerNormalization Sin Sinh Softmax Softplus Softsign Swish Tan Tanh ThresholdedRelu
    Trilu ms.BiasGelu ms.DequantizeLinear ms.FastGelu ms.Gelu ms.GroupNorm ms.QLinearLeakyRelu
    ms.QLinearSigmoid ms.QLinearSoftmax ms.QuantizeLinear ms.QuickGelu ms.RotaryEmbedding
"""
_BROADCAST = """
    And BitShift BitwiseAnd BitwiseOr BitwiseXor GreaterOrEqual LessOrEqual Mean Mod Or Pow Sum Xor
"""
_REDUCE = """
    ArgMax ArgMin ReduceL1 ReduceL2 ReduceLogSum ReduceLogSumExp ReduceMax ReduceMean ReduceMin
    ReduceProd ReduceSum ReduceSumSquare
"""

RULES: dict[str, Rule] = {
    **for_each(_KEEP_SHAPE, lambda step: Tensor(step[0].shape)),
    **for_each(_BROADCAST + " ".join(_FUNCTIONS), _elementwise),
    **for_each(_REDUCE, _reduce),
    **for_each(
        "ms.SkipLayerNormalization ms.SkipSimplifiedLayerNormalization", _skip_normalization
    ),
    **for_each(
        "ms.QLinearAdd ms.QLinearMul",
        lambda step: Tensor(broadcast([step[0].shape, step[3].shape])),
    ),
    "Cast": _cast,
    "Dropout": lambda step: [Tensor(step[0].shape)] * 2,
    "DynamicQuantizeLinear": lambda step: [Tensor(step[0].shape), Tensor([]), Tensor([])],
    "TopK": _top_k,
}
