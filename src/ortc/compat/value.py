"""OrtValue: any value that a model takes or gives, left in the runtime's own form."""

import math
from collections.abc import Sequence
from types import SimpleNamespace
from typing import Any, Self

import numpy as np
from numpy.typing import DTypeLike

from .. import raw
from ..errors import InvalidArgument
from ..model import storage
from ..raw import api, ffi, lib, out, own
from ..runtime.pointers import address
from ..runtime.process.environment import environment
from ..runtime.values import convert, elements
from ..runtime.values.arrays import as_array
from ..runtime.values.tensor import Tensor
from ..runtime.values.value import Value
from ..types import ElementType, TensorType, ValueType
from .lacking import Partial
from .memory import OrtMemoryInfo, device_name, device_of, memory_of
from .metadata import type_name
from .sparse import SparseTensor


def element_of(kind: int | DTypeLike) -> ElementType:
    """Clients give ONNX's number for a type, or NumPy's type."""
    return ElementType(kind) if isinstance(kind, int) else storage.numeric_element(np.dtype(kind))


def tensor_at(
    data: int, memory: raw.OrtMemoryInfo, element: ElementType, shape: Sequence[int], owner: object
) -> raw.OrtValue:
    """A tensor over the memory at the address `data`, which `owner` keeps valid."""
    sizes = tuple(map(int, shape))
    size = storage.stored_size(element, sizes)
    if not element.bits or min(sizes, default=0) < 0 or (size and not data):
        raise InvalidArgument(f"there can be no {TensorType(element, sizes)} at the address {data}")
    pointer, number = ffi.cast("void*", data), elements.to_runtime(element)
    create = api.CreateTensorWithDataAsOrtValue
    return own(out(create, memory, pointer, size, list(sizes), len(sizes), number), owner)


def _plain(array: object) -> np.ndarray:
    """The array itself if the runtime can use its memory, and else a copy."""
    viewed = as_array(array)
    return np.require(viewed, viewed.dtype.newbyteorder("="), ["C_CONTIGUOUS", "ALIGNED"])


