"""Tensors of numbers of any width, and their NaNs and infinities."""

from typing import Any

import numpy as np


def is_numeric(value: object) -> bool:
    """Whether this is a tensor, and not one of strings."""
    return isinstance(value, np.ndarray) and value.dtype != object


def is_float(value: object) -> bool:
    """Whether this is a tensor of real or complex floats."""
    return isinstance(value, np.ndarray) and (
        "float" in value.dtype.name or value.dtype.kind == "c"
    )


def _floats_in(value: Any) -> list[np.ndarray]:
    if isinstance(value, list):
        return [tensor for item in value for tensor in _floats_in(item)]
    if isinstance(value, dict):
        value = np.array(list(value.values()))
    return [value] if is_float(value) else []


def count_not_finite(value: Any) -> int:
    """The NaNs and infinities in a tensor, a sequence or a map."""
    return sum(t.size - int(np.count_nonzero(np.isfinite(t))) for t in _floats_in(value))


def describe_not_finite(name: str, value: Any) -> str | None:
    """A warning if the output has floats and none is finite, so that a check proves nothing."""
    floats = [tensor for tensor in _floats_in(value) if tensor.size]
    if not floats or any(np.isfinite(tensor).any() for tensor in floats):
        return None
    what = "NaN" if all(np.isnan(tensor).all() for tensor in floats) else "infinite or NaN"
    return f"every value of the output {name!r} is {what}"
