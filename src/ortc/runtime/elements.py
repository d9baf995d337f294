"""Element types as the runtime numbers and stores them."""

import numpy as np

from ..errors import InvalidArgument, Unimplemented
from ..types import ElementType

# Three types have other numbers in the C API than in ONNX.
_TO_RUNTIME = {ElementType.UINT2: 24, ElementType.INT2: 25, ElementType.FLOAT8_E8M0FNU: 26}
_FROM_RUNTIME = {number: element for element, number in _TO_RUNTIME.items()}
_BY_NAME = {str(element): element for element in ElementType if element.bits}


def to_runtime(element: ElementType) -> int:
    return _TO_RUNTIME.get(element, int(element))


def from_runtime(number: int) -> ElementType:
    return _FROM_RUNTIME.get(number) or ElementType(number)


def numeric_element(dtype: np.dtype) -> ElementType:
    if dtype.name not in _BY_NAME:
        raise InvalidArgument(f"{dtype} is not one of ONNX's numeric types")
    return _BY_NAME[dtype.name]


def dtype_of(element: ElementType) -> np.dtype:
    dtype = element.dtype
    if dtype is None or element.bits == 6:
        raise Unimplemented(f"ortc cannot pass tensors of {element}")
    return dtype


def is_plain(element: ElementType) -> bool:
    """Whether NumPy and the runtime store it alike."""
    return element.bits >= 8


def _shifts(bits: int) -> np.ndarray:
    return np.arange(0, 8, bits, dtype=np.uint8)


def pack(array: np.ndarray, bits: int) -> np.ndarray:
    """ml_dtypes spends a byte on each element; the runtime packs them, low bits first."""
    per_byte = 8 // bits
    codes = np.pad(array.reshape(-1).view(np.uint8), (0, -array.size % per_byte)) & (2**bits - 1)
    packed: np.ndarray = np.bitwise_or.reduce(codes.reshape(-1, per_byte) << _shifts(bits), axis=1)
    return packed


def unpack(packed: np.ndarray, bits: int, count: int) -> np.ndarray:
    codes: np.ndarray = (packed[:, None] >> _shifts(bits)) & (2**bits - 1)
    return codes.reshape(-1)[:count]
