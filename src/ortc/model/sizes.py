"""Sizes for the dimensions that a model's inputs leave free."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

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

_CHANNEL_COUNTS = 1, 3, 4


class Guess(NamedTuple):
    """What free dimensions become. The first of an input is its batch, and always becomes 1."""

    side: int = 256  # a picture's height and width: a network can halve this one eight times
    channels: int = 3
    length: int = 1  # any other dimension


class Guessed(NamedTuple):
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


def refuse_unknown_names(
    inputs: Iterable[ValueInfo], dimensions: Iterable[str], input_names: Iterable[str]
) -> None:
    """Raise InvalidArgument for a dimension or an input that the model does not have."""
    shapes = {value.name: shape_of(value.type) or () for value in inputs}
    named = sorted({size for shape in shapes.values() for size in shape if isinstance(size, str)})
    for what, given, known in (
        ("named dimension", dimensions, named),
        ("input", input_names, shapes),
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
    inputs: Iterable[ValueInfo], dimensions: Mapping[str, int], guess: Guess
) -> tuple[dict[str, tuple[int, ...]], list[Guessed]]:
    """A shape for each input of known rank, and the guesses that went into them."""
    sizes, shapes, guesses = dict(dimensions), {}, []
    # Pictures go first, so that a mask which shares their dimensions takes their size.
    for value in sorted(inputs, key=lambda value: not picture_axes(value.type)):
        if (declared := shape_of(value.type)) is None:
            continue
        sides = picture_axes(value.type)
        # Some exporters give every free dimension the same name, such as "None".
        placeholders = {declared[axis] for axis in sides if axis} & set(declared[:1])
        shape, unnamed_axes = [], []
        for axis, size in enumerate(declared):
            other = guess.channels if sides else guess.length
            guessed = guess.side if axis in sides else other if axis else 1
            if isinstance(size, int):
                shape.append(size)
            elif size is None or (size in placeholders and size not in dimensions):
                shape.append(guessed)
                unnamed_axes.append(axis)
            else:
                if size not in sizes:
                    guesses.append(Guessed(size, guessed, is_batch=axis == 0 and 0 not in sides))
                shape.append(sizes.setdefault(size, guessed))
        shapes[value.name] = tuple(shape)
        if unnamed_axes:
            guesses.append(Guessed(value.name, tuple(shape), is_batch=unnamed_axes == [0]))
    return shapes, guesses
