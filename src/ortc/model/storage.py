"""How ONNX stores a tensor's elements, beside how NumPy does."""

import math
from functools import cache

import numpy as np

from ..errors import InvalidArgument, Unimplemented
from ..types import ElementType

_BY_NAME = {str(element): element for element in ElementType if element.bits}


@cache  # reading a dtype's name takes microseconds
def numeric_element(dtype: np.dtype) -> ElementType:
    if dtype.name not in _BY_NAME:
        raise InvalidArgument(f"{dtype} is not one of ONNX's numeric types")
    return _BY_NAME[dtype.name]


@cache
def dtype_of(element: ElementType) -> np.dtype:
    dtype = element.dtype
    if dtype is None or element.bits == 6:
        raise Unimplemented(f"ortc cannot pass tensors of {element}")
    return dtype


def is_plain(element: ElementType) -> bool:
    """Whether NumPy stores it as ONNX does."""
    return element.bits >= 8


def stored_size(element: ElementType, shape: tuple[int, ...]) -> int:
    return (math.prod(shape) * element.bits + 7) // 8


def _shifts(bits: int) -> np.ndarray:
    return np.arange(0, 8, bits, dtype=np.uint8)


def to_stored(array: np.ndarray, element: ElementType) -> np.ndarray:
    """ml_dtypes spends a byte on each 4- or 2-bit element; ONNX packs them, low bits first."""
    if is_plain(element):
        return array
    bits, per_byte = element.bits, 8 // element.bits
    codes = np.pad(array.reshape(-1).view(np.uint8), (0, -array.size % per_byte)) & (2**bits - 1)
    packed: np.ndarray = np.bitwise_or.reduce(codes.reshape(-1, per_byte) << _shifts(bits), axis=1)
    return packed


def from_stored(data: np.ndarray, element: ElementType, shape: tuple[int, ...]) -> np.ndarray:
    if not is_plain(element):
        codes = (data[:, None] >> _shifts(element.bits)) & (2**element.bits - 1)
        data = codes.reshape(-1)[: math.prod(shape)]
    return data.view(dtype_of(element)).reshape(shape)
