"""Sizes for the dimensions that a model's inputs leave free."""

import ast
import math
import operator
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Any, NamedTuple

from ..errors import InvalidArgument, blaming
from ..types import (
    OptionalType,
    SequenceType,
    Shape,
    TensorType,
    ValueInfo,
    ValueType,
    format_shape,
)

USUAL_SIDES = 224, 256, 384, 512, 720, 48, 32  # of pictures, for models that take only some
_CHANNEL_COUNTS = 1, 3, 4
_LONGEST_FORMULA = 200
_ARITHMETIC: dict[object, Callable[..., Any]] = {
    ast.Add: operator.add,
    ast.Sub: operator.sub,
    ast.Mult: operator.mul,
    ast.Div: operator.truediv,
    ast.FloorDiv: operator.floordiv,
    "floor": math.floor,
    "ceiling": math.ceil,
}
# The runtime's own exporters give this sum a name.
_ALL_TOKENS = "past_sequence_length + sequence_length"
_SUMS = {"total_sequence_length": _ALL_TOKENS}


class FreeSizes(NamedTuple):
    """What free dimensions become. The first of an input is its batch."""

    batch: int = 1
    side: int = 256  # a picture's height and width: a network can halve this one eight times
    channels: int = 3
    length: int = 1  # any other dimension
    one_token: bool = True  # or else a decoder's "past + 1" stands for any number of new tokens


class GuessedSize(NamedTuple):
    """A named dimension with its size, or an input that has unnamed ones with its shape."""

    name: str
    value: int | tuple[int, ...]
    is_batch: bool

    def __str__(self) -> str:
        if isinstance(self.value, int):
            return f"the dimension {self.name!r} becomes {self.value}; `dimensions` sets it"
        return f"the shape of {self.name!r} becomes {format_shape(self.value)}; `shapes` sets it"


def shape_of(kind: ValueType) -> Shape:
    """The shape of a tensor, or of the tensors in a sequence or an optional."""
    if isinstance(kind, SequenceType | OptionalType):
        return shape_of(kind.item)
    return kind.shape if isinstance(kind, TensorType) else None


def fixed_shape(value: ValueInfo) -> tuple[int, ...] | None:
    """A tensor's shape, if none of it is free."""
    sizes = tuple(size for size in value.shape or () if isinstance(size, int))
    return sizes if isinstance(value.type, TensorType) and sizes == value.shape else None


def is_cache(name: str) -> bool:
    """Whether this input or output holds a decoder's keys or values of earlier tokens."""
    return name.startswith(("present", "past_key_values"))


def dimension_names(inputs: Iterable[ValueInfo]) -> set[str]:
    return {
        size for value in inputs for size in shape_of(value.type) or () if isinstance(size, str)
    }


def _worked_out(name: str, names: set[str], sizes: Mapping[str, int]) -> int | None:
    """The size of a dimension whose name is a formula of other dimensions, as "past + 1" is."""

    def evaluate(node: ast.expr) -> Any:
        match node:
            case ast.Constant(int(number)):
                return number
            case ast.Name(other) if other != name and other in names:
                return sizes.get(other, 0)
            case ast.BinOp(left, sign, right):
                return _ARITHMETIC[type(sign)](evaluate(left), evaluate(right))
            case ast.Call(ast.Name(function), [argument]):
                return _ARITHMETIC[function](evaluate(argument))
        raise ValueError

    with suppress(SyntaxError, ValueError, KeyError, ArithmeticError):
        formula = ast.parse(_SUMS.get(name, name)[:_LONGEST_FORMULA].strip(), mode="eval").body
        if not isinstance(formula, ast.Constant):
            return max(0, int(evaluate(formula)))
    return None


def refuse_unknown_names(
    inputs: Sequence[ValueInfo], dimensions: Iterable[str], input_names: Iterable[str]
) -> None:
    """Raise InvalidArgument for a dimension or an input that the model does not have."""
    for what, given, known in (
        ("named dimension", dimensions, sorted(dimension_names(inputs))),
        ("input", input_names, [value.name for value in inputs]),
    ):
        for name in given:
            if name not in known:
                listing = ", ".join(map(repr, known)) or "none"
                raise InvalidArgument(f"the model has no {what} {name!r}; it has {listing}")


