"""What is known of a tensor before a run: its shape, and sometimes its values."""

import math
import struct
from collections.abc import Callable, Sequence
from functools import cached_property
from typing import Any, TypeAlias

from ...types import ElementType
from ..proto import pb

Dims: TypeAlias = tuple[int, ...]
Values: TypeAlias = Sequence[Any]  # flat

_MOST_VALUES = 64  # shapes, pads and scales are smaller; weights and pictures are never read
# The code for `struct`, and the field that holds the values if raw_data does not.
_STORAGE: dict[int, tuple[str, str]] = {
    ElementType.FLOAT32: ("f", "float_data"),
    ElementType.FLOAT64: ("d", "double_data"),
    ElementType.INT32: ("i", "int32_data"),
    ElementType.INT64: ("q", "int64_data"),
    ElementType.BOOL: ("?", "int32_data"),
}


class Tensor:
    """`compute` gives the values. It is called only if a shape depends on them."""

    def __init__(self, shape: Sequence[int], compute: Callable[[], Values] | None = None) -> None:
        self.shape, self._compute = tuple(shape), compute

    @cached_property
    def values(self) -> Values:
        """Raises ValueError for a tensor that is large, or depends on the values of an input."""
        count = math.prod(self.shape)
        if self._compute and count <= _MOST_VALUES and len(values := self._compute()) == count:
            return values
        raise ValueError("the values are unknown")


def stored(proto: pb.TensorProto) -> Tensor:
    """A constant. Its values are known if they lie in the message."""

    def read() -> Values:
        code, field = _STORAGE[proto.data_type]
        if not proto.raw_data:
            return list(getattr(proto, field))
        if len(proto.raw_data) % struct.calcsize(code):
            raise ValueError("the tensor is damaged")
        return [value for (value,) in struct.iter_unpack(f"<{code}", proto.raw_data)]

    return Tensor(proto.dims, read)


def float32(value: float) -> float:
    """Rounded as the runtime's arithmetic rounds, which decides sizes such as 0.7 * 10."""
    return float(struct.unpack("f", struct.pack("f", value))[0])


def broadcast(*shapes: Dims) -> Dims:
    """Raises ValueError for shapes that do not fit each other."""
    rank, sides = max(map(len, shapes)), []
    for lengths in zip(*(padded(shape, rank) for shape in shapes), strict=True):
        if len(longer := set(lengths) - {1}) > 1:
            raise ValueError(f"the shapes {shapes} do not broadcast")
        sides.append(longer.pop() if longer else 1)
    return tuple(sides)


def padded(shape: Dims, rank: int) -> Dims:
    """With ones in front, as broadcasting sees it."""
    return (1,) * (rank - len(shape)) + shape
