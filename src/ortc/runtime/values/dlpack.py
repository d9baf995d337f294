"""DLPack, by which array libraries lend each other their memory."""

import math
from types import SimpleNamespace
from typing import Any, NamedTuple

import numpy as np

from ... import _run
from ...model.storage import dtype_of
from ...types import ElementType

CPU, CUDA = 1, 2
_ON_HOST = CPU, 3, 11  # also pinned memory, CUDA's and ROCm's
ON_CUDA = CUDA, 13  # also managed memory: the host could read it, but would not wait for the card

# DLPack's code for a type, by the beginning of its name.
_CODES = {
    "float8_e4m3fnuz": 11,
    "float8_e4m3fn": 10,
    "float8_e5m2fnuz": 13,
    "float8_e5m2": 12,
    "float8_e8m0fnu": 14,
    "int": 0,
    "uint": 1,
    "float": 2,
    "bfloat": 4,
    "complex": 5,
    "bool": 6,
}
TYPES = {
    element: (next(code for name, code in _CODES.items() if str(element).startswith(name)), bits)
    for element in ElementType
    if (bits := element.bits) >= 8
}
_ELEMENTS = {(code, bits, 1): element for element, (code, bits) in TYPES.items()}


class Loan(NamedTuple):
    """Another library's tensor. Its memory is valid while `owner` lives."""

    owner: object
    data: int
    device: tuple[int, int]  # DLPack's type, and an id
    element: ElementType
    shape: tuple[int, ...]
    strides: tuple[int, ...] | None  # in elements
    is_read_only: bool

    @property
    def is_contiguous(self) -> bool:
        if self.strides is None or 0 in self.shape:
            return True
        return all(
            size == 1 or stride == math.prod(self.shape[axis + 1 :])
            for axis, (size, stride) in enumerate(zip(self.shape, self.strides, strict=True))
        )

    def array(self) -> np.ndarray:
        """A view. Raises BufferError unless the host can read the memory."""
        if self.device[0] not in _ON_HOST:
            raise BufferError("it is not in the host's memory")
        dtype = dtype_of(self.element)
        if 0 in self.shape:
            return np.empty(self.shape, dtype)
        interface = {
            "version": 3,
            "data": (self.data, self.is_read_only),
            "typestr": f"|V{dtype.itemsize}",
            "shape": self.shape,
            "strides": self.strides and tuple(dtype.itemsize * step for step in self.strides),
        }
        return np.asarray(SimpleNamespace(__array_interface__=interface, of=self)).view(dtype)


def is_on_cuda(source: Any) -> bool:
    try:
        return source.__dlpack_device__()[0] in ON_CUDA
    except (AttributeError, BufferError, ValueError):  # it has no device that DLPack knows
        return False


def borrow(source: Any, stream: int | None = None) -> Loan:
    """From an object that has `__dlpack__`, or a capsule. Raises BufferError, or what it raises.

    On CUDA, the lender has `stream` wait for the work that it has queued for the tensor.
    """
    capsule = source
    if hasattr(source, "__dlpack__"):
        keywords = {} if stream is None else {"stream": stream}
        try:
            capsule = source.__dlpack__(**keywords, max_version=(1, 1))
        except TypeError:  # it is older than version 1
            capsule = source.__dlpack__(**keywords)
    owner, data, device, kind, shape, strides, is_read_only = _run.open_dlpack(capsule)
    if kind not in _ELEMENTS:
        raise BufferError("its type is none of ONNX's numbers of 8 bits or more")
    return Loan(owner, data, device, _ELEMENTS[kind], shape, strides, is_read_only)