def apply_sizes(
    inputs: Sequence[ValueInfo], dimensions: Mapping[str, int], shapes: Mapping[str, Sequence[int]]
) -> tuple[dict[str, ValueInfo], dict[str, int]]:
    """The inputs, by name and with these shapes, and the named dimensions that are now settled."""
    refuse_unknown_names(inputs, dimensions, shapes)
    declared, sizes = {value.name: value for value in inputs}, dict(dimensions)
    for name, shape in shapes.items():
        learn_sizes(declared[name], shape, sizes)
        with blaming(repr(name)):
            kind = _reshaped(declared[name].type, tuple(shape))
        declared[name] = replace(declared[name], type=kind)
    return declared, sizes


def learn_sizes(value: ValueInfo, shape: Sequence[int], sizes: dict[str, int]) -> None:
    """One input's shape sets its named dimensions in the other inputs too."""
    for dimension, size in zip(shape_of(value.type) or (), shape, strict=False):
        if isinstance(dimension, str):
            sizes.setdefault(dimension, size)


def sized(value: ValueInfo, sizes: Mapping[str, int]) -> ValueInfo:
    """With these sizes in place of a tensor's named dimensions."""
    if not (isinstance(value.type, TensorType) and value.shape):
        return value
    shape = tuple(sizes.get(size, size) if isinstance(size, str) else size for size in value.shape)
    return replace(value, type=replace(value.type, shape=shape))


def _reshaped(kind: ValueType, shape: tuple[int, ...]) -> ValueType:
    if isinstance(kind, SequenceType | OptionalType):
        return replace(kind, item=_reshaped(kind.item, shape))
    if not isinstance(kind, TensorType):
        raise InvalidArgument(f"a {kind} has no shape")
    if kind.shape is not None:
        pairs = zip(kind.shape, shape, strict=False)
        if len(kind.shape) != len(shape) or any(isinstance(a, int) and a != b for a, b in pairs):
            shown = map(format_shape, [kind.shape, shape])
            raise InvalidArgument("expected the shape {}, got {}".format(*shown))
    return replace(kind, shape=shape)


def picture_axes(kind: ValueType) -> tuple[int, ...]:
    """The axes of height and width if this looks like a picture of any size, and else none."""
    if not isinstance(kind, TensorType) or not str(kind.element).startswith(("float", "uint8")):
        return ()
    match [size if isinstance(size, int) else None for size in kind.shape or ()]:
        case [_, None, None, channels] if channels in _CHANNEL_COUNTS:
            return 1, 2
        case [_, channels, None, None] if channels in (*_CHANNEL_COUNTS, None):
            return 2, 3
        case [3, None, None]:
            return 1, 2
        case [None, None, 3]:
            return 0, 1
    return ()


def choose_shapes(
    inputs: Sequence[ValueInfo], dimensions: Mapping[str, int], guess: FreeSizes
) -> tuple[dict[str, tuple[int, ...]], list[GuessedSize]]:
    """A shape for each input of known rank, and the guesses that went into them."""
    sizes, chosen, guesses = dict(dimensions), {}, []
    names = dimension_names(inputs) | sizes.keys()
    ones = dict.fromkeys(names, 1)
    formulas = {n for n in names - sizes.keys() if _worked_out(n, names, ones) is not None}
    # Pictures go first, so that a mask which shares their dimensions takes their size.
    for value in sorted(inputs, key=lambda value: not picture_axes(value.type)):
        if (declared := shape_of(value.type)) is None:
            continue
        sides = picture_axes(value.type)
        # Some exporters give every free dimension the same name, such as "None".
        placeholders = {declared[axis] for axis in sides if axis} & set(declared[:1])
        shape: list[Any] = list(declared)
        unnamed_axes = []
        for axis, size in enumerate(declared):
            other = guess.channels if sides else guess.length
            guessed = guess.side if axis in sides else other if axis else guess.batch
            if size is None or (isinstance(size, str) and size in placeholders - dimensions.keys()):
                shape[axis] = guessed
                unnamed_axes.append(axis)
            elif isinstance(size, str) and size not in sizes and size not in formulas:
                sizes[size] = guessed
                guesses.append(GuessedSize(size, guessed, is_batch=axis == 0 and 0 not in sides))
        chosen[value.name] = shape, unnamed_axes
    sizes |= {name: _worked_out(name, names, sizes) or 0 for name in formulas}
    if not guess.one_token and (mask := "past_sequence_length + 1") in formulas:
        sizes[mask] = _worked_out(_ALL_TOKENS, names, sizes) or sizes[mask]
    shapes = {}
    for name, (shape, unnamed_axes) in chosen.items():
        shapes[name] = tuple(sizes.get(size, size) for size in shape)
        if unnamed_axes:
            guesses.append(GuessedSize(name, shapes[name], is_batch=unnamed_axes == [0]))
    return shapes, guesses
