"""Tensor: an OrtValue of numbers, with what ortc knows about it."""

from typing import NamedTuple, Self

import numpy as np

from ... import _run
from ...errors import InvalidArgument
from ...model import storage
from ...raw import OrtValue, api, ffi, out
from ...types import ElementType, TensorType, ValueType
from ..pointers import address, keeping_alive
from ..process.turns import DroppedInTurn
from . import convert, elements
from .arrays import check_shape, is_plain_tensor
from .device import HOST, Device


class Tensor(NamedTuple):
    """csrc/run/ports.c reads the first field; the second keeps it valid."""

    address: int
    owner: object
    element: ElementType
    shape: tuple[int, ...]
    device: Device

    @classmethod
    def owned_by(
        cls, owner: object, at: int, element: ElementType, shape: tuple[int, ...], device: Device
    ) -> Self:
        owner = DroppedInTurn(owner) if device.provider.serial else owner
        return cls(at, owner, element, shape, device)

    @classmethod
    def over(cls, array: np.ndarray, element: ElementType) -> Self:
        """On a contiguous array's own memory."""
        handle = convert.wrap(array, element)
        return cls(address(handle), handle, element, array.shape, HOST)

    @classmethod
    def empty(cls, element: ElementType, shape: tuple[int, ...], device: Device) -> Self:
        if not storage.is_plain(element):
            raise InvalidArgument(f"a Value cannot hold the packed type {element}")
        if min(shape, default=0) < 0:
            raise InvalidArgument(f"the shape {list(shape)} has a negative size")
        if device.is_host:
            return cls.over(np.empty(shape, element.dtype), element)
        with device.turn():
            number = elements.to_runtime(element)
            at = address(
                out(api.CreateTensorAsOrtValue, device.allocator, shape, len(shape), number)
            )
        return cls.owned_by(_run.own_value(at), at, element, shape, device)

    @classmethod
    def borrowing(cls, handle: OrtValue) -> Self | None:
        """None unless it is a tensor of plain numbers. It lives as long as `handle` does."""
        if not (out(api.HasValue, handle) and out(api.IsTensor, handle)):
            return None
        element, shape = convert.layout(handle)
        if not storage.is_plain(element):
            return None
        device = Device.of(out(api.GetTensorMemoryInfo, handle))
        return cls.owned_by(handle, address(handle), element, shape, device)

    @property
    def handle(self) -> OrtValue:
        handle: OrtValue = keeping_alive(ffi.cast("OrtValue*", self.address), self.owner)
        return handle

    @property
    def type(self) -> TensorType:
        return TensorType(self.element, self.shape)

    def check_fits(self, expected: ValueType) -> None:
        if not is_plain_tensor(expected) or expected.element is not self.element:
            raise InvalidArgument(f"expected {expected}, got a Value of {self.type}")
        check_shape(self.shape, expected)

    def to_host(self) -> np.ndarray:
        """A view if it is on the host, and else a copy."""
        if self.device.is_host:
            return convert.view(self.handle, self.element, self.shape)
        array = np.empty(self.shape, self.element.dtype)
        self.device.copy(self.handle, convert.wrap(array, self.element))
        return array

    def fill(self, array: np.ndarray) -> None:
        """From a contiguous array of the same type and shape."""
        if self.device.is_host:
            self.to_host()[...] = array
        else:
            self.device.copy(convert.wrap(array, self.element), self.handle)
