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


class Value:
    """A tensor of numbers in a device's memory, which sessions read and write in place.

    `Value(array)` copies a NumPy array, buffer or DLPack object to `device`, which is "cpu" (the
    default), "cuda" or a plugin such as "webgpu". Raises EPFail if there is no such device.

    A CUDA tensor of another library is not copied, unless `device` is "cpu": the Value shares its
    memory. So does `from_dlpack(value)`, on the CPU and on CUDA, and `np.asarray` on the CPU.
    """

    tensor: Tensor

    def __init__(self, array: Any, device: str | None = None, device_id: int | None = None) -> None:
        environment()
        lent = None if isinstance(array, Value) else Tensor.on_cuda(array)
        if not lent:
            given = array if isinstance(array, Value) else as_array(array)
            room = Value.empty(given.shape, given.dtype, device or "cpu", device_id or 0)
            room.copy_from(given)
            self.tensor = room.tensor
            return
        wanted = Device.named(device or "cuda", lent.device.id if device_id is None else device_id)
        if wanted != lent.device and not wanted.is_host:
            raise InvalidArgument(f"this tensor is on {lent.device}, not on {wanted}: move it")
        self.tensor = lent.copy(wanted) if wanted.is_host else lent

    @classmethod
    def holding(cls, tensor: Tensor) -> "Value":
        """For ortc's own modules, to which `tensor` is the inside of a Value."""
        value = cls.__new__(cls)
        value.tensor = tensor
        return value

    @classmethod
    def empty(
        cls, shape: Sequence[int], dtype: DTypeLike, device: str = "cpu", device_id: int = 0
    ) -> "Value":
        """A Value whose contents are whatever its memory held, for use as an output."""
        environment()
        element, sizes = storage.numeric_element(np.dtype(dtype)), map(operator.index, shape)
        return cls.holding(Tensor.empty(element, tuple(sizes), Device.named(device, device_id)))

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
            tensor = Tensor(_run.own_value(at), at, tensor.element, tensor.shape, tensor.device)
        return cls.holding(tensor)

    @property
    def shape(self) -> tuple[int, ...]:
        """The size along each axis."""
        return self.tensor.shape

    @property
    def dtype(self) -> np.dtype[Any]:
        """The type of the elements, as NumPy names it."""
        return storage.dtype_of(self.tensor.element)

    @property
    def device(self) -> str:
        """The name of the provider whose memory holds it."""
        return self.tensor.device.provider.name

    @property
    def device_id(self) -> int:
        """Which of that provider's devices holds it."""
        return self.tensor.device.id

    @property
    def handle(self) -> OrtValue:
        """The `OrtValue*`, for `ortc.raw`. Do not release it: it keeps the memory alive itself."""
        return self.tensor.handle

    def copy_from(self, array: Any) -> None:
        """Overwrite the tensor. Raises InvalidArgument unless the type and shape are the same."""
        source = array.tensor if isinstance(array, Value) else Tensor.on_cuda(array)
        if source:
            source.check_fits(self.tensor.type)
        self.tensor.fill(source or to_array(array, self.tensor.type))

    def numpy(self) -> np.ndarray:
        """A copy on the host."""
        return self.__array__(copy=True)

    def __array__(self, dtype: DTypeLike | None = None, copy: bool | None = None) -> np.ndarray:
        if self.tensor.device.is_host:
            return np.array(self.tensor.to_host(), dtype, copy=copy)
        if copy is False:
            raise InvalidArgument(f"this Value is on {self.device}, so an array needs a copy")
        return np.asarray(self.tensor.to_host(), dtype)

    def __dlpack__(self, **options: Any) -> Any:
        return self.tensor.to_dlpack(**options)

    def __dlpack_device__(self) -> tuple[int, int]:
        return self.tensor.dlpack_device

    def __reduce__(self) -> NoReturn:
        raise TypeError("a Value does not pickle or copy: use its .numpy()")

    def __repr__(self) -> str:
        return f"<ortc.Value {self.tensor.type} on {self.device}>"
