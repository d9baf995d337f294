"""What the value of an input or output holds."""

from collections.abc import Mapping
from functools import cache
from typing import Any

import numpy as np

_LARGEST_RESIDUE = 1e-4


def is_numeric(value: object) -> bool:
    """Whether this is a tensor, and not one of strings."""
    return isinstance(value, np.ndarray) and value.dtype != object


def is_float(value: object) -> bool:
    """Whether this is a tensor of real or complex floats."""
    return isinstance(value, np.ndarray) and _holds_floats(value.dtype)


@cache  # reading a dtype's name takes microseconds
def _holds_floats(dtype: np.dtype) -> bool:
    return "float" in dtype.name or dtype.kind == "c"


def shapes_of(feeds: Mapping[str, Any]) -> dict[str, tuple[int, ...]]:
    return {name: item.shape for name, item in feeds.items() if isinstance(item, np.ndarray)}


def tensors_in(value: Any) -> list[np.ndarray]:
    """Those of a tensor, a sequence or a map that are not empty."""
    if isinstance(value, list):
        return [tensor for item in value for tensor in tensors_in(item)]
    if isinstance(value, dict):
        value = np.array(list(value.values()))
    return [value] if value is not None and value.size else []


def count_values(value: Any) -> int:
    return sum(tensor.size for tensor in tensors_in(value))


def count_not_finite(value: Any) -> int:
    floats = filter(is_float, tensors_in(value))
    return sum(tensor.size - int(np.count_nonzero(np.isfinite(tensor))) for tensor in floats)


def largest_finite(tensor: np.ndarray) -> float:
    return float(abs(tensor[np.isfinite(tensor)]).max(initial=0))


def is_residue(tensor: np.ndarray) -> bool:
    """Whether these floats are zero but for rounding: tiny, and with half their digits missing.

    That is what a difference of nearly equal numbers leaves, and a saturated Sigmoid.
    """
    if not (abs(tensor) < _LARGEST_RESIDUE).all():
        return False
    mantissas, _ = np.frexp(abs(tensor).astype(float))
    return not (mantissas * 2 ** min(12, 3 * tensor.itemsize) % 1).any()
