"""Element types as the runtime numbers them: three differ from ONNX's numbers."""

from ..._library import library
from ...types import ElementType

_TO_RUNTIME = {ElementType.UINT2: 24, ElementType.INT2: 25, ElementType.FLOAT8_E8M0FNU: 26}
_FROM_RUNTIME = {number: element for element, number in _TO_RUNTIME.items()}


def to_runtime(element: ElementType) -> int:
    if library().api_version < 31:  # these report their own numbers, but take ONNX's
        return int(element)
    return _TO_RUNTIME.get(element, int(element))


def from_runtime(number: int) -> ElementType:
    return _FROM_RUNTIME.get(number) or ElementType(number)
