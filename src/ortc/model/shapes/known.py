"""What is known of a tensor before a run: its shape, its type, and sometimes its values."""

import math
import struct
from collections.abc import Sequence
from typing import Any, NamedTuple, TypeAlias

from ...types import ElementType
from ..proto import pb
from .free import apply, differ, is_fixed

# Either may hold a Free in place of a number. Values are flat.
Dims: TypeAlias = tuple[int, ...]
Values: TypeAlias = Sequence[Any]

# A rule meets unknown inputs, and whatever a damaged model holds in place of its attributes.
NO_ANSWER = ValueError, TypeError, LookupError, AttributeError, ArithmeticError, struct.error
MOST_VALUES = 64  # shapes, pads and scales are smaller; weights and pictures are never read
# The code for `struct`, and the field that holds the values if raw_data does not.
STORAGE: dict[int, tuple[str, str]] = {
    ElementType.FLOAT16: ("e", ""),
    ElementType.FLOAT32: ("f", "float_data"),
    ElementType.FLOAT64: ("d", "double_data"),
    ElementType.INT32: ("i", "int32_data"),
    ElementType.INT64: ("q", "int64_data"),
    ElementType.BOOL: ("?", "int32_data"),
}


class Misfit(ValueError):
    """A node's inputs do not fit it, so the runtime would refuse to run it."""


class Known(NamedTuple):
    """A tensor whose rank is known. `element` is UNDEFINED where that is not."""

    shape: Dims
    element: int = ElementType.UNDEFINED
    values: Values | None = None


def is_small(shape: Sequence[int]) -> bool:
    return is_fixed(*shape) and 0 <= math.prod(shape) <= MOST_VALUES


def stored(proto: pb.TensorProto) -> Known:
    """A constant. Its values are known if they are few, and lie in the message."""
    shape, values = tuple(proto.dims), None
    if proto.data_type in STORAGE and is_small(shape):
        (code, field), count = STORAGE[proto.data_type], math.prod(shape)
        if len(proto.raw_data) == count * struct.calcsize(code):
            values = struct.unpack(f"<{count}{code}", proto.raw_data)
        elif not proto.raw_data and len(typed := getattr(proto, field, ())) == count:
            values = tuple(typed)
    return Known(shape, proto.data_type, values)


def float32(value: float) -> float:
    """Rounded as the runtime's arithmetic rounds, which decides sizes such as 0.7 * 10."""
    return float(struct.unpack("<f", struct.pack("<f", value))[0])


def broadcast(*shapes: Dims) -> Dims:
    if all(shape == shapes[0] for shape in shapes):
        return shapes[0]
    rank, sides = max(map(len, shapes)), []
    for lengths in zip(*(padded(shape, rank) for shape in shapes), strict=True):
        longer = sorted(set(lengths) - {1}, key=hash) or [1]
        if differ(*longer):
            raise Misfit(f"the shapes {shapes} do not broadcast")
        # A free length beside a fixed one is the same, or 1.
        longer = [*filter(is_fixed, longer)] or longer
        sides.append(longer[0] if len(longer) == 1 else apply(max, *longer))
    return tuple(sides)


def padded(shape: Dims, rank: int) -> Dims:
    """With ones in front, as broadcasting sees it."""
    return (1,) * (rank - len(shape)) + shape


def with_axis(shape: Dims, axis: int, *sides: int) -> Dims:
    """With these sides in place of one axis."""
    return (*shape[:axis], *sides, *shape[axis + 1 :])
