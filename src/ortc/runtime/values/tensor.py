"""Tensor: an OrtValue of numbers, with what ortc knows about it."""

from collections.abc import Iterable
from contextlib import suppress
from typing import Any, Self

import numpy as np

from ... import _run
from ...errors import InvalidArgument, OrtError
from ...model import storage
from ...raw import OrtValue, api, ffi, out
from ...types import ElementType, TensorType, ValueType
from ..pointers import address, keeping_alive
from ..process.turns import DroppedInTurn
from ..providers import nvidia
from . import convert, dlpack, elements
from .arrays import check_shape, is_plain_tensor, reading
from .device import HOST, Device


class Tensor:
    """`owner` keeps the OrtValue at `address` valid."""

    def __init__(
        self,
        owner: object,
        address: int,
        element: ElementType,
        shape: tuple[int, ...],
        device: Device,
    ) -> None:
        self.owner = DroppedInTurn(owner) if device.provider.serial else owner
        self.address, self.element, self.shape, self.device = address, element, shape, device
        self.is_writable = True
        self.is_shared = False  # on CUDA, with a library that may have work queued for it

    @classmethod
    def over(cls, array: np.ndarray, element: ElementType) -> Self:
        """On a contiguous array's own memory."""
        handle = convert.wrap(array, element)
        tensor = cls(handle, address(handle), element, array.shape, HOST)
        tensor.is_writable = array.flags.writeable
        return tensor

    @classmethod
    def empty(cls, element: ElementType, shape: tuple[int, ...], device: Device) -> Self:
        if not storage.is_plain(element):
            raise InvalidArgument(f"a Value cannot hold the packed type {element}")
        if min(shape, default=0) < 0:
            raise InvalidArgument(f"the shape {list(shape)} has a negative size")
        if device.is_host:
            return cls.over(np.empty(shape, element.dtype), element)
        at = address(device.allocate(elements.to_runtime(element), shape))
        return cls(_run.own_value(at), at, element, shape, device)

    @classmethod
    def borrowing(cls, handle: OrtValue) -> Self | None:
        """None unless it is a tensor of plain numbers. It lives as long as `handle` does."""
        if not convert.is_tensor(handle):
            return None
        element, shape = convert.layout(handle)
        if not storage.is_plain(element):
            return None
        device = Device.of(out(api.GetTensorMemoryInfo, handle))
        return cls(handle, address(handle), element, shape, device)

    @classmethod
    def on_cuda(cls, source: Any, stream: int = nvidia.DEFAULT_STREAM) -> Self | None:
        """On the memory of another library's CUDA tensor, or None if `source` is no such thing."""
        if isinstance(source, np.ndarray) or not dlpack.is_on_cuda(source):
            return None
        with reading(source):
            return cls.lent(dlpack.borrow(source, stream))

    @classmethod
    def lent(cls, loan: dlpack.Loan) -> Self:
        """On CUDA memory that another library owns."""
        if not loan.is_contiguous or loan.data % (loan.element.bits // 8):
            raise InvalidArgument(
                f"a CUDA tensor must be contiguous and aligned, and this one has the shape "
                f"{list(loan.shape)} and the strides {list(loan.strides or ())}: copy it, "
                "as with .contiguous()"
            )
        device = Device.named("cuda", loan.device[1])
        handle = convert.wrap_memory(loan.data, device.memory, loan.element, loan.shape, loan.owner)
        tensor = cls(handle, address(handle), loan.element, loan.shape, device)
        tensor.is_writable, tensor.is_shared = not loan.is_read_only, True
        return tensor

    @property
    def handle(self) -> OrtValue:
        handle: OrtValue = keeping_alive(ffi.cast("OrtValue*", self.address), self.owner)
        return handle

    @property
    def type(self) -> TensorType:
        return TensorType(self.element, self.shape)

    @property
    def data(self) -> int:
        """The address of the first element, or on WebGPU an opaque number. 0 if there is none."""
        return 0 if 0 in self.shape else address(out(api.GetTensorMutableData, self.handle))

    def check_fits(self, expected: ValueType) -> None:
        if not is_plain_tensor(expected) or expected.element is not self.element:
            raise InvalidArgument(f"expected {expected}, got {self.type} on {self.device}")
        check_shape(self.shape, expected)

    def wait(self) -> None:
        """Before each use. The other library's streams are unknown, so this waits for them all."""
        if self.is_shared:
            nvidia.synchronize(self.device.id)

    def to_host(self) -> np.ndarray:
        """A view if it is on the host, and else a copy."""
        if self.device.is_host:
            array = convert.view(self.handle, self.element, self.shape)
            array.flags.writeable = self.is_writable
        else:
            array = np.empty(self.shape, self.element.dtype)
            Tensor.over(array, self.element).fill(self)
        return array

    def fill(self, source: "Tensor | np.ndarray") -> None:
        """From a tensor or a contiguous array, of the same type and size."""
        if not self.is_writable:
            raise InvalidArgument("its memory is read-only")
        if isinstance(source, np.ndarray):
            if self.device.is_host:
                self.to_host()[...] = source.reshape(self.shape)
            else:
                self.fill(Tensor.over(source.reshape(self.shape), self.element))
        elif len({source.device, self.device} - {HOST}) != 1:  # a device copies only for itself
            self.fill(source.to_host())
        elif source.address != self.address:
            wait_for([self, source])
            device = source.device if self.device.is_host else self.device
            device.copy(source.handle, self.handle)

    def copy(self, device: Device) -> "Tensor":
        duplicate = Tensor.empty(self.element, self.shape, device)
        duplicate.fill(self)
        return duplicate

    @property
    def dlpack_device(self) -> tuple[int, int]:
        kind = {"cpu": dlpack.CPU, "cuda": dlpack.CUDA}.get(self.device.provider.name)
        if kind is None:
            raise BufferError(f"DLPack shares memory on cpu and cuda, not on {self.device}")
        return kind, self.device.id

    def to_dlpack(
        self,
        *,
        stream: int | None = None,
        max_version: tuple[int, int] | None = None,
        dl_device: tuple[int, int] | None = None,
        copy: bool | None = None,
    ) -> object:
        """`__dlpack__`. The runtime has finished with a tensor, so it is ready on every stream."""
        tensor, is_versioned = self, max_version is not None and max_version[0] >= 1
        if dl_device is not None and tuple(dl_device) != self.dlpack_device:
            if dl_device[0] != dlpack.CPU or copy is False:
                raise BufferError(f"it is on {self.device}, and can be copied only to the CPU")
            tensor = self.copy(HOST)
        elif copy:
            tensor = self.copy(self.device)
        if not (tensor.is_writable or is_versioned):
            raise BufferError("it is read-only, which DLPack can say only from version 1 on")
        device = tensor.dlpack_device
        if stream != -1:  # which asks for no synchronisation
            tensor.wait()
        tensor.is_shared = device[0] == dlpack.CUDA
        layout = tensor.data, device, dlpack.TYPES[tensor.element], tensor.shape
        flags = not tensor.is_writable, tensor is not self, is_versioned
        return _run.new_dlpack(_Lent(tensor), *layout, *flags)


def wait_for(tensors: Iterable[Tensor]) -> None:
    """`Tensor.wait`, once for each card."""
    for device_id in {tensor.device.id for tensor in tensors if tensor.is_shared}:
        nvidia.synchronize(device_id)


class _Lent:
    """A borrower may let go while its kernels still run, and the runtime would reuse the memory."""

    def __init__(self, tensor: Tensor) -> None:
        self._tensor = tensor

    def __del__(self) -> None:
        with suppress(OrtError):  # as in a forked child, or once CUDA has shut down
            self._tensor.wait()
