"""Element types, and descriptions of a model's inputs and outputs."""

from __future__ import annotations

from dataclasses import dataclass, field
from enum import IntEnum
from typing import TYPE_CHECKING, Any, Self, TypeAlias

if TYPE_CHECKING:
    import numpy as np

Shape: TypeAlias = tuple[int | str | None, ...] | None

_NAMES_BY_BITS = {
    2: "INT2 UINT2",
    4: "INT4 UINT4 FLOAT4_E2M1FN",
    6: "FLOAT6_E2M3FN FLOAT6_E3M2FN",
    8: "BOOL INT8 UINT8 FLOAT8_E4M3FN FLOAT8_E4M3FNUZ FLOAT8_E5M2 FLOAT8_E5M2FNUZ FLOAT8_E8M0FNU",
    16: "INT16 UINT16 FLOAT16 BFLOAT16",
    32: "INT32 UINT32 FLOAT32",
    64: "INT64 UINT64 FLOAT64 COMPLEX64",
    128: "COMPLEX128",
}
_BITS = {name: bits for bits, names in _NAMES_BY_BITS.items() for name in names.split()}


class ElementType(IntEnum):
    """A tensor's element type, by ONNX's number and NumPy's (or ml_dtypes') name."""

    UNDEFINED = 0
    FLOAT32 = 1
    UINT8 = 2
    INT8 = 3
    UINT16 = 4
    INT16 = 5
    INT32 = 6
    INT64 = 7
    STRING = 8
    BOOL = 9
    FLOAT16 = 10
    FLOAT64 = 11
    UINT32 = 12
    UINT64 = 13
    COMPLEX64 = 14
    COMPLEX128 = 15
    BFLOAT16 = 16
    FLOAT8_E4M3FN = 17
    FLOAT8_E4M3FNUZ = 18
    FLOAT8_E5M2 = 19
    FLOAT8_E5M2FNUZ = 20
    UINT4 = 21
    INT4 = 22
    FLOAT4_E2M1FN = 23
    FLOAT8_E8M0FNU = 24
    UINT2 = 25
    INT2 = 26
    FLOAT6_E2M3FN = 27
    FLOAT6_E3M2FN = 28

    @classmethod
    def _missing_(cls, value: object) -> Self | None:
        if not isinstance(value, int):
            return None
        member = int.__new__(cls, value)
        member._name_, member._value_ = f"UNKNOWN_TYPE_{value}", value
        return member

    def __str__(self) -> str:
        return self.name.lower()

    def __format__(self, spec: str) -> str:
        return format(str(self), spec)

    @property
    def bits(self) -> int:
        """The stored width; 0 for strings and unknown types."""
        return _BITS.get(self.name, 0)

    @property
    def dtype(self) -> np.dtype[Any] | None:
        """Strings are objects. None for unknown types."""
        import numpy as np

        if self is ElementType.STRING:
            return np.dtype(object)
        if not self.bits:
            return None
        if self < ElementType.BFLOAT16:
            return np.dtype(str(self))
        import ml_dtypes  # takes most of a second

        scalar: type[np.generic] = getattr(ml_dtypes, str(self))
        return np.dtype(scalar)


def format_shape(shape: Shape) -> str:
    if shape is None:
        return "[...]"
    return "[" + ", ".join("?" if size is None else str(size) for size in shape) + "]"


@dataclass(frozen=True)
class TensorType:
    """A dimension is a size, a name, or None if unknown. The shape is None if the rank is."""

    element: ElementType
    shape: Shape

    def __str__(self) -> str:
        return f"{self.element}{format_shape(self.shape)}"


@dataclass(frozen=True)
class SparseTensorType:
    """A tensor that stores only its non-zero elements. The shape is that of the dense one."""

    element: ElementType
    shape: Shape

    def __str__(self) -> str:
        return f"sparse {self.element}{format_shape(self.shape)}"


@dataclass(frozen=True)
class SequenceType:
    """A list of values of the type `item`."""

    item: ValueType

    def __str__(self) -> str:
        return f"sequence<{self.item}>"


@dataclass(frozen=True)
class MapType:
    """A dict from keys of the type `key` to values of the type `value`."""

    key: ElementType
    value: ValueType

    def __str__(self) -> str:
        return f"map<{self.key}, {self.value}>"


@dataclass(frozen=True)
class OptionalType:
    """A value of the type `item`, or None."""

    item: ValueType

    def __str__(self) -> str:
        return f"optional<{self.item}>"


# None stands for a type that is opaque or not declared.
ValueType: TypeAlias = TensorType | SparseTensorType | SequenceType | MapType | OptionalType | None


@dataclass(frozen=True)
class ValueInfo:
    """An input or output. `dtype` and `shape` are None unless it is a tensor.

    `denotation` says what the value is, as "IMAGE" does. `dimension_denotations` does so for each
    axis, as "DATA_CHANNEL" does, and is empty if the model marks none.
    """

    name: str
    type: ValueType
    description: str = ""
    denotation: str = ""
    dimension_denotations: tuple[str, ...] = field(default=(), compare=False)

    @property
    def dtype(self) -> np.dtype[Any] | None:
        """NumPy's name for the element type."""
        tensor = self.type
        return tensor.element.dtype if isinstance(tensor, TensorType | SparseTensorType) else None

    @property
    def shape(self) -> Shape:
        """For each axis a size, a name, or None if it is unknown."""
        return self.type.shape if isinstance(self.type, TensorType | SparseTensorType) else None

    def __str__(self) -> str:
        return f"{self.name}: {self.type}"
