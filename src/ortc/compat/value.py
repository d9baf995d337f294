"""OrtValue: any value that a model takes or gives, left in the runtime's own form."""

import math
from collections.abc import Sequence
from functools import cached_property
from types import SimpleNamespace
from typing import Any, Self

import numpy as np
from numpy.typing import DTypeLike

from .. import raw
from ..errors import InvalidArgument
from ..model import storage
from ..raw import api, ffi, lib, out, own
from ..runtime.pointers import address, keeping_alive
from ..runtime.process.turns import DroppedInTurn
from ..runtime.values import convert, elements
from ..runtime.values.arrays import as_array
from ..runtime.values.device import Device
from ..runtime.values.value import Value
from ..types import ElementType, TensorType, ValueType
from .lacking import Partial
from .memory import device_name, memory_of
from .metadata import type_name
from .sparse import SparseTensor


class OrtValue(Partial):
    """A tensor on some device, a sequence, a map or a sparse tensor. Its class methods make one."""

    # A decoder makes a hundred of these for each token, so the runtime is asked only on demand.
    def __init__(self, handle: raw.OrtValue, device: str = "cpu", declared: ValueType = None):
        self.handle = handle
        self.is_writable = True
        self._device = device
        self._declared = declared

    @classmethod
    def _sharing(cls, array: np.ndarray, handle: raw.OrtValue) -> Self:
        value = cls(handle)
        value.is_writable = array.flags.writeable
        return value

    @classmethod
    def ortvalue_from_numpy(
        cls,
        numpy_obj: object,
        /,
        device_type: str = "cpu",
        device_id: int = 0,
        vendor_id: int = -1,
    ) -> Self:
        """On the CPU it shares a contiguous array's memory. Raises EPFail for a missing device."""
        device, array = device_name(device_type, vendor_id), _contiguous(numpy_obj)
        if device != "cpu":
            return cls(Value(array, device, device_id).handle, device)
        return cls._sharing(array, convert.wrap(array, element_of(array.dtype)))

    @classmethod
    def ortvalue_from_numpy_with_onnx_type(
        cls, data: np.ndarray, /, onnx_element_type: int
    ) -> Self:
        """Read an array's bits as another type, such as uint16 as bfloat16, without a copy."""
        array, element = _contiguous(data), ElementType(onnx_element_type)
        if array.dtype.hasobject or array.itemsize != math.ceil(element.bits / 8):
            raise InvalidArgument(f"an array of {array.dtype} cannot hold {element}")
        tensor = value_at(array.ctypes.data, "cpu", 0, element, array.shape)
        return cls._sharing(array, keeping_alive(tensor.handle, array))

    @classmethod
    def ortvalue_from_shape_and_type(
        cls,
        shape: Sequence[int],
        element_type: int | DTypeLike,
        device_type: str = "cpu",
        device_id: int = 0,
        vendor_id: int = -1,
    ) -> Self:
        """A tensor whose contents are whatever its memory held, for use as an output."""
        device = device_name(device_type, vendor_id)
        dtype = storage.dtype_of(element_of(element_type))
        return cls(Value.empty(shape, dtype, device, device_id).handle, device)

    @classmethod
    def ort_value_from_sparse_tensor(cls, sparse_tensor: SparseTensor) -> Self:
        """The sparse tensor, in the form that a session takes."""
        return cls(sparse_tensor.handle)

    @classmethod
    def from_dlpack(cls, data: Any, /) -> Self:
        """Share the memory of a DLPack object or capsule. Raises InvalidArgument off the CPU."""
        if hasattr(data, "__dlpack__"):
            return cls.ortvalue_from_numpy(data)
        value = cls.ortvalue_from_numpy(SimpleNamespace(__dlpack__=lambda **_: data))
        value.is_writable = True  # a plain capsule always is, though NumPy marks it read-only
        return value

    @cached_property
    def _kind(self) -> int:
        has_value = out(api.HasValue, self.handle)
        return out(api.GetValueType, self.handle) if has_value else lib.ONNX_TYPE_UNKNOWN

    @cached_property
    def _layout(self) -> tuple[ElementType, tuple[int, ...]]:
        if not (self.is_tensor() or self.is_sparse_tensor()):
            raise InvalidArgument("this OrtValue holds no tensor")
        return convert.layout(self.handle)

    def _holds_numbers(self) -> bool:
        """Whether it is a tensor that NumPy stores as the runtime does."""
        return self.is_tensor() and storage.is_plain(self._layout[0])

    @cached_property
    def _view(self) -> np.ndarray | None:
        if self._device != "cpu" or not self._holds_numbers():
            return None
        view = convert.view(self.handle, *self._layout)
        view.flags.writeable = self.is_writable
        return view

    def has_value(self) -> bool:
        """False for an optional value that is None, and for an output before its run."""
        return self._kind != lib.ONNX_TYPE_UNKNOWN

    def is_tensor(self) -> bool:
        """Whether it is a dense tensor."""
        return self._kind == lib.ONNX_TYPE_TENSOR

    def is_sparse_tensor(self) -> bool:
        """Whether it is a sparse tensor."""
        return self._kind == lib.ONNX_TYPE_SPARSETENSOR

    def is_tensor_sequence(self) -> bool:
        """Whether it is a sequence."""
        return self._kind == lib.ONNX_TYPE_SEQUENCE

    def as_sparse_tensor(self) -> SparseTensor:
        """The sparse tensor that it holds. Raises InvalidArgument if it holds something else."""
        if not self.is_sparse_tensor():
            raise InvalidArgument(f"this OrtValue is {self.data_type()}, not a sparse tensor")
        return SparseTensor(self.handle)

    def shape(self) -> list[int]:
        """A tensor's size along each axis."""
        return list(self._layout[1])

    def element_type(self) -> int:
        """ONNX's number for a tensor's type."""
        return int(self._layout[0])

    def data_type(self) -> str:
        """Its type as ONNX spells it, such as "tensor(float)"."""
        if self.is_sparse_tensor():
            return self.as_sparse_tensor().data_type()
        return type_name(TensorType(*self._layout) if self.is_tensor() else self._declared)

    def tensor_size_in_bytes(self) -> int:
        """How much memory a tensor's numbers take."""
        return storage.stored_size(*self._layout)

    def data_ptr(self) -> int:
        """The address of a tensor's first element, on its device."""
        is_empty = 0 in self.shape()
        return 0 if is_empty else address(out(api.GetTensorMutableData, self.handle))

    def device_name(self) -> str:
        """Where it is, such as "cpu" or "cuda"."""
        return self._device

    def numpy(self) -> Any:
        """A view of a tensor of numbers on the CPU, and a copy of anything else."""
        return copied(self) if self._view is None else self._view.view()

    def update_inplace(self, data: "np.ndarray | OrtValue") -> None:
        """Overwrite a tensor. Raises InvalidArgument unless the type and size are the same."""
        if not (self._holds_numbers() and self.is_writable):
            raise InvalidArgument("only a writable tensor of numbers can be updated")
        if isinstance(data, OrtValue):
            is_alike = data.data_type() == self.data_type() and data.shape() == self.shape()
            if is_alike and data.device_name() == self._device != "cpu":
                _device_of(self.handle).copy(data.handle, self.handle)
                return
            data = data.numpy()
        array, (element, shape) = as_array(data), self._layout
        if element_of(array.dtype) is not element or array.size != math.prod(shape):
            given = TensorType(element_of(array.dtype), array.shape)
            raise InvalidArgument(f"expected {TensorType(element, shape)}, got {given}")
        if self._view is None:
            Value.from_handle(self.handle).copy_from(array.reshape(shape))
        else:
            self._view[...] = array.reshape(shape)

    def __array__(self, dtype: DTypeLike | None = None, copy: bool | None = None) -> np.ndarray:
        return np.array(self.numpy(), dtype, copy=copy)

    def __dlpack__(self, **options: Any) -> Any:
        self.__dlpack_device__()
        return self.numpy().__dlpack__(**options)

    def __dlpack_device__(self) -> tuple[int, int]:
        return Value.from_handle(self.handle).__dlpack_device__()


