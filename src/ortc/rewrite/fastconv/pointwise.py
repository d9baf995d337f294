"""Reading the operators that work on single values: activations and arithmetic."""

import math
from collections.abc import Callable
from functools import reduce

import numpy as np
from numpy.typing import ArrayLike

from ...model.nodes import Node, operator_of
from ...model.shapes import Step
from ...model.shapes.free import is_fixed
from ...types import ElementType
from .forms import NCHW, Held, Roles
from .limits import Unsupported, require
from .pictures import Applied, Delegated, Extent, Picture, selected
from .reader import Reader, extent_of, reads

_LARGEST = float(np.finfo(np.float32).max)
_LEAST_EPSILON = 1e-30  # a sum with it is 0, or at least its last bit
_JUMPS = "Cast Ceil Equal Floor Greater GreaterOrEqual Less LessOrEqual Round".split()
_NEUTRAL = {"add": 0, "multiply": 1, "at_least": -math.inf, "at_most": math.inf}
_OPCODES = {
    "Add": "add",
    "Sum": "add",
    "Sub": "subtract",
    "Mul": "multiply",
    "Div": "divide",
    "Max": "at_least",
    "Min": "at_most",
}


def with_constant(x: Picture, opcode: str, constant: ArrayLike) -> Picture:
    values = np.asarray(constant, float).ravel()
    if len(values) > 1 and x.channels == 1:
        x = selected(x, [0] * len(values))
    low, high = (values.min(), values.max()) if len(values) > 1 else (values.item(),) * 2
    if low == high == _NEUTRAL.get(opcode):
        return x
    require(low >= -_LARGEST and high <= _LARGEST and len(values) in (1, x.channels))
    return Applied(opcode, [x], values[:1] if low == high else values)


def affine(x: Picture, scale: ArrayLike, shift: ArrayLike = 0) -> Picture:
    return with_constant(with_constant(x, "multiply", scale), "add", shift)


def combined(opcode: str, a: Picture, b: Picture, extent: Extent | None = None) -> Picture:
    """`extent` is the result's, for where the pictures' own don't tell it."""
    require(1 in (a.channels, b.channels) or a.channels == b.channels)
    batch, height, width = (
        own if other in (1, own) else other if own == 1 else given
        for own, other, given in zip(a.extent, b.extent, extent or a.extent, strict=True)
    )
    return Applied(opcode, [a, b], extent=(batch, height, width))


def _clipped(x: Picture, low: float, high: float) -> Picture:
    return with_constant(with_constant(x, "at_least", low), "at_most", high)


def _hard_sigmoid(x: Picture, alpha: float, beta: float) -> Picture:
    return _clipped(affine(x, alpha, beta), 0, 1)


def _gelu(x: Picture, step: Step) -> Picture:
    if step.setting("approximate", "none") == "none":
        curve = Applied("erf", [affine(x, 0.5**0.5)])
    else:
        factor = affine(combined("multiply", x, x), 0.044715, 1)
        curve = Applied("tanh", [affine(combined("multiply", factor, x), (2 / math.pi) ** 0.5)])
    return combined("multiply", affine(curve, 0.5, 0.5), x)


def _unary(operator: str, attributes: str, build: Callable[[Picture, Step], Picture]) -> None:
    @reads(operator, attributes)
    def read(reader: Reader, step: Step) -> Held:
        roles = reader.roles(step)
        return Held.of(build(reader.picture(step, 0, roles), step), roles)


_unary("Identity", "", lambda x, _: x)
_unary("Relu", "", lambda x, _: with_constant(x, "at_least", 0))
_unary("LeakyRelu", "alpha", lambda x, step: with_constant(x, "leak", step.setting("alpha", 0.01)))
_unary("Abs", "", lambda x, _: with_constant(x, "leak", -1))
_unary("Neg", "", lambda x, _: affine(x, -1))
_unary("Reciprocal", "", lambda x, _: with_constant(x, "divide_into", 1))
_unary("Sqrt Tanh Sigmoid Erf", "", lambda x, step: Applied(step.operator.lower(), [x]))
_unary("HardSwish", "", lambda x, _: combined("multiply", _hard_sigmoid(x, 1 / 6, 0.5), x))
_unary("Gelu", "approximate", _gelu)
_unary(
    "HardSigmoid",
    "alpha beta",
    lambda x, step: _hard_sigmoid(x, step.setting("alpha", 0.2), step.setting("beta", 0.5)),
)
_unary(
    "Affine",
    "alpha beta",
    lambda x, step: affine(x, step.setting("alpha", 1.0), step.setting("beta", 0.0)),
)
_unary(
    "Celu Elu Exp Log Mish Selu Softplus Softsign",
    "alpha gamma",
    lambda x, step: Delegated(x, Node(op_type=step.operator, attribute=step.node.attribute)),
)


