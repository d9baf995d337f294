"""Value: a tensor that stays on a device between runs."""

from collections.abc import Sequence
from typing import Any, NoReturn, Self

import numpy as np
from numpy.typing import DTypeLike

from ..errors import InvalidArgument
from ..model import storage
from ..raw import api, ffi, lib, out
from ..types import TensorType, ValueType
from . import convert, elements, providers
from .arrays import as_array, check_shape, to_array
from .environment import delaying_exit, environment


def _copy(source: Any, target: Any) -> None:
    """The caller compares the sizes: CopyTensors writes past the end of a smaller target."""
    if out(api.GetTensorSizeInBytes, source):
        with delaying_exit():
            api.CopyTensors(environment(), [source], [target], ffi.NULL, 1)


def read_device_tensor(handle: Any) -> np.ndarray | None:
    """A copy on the host, or None if the value is no tensor in device memory."""
    if not (out(api.HasValue, handle) and out(api.IsTensor, handle)):
        return None
    device = out(api.MemoryInfoGetDeviceType, out(api.GetTensorMemoryInfo, handle))
    if device == lib.OrtMemoryInfoDeviceType_CPU:
        return None
    element, shape = convert.layout(handle)
    array = np.empty(shape, element.dtype)
    _copy(handle, convert.wrap(array, element))
    return array


class Value:
    """A copy of `array` in the memory of `device`: "cpu", "cuda" or a plugin such as "webgpu"."""

    def __init__(self, array: Any, device: str = "cpu", device_id: int = 0) -> None:
        array = as_array(array)
        element = storage.numeric_element(array.dtype)
        if not storage.is_plain(element):
            raise InvalidArgument(f"a Value cannot hold the packed type {element}")
        self._type = TensorType(element, array.shape)
        self._shape: tuple[int, ...] = array.shape
        provider = providers.find(device)
        self._device = provider.name
        self._lock = lock = providers.lock_for([provider])

        def release(handle: Any) -> None:
            with lock:
                api.ReleaseValue(handle)

        if self._device == "cpu":
            self._host: np.ndarray | None = np.empty(array.shape, element.dtype)
            self._handle = convert.wrap(self._host, element)
        else:
            self._host = None
            with lock:
                allocator = providers.device_allocator(provider, device_id)
                number = elements.to_runtime(element)
                handle = out(api.CreateTensorAsOrtValue, allocator, array.shape, array.ndim, number)
            self._handle = ffi.gc(handle, release)
        self.copy_from(array)

    @classmethod
    def zeros(
        cls, shape: Sequence[int], dtype: DTypeLike, device: str = "cpu", device_id: int = 0
    ) -> Self:
        return cls(np.zeros(shape, dtype), device, device_id)

    @property
    def shape(self) -> tuple[int, ...]:
        return self._shape

    @property
    def dtype(self) -> np.dtype[Any]:
        return storage.dtype_of(self._type.element)

    @property
    def device(self) -> str:
        return self._device

    @property
    def handle(self) -> Any:
        """The `OrtValue*`, for ortc.raw."""
        return self._handle

    def copy_from(self, array: Any) -> None:
        """Overwrite the tensor with host data of the same type and shape."""
        source = to_array(array, self._type)
        if self._host is not None:
            self._host[...] = source
            return
        with self._lock:
            _copy(convert.wrap(source, self._type.element), self._handle)

    def numpy(self) -> np.ndarray:
        """A copy on the host."""
        if self._host is not None:
            return self._host.copy()
        array = np.empty(self._shape, self.dtype)
        with self._lock:
            _copy(self._handle, convert.wrap(array, self._type.element))
        return array

    def _handle_for(self, expected: ValueType, session_providers: Sequence[str]) -> Any:
        if not isinstance(expected, TensorType) or expected.element is not self._type.element:
            raise InvalidArgument(f"expected {expected}, got a Value of {self._type}")
        check_shape(self._shape, expected)
        if self._device not in session_providers:  # the runtime would read garbage and report OK
            raise InvalidArgument(
                f"this Value is on {self._device}, which the session does not have: feed .numpy()"
            )
        return self._handle

    def __reduce__(self) -> NoReturn:
        raise TypeError("a Value does not pickle or copy: use its .numpy()")

    def __repr__(self) -> str:
        return f"<ortc.Value {self._type} on {self._device}>"