def copy_tensors(src: Sequence[OrtValue], dst: Sequence[OrtValue], stream: object = None) -> None:
    """Copy each of `src` into its partner in `dst`. The copies are done when it returns."""
    for source, target in zip(src, dst, strict=True):
        target.update_inplace(source)


def element_of(kind: int | DTypeLike) -> ElementType:
    """Clients give ONNX's number for a type, or NumPy's type."""
    return ElementType(kind) if isinstance(kind, int) else storage.numeric_element(np.dtype(kind))


def value_at(
    data: int, device_type: str, device_id: int, element_type: int | DTypeLike, shape: Sequence[int]
) -> OrtValue:
    """A tensor over the memory at the address `data`, which the caller keeps valid."""
    element, sizes = element_of(element_type), tuple(map(int, shape))
    size = storage.stored_size(element, sizes)
    if not element.bits or min(sizes, default=0) < 0 or (size and not data):
        raise InvalidArgument(f"there can be no {TensorType(element, sizes)} at the address {data}")
    place = memory_of(device_type, device_id), ffi.cast("void*", data), size
    layout = sizes, len(sizes), elements.to_runtime(element)
    handle = own(out(api.CreateTensorWithDataAsOrtValue, *place, *layout))
    return OrtValue(handle, device_name(device_type))


def located(value: OrtValue) -> OrtValue:
    """`value` with the device that the runtime names for it, rather than the CPU."""
    if not value.is_tensor():
        return value
    provider = _device_of(value.handle).provider
    owner = DroppedInTurn(value.handle) if provider.serial else value.handle
    return OrtValue(keeping_alive(ffi.cast("OrtValue*", value.handle), owner), provider.name)


def copied(value: OrtValue) -> Any:
    """The contents as `InferenceSession.run` returns them, in memory of their own."""
    if value.device_name() != "cpu":
        return Value.from_handle(value.handle).numpy()
    return value.as_sparse_tensor() if value.is_sparse_tensor() else convert.decode(value.handle)


def _device_of(tensor: raw.OrtValue) -> Device:
    return Device.of(out(api.GetTensorMemoryInfo, tensor))


def _contiguous(array: object) -> np.ndarray:
    """The array itself if the runtime can use its memory, and else a copy."""
    viewed = as_array(array)
    if viewed.flags.c_contiguous and viewed.flags.aligned and viewed.dtype.isnative:
        return viewed
    return viewed.astype(viewed.dtype.newbyteorder("="), order="C")
