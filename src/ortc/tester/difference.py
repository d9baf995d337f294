"""Difference: how far apart two runs are at one tensor."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from .compare import Mismatch, Tolerance, compare, cosine_similarity, is_float, tensors_in, widened


@dataclass(frozen=True, kw_only=True)
class Difference:
    """One tensor of B against the same of A.

    The errors and the cosine cover the places where both are finite. They are None for text, and
    for shapes that differ. `node` and `operator` are A's, and empty for an .ort file.
    """

    name: str
    node: str = ""
    operator: str = ""
    shape: tuple[int, ...] | None
    max_error: float | None = None
    relative_error: float | None = None  # the length of the difference, over that of A's tensor
    cosine: float | None = None
    not_finite: tuple[int, int]  # how many values are NaN or infinite, in A and in B
    mismatches: tuple[Mismatch, ...]  # none if it is within the tolerance

    @property
    def differs(self) -> bool:
        """Whether it is outside the tolerance."""
        return bool(self.mismatches)


def count_not_finite(value: Any) -> int:
    """The NaNs and infinities in a tensor, a sequence or a map."""
    floats = filter(is_float, tensors_in(value))
    return sum(tensor.size - int(np.count_nonzero(np.isfinite(tensor))) for tensor in floats)


def measure_difference(name: str, a: Any, b: Any, tolerance: Tolerance) -> Difference:
    """Numbers are compared by value, so that a float16 model can stand against a float32 one."""
    figures: dict[str, Any] = {}
    is_same = False
    if isinstance(a, np.ndarray) and isinstance(b, np.ndarray):
        are_numbers = object not in (a.dtype, b.dtype)
        if are_numbers and a.dtype != b.dtype and is_float(a) == is_float(b):
            a, b = (widened(side) if is_float(side) else side.astype(np.int64) for side in (a, b))
        is_same = a.dtype == b.dtype and np.array_equal(a, b)
        if are_numbers and is_same:  # most are, and this takes a tenth of the time
            figures = {"max_error": 0.0, "relative_error": 0.0, "cosine": 1.0}
        elif are_numbers and a.shape == b.shape:
            figures = _figures(widened(a).ravel(), widened(b).ravel())
    return Difference(
        name=name,
        shape=a.shape if isinstance(a, np.ndarray) else None,
        not_finite=(count_not_finite(a), count_not_finite(b)),
        mismatches=() if is_same else tuple(compare(name, b, a, tolerance)),
        **figures,
    )


@np.errstate(all="ignore")
def _figures(a: np.ndarray, b: np.ndarray) -> dict[str, Any]:
    if not (finite := np.isfinite(a) & np.isfinite(b)).all():
        a, b = a[finite], b[finite]
    if not a.size:
        return {}
    error = abs(a - b)
    distance, length = float(np.linalg.norm(error)), float(np.linalg.norm(a))
    return {
        "max_error": float(error.max()),
        "relative_error": distance and (distance / length if length else math.inf),
        "cosine": cosine_similarity(a, b),
    }