@reads("Dropout", "ratio seed")
def _dropout(reader: Reader, step: Step) -> Held:
    require(not step.has(2) and step.opset >= 7)  # or it may be training
    return reader.held[step.node.input[0]]


@reads("Cast", "to saturate")
def _cast(reader: Reader, step: Step) -> Held:
    """A model in float16 may go to float32 and back around any node."""
    element = step.setting("to")
    require(element == ElementType.FLOAT32 or (element == ElementType.FLOAT16 and reader.is_half))
    return reader.held[step.node.input[0]]


@reads("Clip", "min max")
def _clip(reader: Reader, step: Step) -> Held:
    limits = [step.setting("min", -_LARGEST), step.setting("max", _LARGEST)]
    for index in filter(step.has, (1, 2)):
        limits[index - 1] = np.asarray(reader.constant(step, index), float).item()
    roles = reader.roles(step)
    return Held.of(_clipped(reader.picture(step, 0, roles), *limits), roles)


@reads("ImageScaler", "scale bias")
def _image_scaler(reader: Reader, step: Step) -> Held:
    x = reader.picture(step, 0, NCHW, len(shift := step.setting("bias")))
    return Held.of(affine(x, step.setting("scale", 1.0), shift), NCHW)


def _per_channel(reader: Reader, step: Step, index: int, roles: Roles) -> np.ndarray | None:
    """A constant that broadcasts along all other axes."""
    if step.node.input[index] in reader.held or (values := reader.constant(step, index)) is None:
        return None
    lengths = zip(values.shape[::-1], roles[::-1], strict=False)
    return values.ravel() if all(length == 1 or role == "C" for length, role in lengths) else None


def _operand(reader: Reader, step: Step, index: int, roles: Roles) -> Picture:
    """An Expand to the shape of the other operand is left to broadcasting."""
    name = step.node.input[index]
    if step.inputs == [step.outputs[0]] * 2 and step.node.input[1 - index] in reader.held:
        name = reader.origin(name, "Expand")
    return reader.picture_of(name, reader.inference.tensors[name].shape, roles)


@reads("PRelu Pow")
def _with_parameter(reader: Reader, step: Step) -> Held:
    require(step.opset >= 7)  # before, they broadcast by other rules
    roles = reader.roles(step)
    x, values = reader.picture(step, 0, roles), _per_channel(reader, step, 1, roles)
    if step.operator == "PRelu":
        return Held.of(with_constant(x, "leak", np.asarray(values, float)), roles)
    require(is_fixed(*step.values(1)))
    match step.values(1):
        case [0.5]:
            return Held.of(Applied("sqrt", [x]), roles)
        case [1 | 2 | 3 as power]:
            factors = [x] * int(power)
            return Held.of(reduce(lambda a, b: combined("multiply", a, b), factors), roles)
    raise Unsupported


@reads(" ".join(_OPCODES))
def _arithmetic(reader: Reader, step: Step) -> Held:
    opcode, roles = _OPCODES[step.operator], reader.roles(step)
    require(len(step.tensors) == 2 or opcode in ("add", "at_least", "at_most"))
    for index in range(2) if len(step.tensors) == 2 else ():
        if (values := _per_channel(reader, step, index, roles)) is not None:
            x = reader.picture(step, 1 - index, roles)
            if opcode == "divide" and index == 1 and not _is_compared(reader, step):
                require(values.all())
                opcode, values = "multiply", 1 / values
            return Held.of(_beside_constant(x, opcode, values, is_first=index == 0), roles)
    extent = extent_of(step.outputs[0], roles)
    operands = [_operand(reader, step, index, roles) for index in range(len(step.tensors))]
    by_pixel = [operand.is_pixel for operand in operands] == [False, True]
    may_invert = opcode == "divide" and by_pixel and _is_never_denormal(operands[1])
    if may_invert and not _is_compared(reader, step):
        opcode, operands[1] = "multiply", with_constant(operands[1], "divide_into", 1)
    return Held.of(reduce(lambda a, b: combined(opcode, a, b, extent), operands), roles)


def _is_never_denormal(x: Picture) -> bool:
    """A denormal's reciprocal overflows. What a normalisation divides by is never one."""
    if not isinstance(x, Applied):
        return False
    if x.constant is not None and x.opcode in ("add", "at_least"):
        return bool(x.constant.min() >= _LEAST_EPSILON)
    return x.opcode == "sqrt"


def _is_compared(reader: Reader, step: Step) -> bool:
    """Then a division stays one, since 41 * (1 / 41) is not 1. A product would be faster."""
    return any(operator_of(user) in _JUMPS for user in reader.graph.users(step.node.output[0]))


def _beside_constant(x: Picture, opcode: str, values: np.ndarray, is_first: bool) -> Picture:
    if opcode == "subtract":
        return affine(x, -1, values) if is_first else affine(x, 1, -values)
    if opcode == "divide" and is_first:
        return with_constant(x, "divide_into", values)
    return with_constant(x, opcode, values)