class OrtValue(Partial):
    """A tensor on some device, a sequence, a map or a sparse tensor. Its class methods make one."""

    def __init__(
        self, handle: raw.OrtValue, declared: ValueType = None, *, is_writable: bool = True
    ) -> None:
        environment()
        self._tensor = Tensor.borrowing(handle)  # None unless it holds plain numbers
        self._declared = declared
        self.handle = self._tensor.handle if self._tensor else handle
        self.is_writable = is_writable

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
        device, array = device_name(device_type, vendor_id), _plain(numpy_obj)
        if device != "cpu":
            return cls(Value(array, device, device_id).handle)
        handle = convert.wrap(array, storage.numeric_element(array.dtype))
        return cls(handle, is_writable=array.flags.writeable)

    @classmethod
    def ortvalue_from_numpy_with_onnx_type(
        cls, data: np.ndarray, /, onnx_element_type: int
    ) -> Self:
        """Read an array's bits as another type, such as uint16 as bfloat16, without a copy."""
        array, element = _plain(data), ElementType(onnx_element_type)
        if array.dtype.hasobject or array.itemsize != math.ceil(element.bits / 8):
            raise InvalidArgument(f"an array of {array.dtype} cannot hold {element}")
        handle = tensor_at(array.ctypes.data, memory_of("cpu", 0), element, array.shape, array)
        return cls(handle, is_writable=array.flags.writeable)

    @classmethod
    def ortvalue_from_shape_and_type(
        cls,
        shape: Sequence[int],
        element_type: int | DTypeLike,
        device_type: str = "cpu",
        device_id: int = 0,
        vendor_id: int = -1,
        memory_info: OrtMemoryInfo | None = None,
    ) -> Self:
        """A tensor whose contents are whatever its memory held, for use as an output."""
        device = device_name(device_type, vendor_id)
        if memory_info:
            device, device_id = device_of(memory_info.handle), memory_info.device_id
        dtype = storage.dtype_of(element_of(element_type))
        return cls(Value.empty(shape, dtype, device, device_id).handle)

    @classmethod
    def ort_value_from_sparse_tensor(cls, sparse_tensor: SparseTensor) -> Self:
        """The sparse tensor, in the form that `run_with_ort_values` takes."""
        return cls(sparse_tensor.handle)

    @classmethod
    def from_dlpack(cls, data: Any, /) -> Self:
        """Share the memory of a DLPack object or capsule. Raises InvalidArgument off the CPU."""
        if hasattr(data, "__dlpack__"):
            return cls.ortvalue_from_numpy(data)
        value = cls.ortvalue_from_numpy(SimpleNamespace(__dlpack__=lambda **_: data))
        value.is_writable = True  # a plain capsule always is, though NumPy marks it read-only
        return value

    def _kind(self) -> int:
        return out(api.GetValueType, self.handle) if self.has_value() else lib.ONNX_TYPE_UNKNOWN

    def has_value(self) -> bool:
        """False for an optional value that is None, and for an output before its run."""
        return bool(out(api.HasValue, self.handle))

    def is_tensor(self) -> bool:
        """Whether it is a dense tensor."""
        return self._kind() == lib.ONNX_TYPE_TENSOR

    def is_sparse_tensor(self) -> bool:
        """Whether it is a sparse tensor."""
        return self._kind() == lib.ONNX_TYPE_SPARSETENSOR

    def is_tensor_sequence(self) -> bool:
        """Whether it is a sequence."""
        return self._kind() == lib.ONNX_TYPE_SEQUENCE

    def as_sparse_tensor(self) -> SparseTensor:
        """Raises InvalidArgument unless it is one."""
        if not self.is_sparse_tensor():
            raise InvalidArgument(f"this OrtValue is {self.data_type()}, not a sparse tensor")
        return SparseTensor(self.handle)

    def _layout(self) -> tuple[ElementType, tuple[int, ...]]:
        if self._tensor:
            return self._tensor.element, self._tensor.shape
        if not (self.is_tensor() or self.is_sparse_tensor()):
            raise InvalidArgument("this OrtValue holds no tensor")
        return convert.layout(self.handle)

    def shape(self) -> list[int]:
        """A tensor's size along each axis."""
        return list(self._layout()[1])

    def element_type(self) -> int:
        """ONNX's number for a tensor's type."""
        return int(self._layout()[0])

    def data_type(self) -> str:
        """Such as "tensor(float)"."""
        if self.is_sparse_tensor():
            return self.as_sparse_tensor().data_type()
        return type_name(TensorType(*self._layout()) if self.is_tensor() else self._declared)

    def tensor_size_in_bytes(self) -> int:
        """How much memory a tensor's elements take."""
        self._layout()
        return out(api.GetTensorSizeInBytes, self.handle)

    def data_ptr(self) -> int:
        """The address of a tensor's first element, on its device."""
        size = self.tensor_size_in_bytes()
        return address(out(api.GetTensorMutableData, self.handle)) if size else 0

    def device_name(self) -> str:
        """Such as "cpu" or "cuda"."""
        if self._tensor:
            return self._tensor.device.provider.name
        return device_of(out(api.GetTensorMemoryInfo, self.handle)) if self.is_tensor() else "cpu"

    def numpy(self) -> Any:
        """A view of a tensor of numbers on the CPU, and a copy of anything else."""
        if self._tensor:
            array = self._tensor.to_host()
            array.flags.writeable = self.is_writable
            return array
        if self.device_name() != "cpu":
            raise InvalidArgument(f"ortc cannot copy {self.data_type()} from a device")
        return self.as_sparse_tensor() if self.is_sparse_tensor() else convert.decode(self.handle)

    def copied(self) -> Any:
        """As `numpy`, but never a view."""
        is_view = self._tensor and self._tensor.device.is_host
        return self.numpy().copy() if is_view else self.numpy()

    def update_inplace(self, data: "np.ndarray | OrtValue") -> None:
        """Overwrite a tensor. Raises InvalidArgument unless the type and size are the same."""
        if not (self._tensor and self.is_writable):
            raise InvalidArgument("only a writable tensor of numbers can be updated")
        source = data if isinstance(data, OrtValue) else self.ortvalue_from_numpy(data)
        element, shape = source._layout()
        if element is not self._tensor.element or math.prod(shape) != math.prod(self.shape()):
            raise InvalidArgument(f"expected {self._tensor.type}, got {TensorType(element, shape)}")
        if source.device_name() == self.device_name() != "cpu" and source.shape() == self.shape():
            self._tensor.device.copy(source.handle, self.handle)
        else:
            self._tensor.fill(source.numpy().reshape(self._tensor.shape))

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
