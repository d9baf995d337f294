"""Value: a tensor that stays on a device between runs."""

import operator
from collections.abc import Sequence
from typing import Any, NoReturn

import numpy as np
from numpy.typing import DTypeLike

from ... import _run
from ...errors import InvalidArgument
from ...model import storage
from ...raw import OrtValue, ffi
from ..pointers import address
from ..process.environment import environment
from .arrays import as_array, to_array
from .device import Device
from .tensor import Tensor

_DLPACK_CPU = 1


class Value:
    """A tensor of numbers in a device's memory, which sessions read and write in place.

    `Value(array)` copies a NumPy array, buffer or DLPack object to `device`, which is "cpu",
    "cuda" or a plugin such as "webgpu". On the CPU, `np.asarray(value)` and
    `np.from_dlpack(value)` share the Value's memory. Raises EPFail if there is no such device.
    """

    def __init__(self, array: Any, device: str = "cpu", device_id: int = 0) -> None:
        array = as_array(array)
        self._tensor = _allocate(array.shape, array.dtype, device, device_id)
        self.copy_from(array)

    @classmethod
    def empty(
        cls, shape: Sequence[int], dtype: DTypeLike, device: str = "cpu", device_id: int = 0
    ) -> "Value":
        """A Value whose contents are whatever its memory held, for use as an output."""
        return value_of(_allocate(shape, dtype, device, device_id))

    @classmethod
    def zeros(
        cls, shape: Sequence[int], dtype: DTypeLike, device: str = "cpu", device_id: int = 0
    ) -> "Value":
        """A Value that is filled with zeros."""
        return cls(np.zeros(shape, dtype), device, device_id)

    @classmethod
    def from_handle(cls, pointer: OrtValue) -> "Value":
        """A Value for an `OrtValue*` from `ortc.raw`, without a copy.

        The Value takes a bare pointer over, and releases it in the end. A pointer that already
        has an owner, as from `raw.own` or `Value.handle`, is only kept alive. Raises
        InvalidArgument unless it is a tensor of numbers, with 8 bits or more each.
        """
        if not isinstance(pointer, OrtValue):
            raise TypeError(f"expected an OrtValue*, got {pointer!r}")
        environment()
        if not pointer or not (tensor := Tensor.borrowing(pointer)):
            raise InvalidArgument("a Value holds a tensor of numbers, with 8 bits or more each")
        if type(pointer) is type(ffi.NULL):  # cffi gives a pointer with an owner another type
            at = address(pointer)
            tensor = Tensor.owned_by(_run.own_value(at), at, *tensor[2:])
        return value_of(tensor)

    @property
    def shape(self) -> tuple[int, ...]:
        """The size along each axis."""
        return self._tensor.shape

    @property
    def dtype(self) -> np.dtype[Any]:
        """The type of the elements, as NumPy names it."""
        return storage.dtype_of(self._tensor.element)

    @property
    def device(self) -> str:
        """The name of the provider whose memory holds it."""
        return self._tensor.device.provider.name

    @property
    def device_id(self) -> int:
        """Which of that provider's devices holds it."""
        return self._tensor.device.id

    @property
    def handle(self) -> OrtValue:
        """The `OrtValue*`, for `ortc.raw`. Do not release it: it keeps the memory alive itself."""
        return self._tensor.handle

    def copy_from(self, array: Any) -> None:
        """Overwrite the tensor. Raises InvalidArgument unless the type and shape are the same."""
        self._tensor.fill(to_array(array, self._tensor.type))

    def numpy(self) -> np.ndarray:
        """A copy on the host."""
        return self.__array__(copy=True)

    def __array__(self, dtype: DTypeLike | None = None, copy: bool | None = None) -> np.ndarray:
        if self._tensor.device.is_host:
            return np.array(self._tensor.to_host(), dtype, copy=copy)
        if copy is False:
            raise InvalidArgument(f"this Value is on {self.device}, so an array needs a copy")
        return np.asarray(self._tensor.to_host(), dtype)

    def __dlpack__(self, **options: Any) -> Any:
        self.__dlpack_device__()
        return self._tensor.to_host().__dlpack__(**options)

    def __dlpack_device__(self) -> tuple[int, int]:
        if not self._tensor.device.is_host:
            raise BufferError(f"DLPack shares only a Value on the CPU, not on {self.device}")
        return _DLPACK_CPU, 0

    def __reduce__(self) -> NoReturn:
        raise TypeError("a Value does not pickle or copy: use its .numpy()")

    def __repr__(self) -> str:
        return f"<ortc.Value {self._tensor.type} on {self.device}>"


def _allocate(shape: Sequence[int], dtype: DTypeLike, device: str, device_id: int) -> Tensor:
    environment()
    element = storage.numeric_element(np.dtype(dtype))
    return Tensor.empty(element, tuple(map(operator.index, shape)), Device.named(device, device_id))


def tensor_of(value: Value) -> Tensor:
    """The inner interface of a Value, for ortc's own modules."""
    return value._tensor  # noqa: SLF001


def value_of(tensor: Tensor) -> Value:
    value = Value.__new__(Value)
    value._tensor = tensor  # noqa: SLF001
    return value
