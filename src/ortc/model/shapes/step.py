"""What a rule for an operator takes and gives."""

import math
import struct
from collections.abc import Callable, Iterable, Sequence
from itertools import product
from typing import Any, NamedTuple, TypeAlias, TypeVar

from ...types import ElementType
from ..nodes import Node, attribute
from ..proto import pb

T = TypeVar("T")

MOST_VALUES = 64  # enough for any shape, or list of pads
_STORAGE: dict[int, tuple[str, str]] = {
    ElementType.FLOAT32: ("f", "float_data"),
    ElementType.FLOAT64: ("d", "double_data"),
    ElementType.INT32: ("i", "int32_data"),
    ElementType.INT64: ("q", "int64_data"),
    ElementType.BOOL: ("?", "int32_data"),
}


class Tensor(NamedTuple):
    """`values` is flat. It is known only for small tensors that do not depend on inputs' values."""

    shape: Sequence[int]
    values: Sequence[Any] | None = None


class Step:
    """A node with its inputs. Asking for something that is not known raises LookupError."""

    def __init__(self, node: Node, inputs: Sequence[Tensor | None], opset: int) -> None:
        self.node, self.opset, self._inputs = node, opset, inputs

    def __getitem__(self, position: int) -> Tensor:
        if (tensor := self._inputs[position]) is None:
            raise LookupError
        return tensor

    def inputs(self) -> list[Tensor]:
        """All of them."""
        return [self[position] for position in range(len(self._inputs))]

    def has(self, position: int) -> bool:
        """Whether the node is given this optional input."""
        return position < len(self._inputs) and bool(self.node.input[position])

    def values(self, position: int) -> Sequence[Any]:
        """An input's values, flat."""
        if (values := self[position].values) is None:
            raise LookupError
        return values

    def get(self, name: str, default: Any = None, position: int | None = None) -> Any:
        """An attribute, or the values of the input that took its place in later opsets."""
        if position is not None and self.has(position):
            return self.values(position)
        return attribute(self.node, name, default)


# It gives the node's first output, or several. What it raises makes them unknown.
Rule: TypeAlias = Callable[[Step], Tensor | list[Tensor]]


def for_each(operators: str, rule: T) -> dict[str, T]:
    """Table entries for the names in `operators`, where "ms." stands for "com.microsoft."."""
    return dict.fromkeys(operators.replace("ms.", "com.microsoft.").split(), rule)


def stored(proto: pb.TensorProto) -> Tensor:
    """A constant, with its values if it is small and they lie in the message."""
    shape = tuple(proto.dims)
    count = math.prod(shape)
    if count > MOST_VALUES or proto.data_type not in _STORAGE:
        return Tensor(shape)
    code, field = _STORAGE[proto.data_type]
    if len(raw := proto.raw_data) == count * struct.calcsize(code):
        return Tensor(shape, struct.unpack(f"<{count}{code}", raw))
    values = list(getattr(proto, field))
    return Tensor(shape, values if len(values) == count else None)


def float32(value: float) -> float:
    """Rounded as the runtime's arithmetic rounds, which decides sizes such as 0.7 * 10."""
    return float(struct.unpack("f", struct.pack("f", value))[0])


def broadcast(shapes: Iterable[Sequence[int]]) -> Sequence[int]:
    """Raises ValueError for shapes that do not fit each other."""
    result, *others = shapes
    for shape in others:
        rank = max(len(result), len(shape))
        pairs = list(zip(padded(result, rank), padded(shape, rank), strict=True))
        if any(a != b and 1 not in (a, b) for a, b in pairs):
            raise ValueError
        result = [b if a == 1 else a for a, b in pairs]
    return result


def padded(shape: Sequence[int], rank: int) -> list[int]:
    """With ones in front, as broadcasting sees it."""
    return [1] * (rank - len(shape)) + list(shape)


def picked(
    tensor: Tensor, indices: Sequence[Sequence[int]], order: Sequence[int] | None = None
) -> Tensor:
    """The part of a tensor at these indices of each axis, with its axes in this order."""
    axes = range(len(indices)) if order is None else order
    shape = [len(indices[axis]) for axis in axes]
    if not tensor.values or not 0 < math.prod(shape) <= MOST_VALUES:
        return Tensor(shape, [] if 0 in shape else None)
    offsets = [[i * math.prod(tensor.shape[a + 1 :]) for i in indices[a]] for a in axes]
    return Tensor(shape, [tensor.values[sum(parts)] for parts in product(*offsets)])


def expanded(tensor: Tensor, shape: Sequence[int]) -> Tensor:
    """The tensor, broadcast to this shape."""
    if tensor.values is None or not 0 < math.prod(shape) <= MOST_VALUES:
        return Tensor(shape, [] if 0 in shape else None)
    own = padded(tensor.shape, len(shape))
    indices = [
        [0] * size if old == 1 else range(size) for old, size in zip(own, shape, strict=True)
    ]
    return picked(Tensor(own, tensor.values), indices)
