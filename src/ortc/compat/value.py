"""OrtValue: any value that a model takes or gives, left in the runtime's own form."""

import math
from collections.abc import Sequence
from functools import cached_property
from typing import Any, Self

import numpy as np
from numpy.typing import DTypeLike

from .. import raw
from ..errors import InvalidArgument
from ..model import storage
from ..raw import api, lib, out
from ..runtime.pointers import address
from ..runtime.values import convert, dlpack
from ..runtime.values.arrays import as_array, reading
from ..runtime.values.tensor import Tensor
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
        self.is_writable, self.is_shared = True, False  # as in `tensor`, which is slow to make
        self._device = device
        self._declared = declared

    @classmethod
    def _sharing(cls, array: np.ndarray, handle: raw.OrtValue) -> Self:
        value = cls(handle)
        value.is_writable = array.flags.writeable
        return value

    @classmethod
    def holding(cls, tensor: Tensor) -> Self:
        """For ortc's own modules."""
        value = cls(tensor.handle, tensor.device.provider.name)
        value.tensor = tensor
        value.is_writable, value.is_shared = tensor.is_writable, tensor.is_shared
        return value

    @cached_property
    def tensor(self) -> Tensor:
        """For ortc's own modules. Raises InvalidArgument unless it is a tensor of plain numbers."""
        if not (tensor := Tensor.borrowing(self.handle)):
            raise InvalidArgument(f"this OrtValue is {self.data_type()}, not a tensor of numbers")
        tensor.is_writable = self.is_writable
        return tensor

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
            return cls.holding(Value(array, device, device_id).tensor)
        return cls._sharing(array, convert.wrap(array, element_of(array.dtype)))

    @classmethod
    def ortvalue_from_numpy_with_onnx_type(
        cls, data: np.ndarray, /, onnx_element_type: int
    ) -> Self:
        """Read an array's bits as another type, such as uint16 as bfloat16, without a copy."""
        array, element = _contiguous(data), ElementType(onnx_element_type)
        if array.dtype.hasobject or array.itemsize != math.ceil(element.bits / 8):
            raise InvalidArgument(f"an array of {array.dtype} cannot hold {element}")
        memory = array.ctypes.data, memory_of("cpu", 0)
        return cls._sharing(array, convert.wrap_memory(*memory, element, array.shape, array))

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
        return cls.holding(Value.empty(shape, dtype, device, device_id).tensor)

    @classmethod
    def ort_value_from_sparse_tensor(cls, sparse_tensor: SparseTensor) -> Self:
        """The sparse tensor, in the form that a session takes."""
        return cls(sparse_tensor.handle)

    @classmethod
    def from_dlpack(cls, data: Any, /) -> Self:
        """Share the memory of a DLPack object or capsule, on the CPU or on CUDA."""
        if tensor := Tensor.on_cuda(data):
            return cls.holding(tensor)
        with reading(data):
            loan = dlpack.borrow(data)
            if loan.device[0] in dlpack.ON_CUDA:  # a capsule, which names its device only inside
                return cls.holding(Tensor.lent(loan))
            if not loan.is_contiguous:
                raise BufferError("only a contiguous one can be shared")
            return cls.ortvalue_from_numpy(loan.array())

    @cached_property
    def _kind(self) -> int:
        has_value = out(api.HasValue, self.handle)
        return out(api.GetValueType, self.handle) if has_value else lib.ONNX_TYPE_UNKNOWN

    @cached_property
    def _layout(self) -> tuple[ElementType, tuple[int, ...]]:
        if not (self.is_tensor() or self.is_sparse_tensor()):
            raise InvalidArgument("this OrtValue holds no tensor")
        return convert.layout(self.handle)

    @cached_property
    def _view(self) -> np.ndarray | None:
        if self._device != "cpu" or not (self.is_tensor() and storage.is_plain(self._layout[0])):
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
        if not self.is_writable:
            raise InvalidArgument("only a writable tensor of numbers can be updated")
        own, given = self.tensor, data.tensor if isinstance(data, OrtValue) else _contiguous(data)
        element = given.element if isinstance(given, Tensor) else element_of(given.dtype)
        if element is not own.element or math.prod(given.shape) != math.prod(own.shape):
            raise InvalidArgument(f"expected {own.type}, got {TensorType(element, given.shape)}")
        if isinstance(given, np.ndarray) and self._view is not None:
            self._view[...] = given.reshape(own.shape)
        else:
            own.fill(given)

    def __array__(self, dtype: DTypeLike | None = None, copy: bool | None = None) -> np.ndarray:
        return np.array(self.numpy(), dtype, copy=copy)

    def __dlpack__(self, **options: Any) -> Any:
        # Its run may have been told not to wait for the device.
        self.is_shared = self.tensor.is_shared = self._device == "cuda"
        return self.tensor.to_dlpack(**options)

    def __dlpack_device__(self) -> tuple[int, int]:
        return self.tensor.dlpack_device

    def _get_c_value(self) -> Self:
        """PyTorch asks for the official binding's own object, and then uses its DLPack."""
        return self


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
    handle = convert.wrap_memory(data, memory_of(device_type, device_id), element, sizes, None)
    return OrtValue(handle, device_name(device_type))


def copied(value: OrtValue) -> Any:
    """The contents as `InferenceSession.run` returns them, in memory of their own."""
    if value.device_name() != "cpu":
        return value.tensor.to_host()
    return value.as_sparse_tensor() if value.is_sparse_tensor() else convert.decode(value.handle)


def _contiguous(array: object) -> np.ndarray:
    """The array itself if the runtime can use its memory, and else a copy."""
    viewed = as_array(array)
    if viewed.flags.c_contiguous and viewed.flags.aligned and viewed.dtype.isnative:
        return viewed
    return viewed.astype(viewed.dtype.newbyteorder("="), order="C")
